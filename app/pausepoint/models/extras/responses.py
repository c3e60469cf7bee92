"""The Responses API at servers other than OpenAI's."""

from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from pydantic_ai.models.openai import OpenAIResponsesModel


class ResponsesModel(OpenAIResponsesModel):
    """llama.cpp gives a call only its `call_id`, and Pydantic AI then loses the arguments that refer to it.

    The method that this overrides is private. Should it go, `EventReader` still refuses a call that lost them.
    """

    async def _process_streamed_response(self, response: Any, *args: Any, **kwargs: Any) -> Any:
        events: Any = _with_item_ids(response)
        return await super()._process_streamed_response(events, *args, **kwargs)


async def _with_item_ids(events: AsyncIterable[Any]) -> AsyncIterator[Any]:
    async for event in events:
        if event.type.startswith("response.output_item.") and event.item.type == "function_call":
            event.item.id = event.item.id or event.item.call_id
        yield event
