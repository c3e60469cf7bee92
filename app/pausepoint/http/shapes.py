"""The base of the models that say what routes take and give, and the shapes that all routes share."""

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


class Shape(BaseModel):
    """Fields are camelCase in JSON. A field's docstring is its description in the OpenAPI document."""

    model_config = ConfigDict(alias_generator=to_camel, use_attribute_docstrings=True, defer_build=True)


class Error(Shape):
    code: str = Field(examples=["invalid_request", "unauthorized", "forbidden", "not_found", "overloaded"])
    message: str
    """Says how to mend the request."""
