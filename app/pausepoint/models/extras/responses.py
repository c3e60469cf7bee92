"""The Responses API at servers other than OpenAI's."""

from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from pydantic_ai.models.openai import OpenAIResponsesModel


class ResponsesModel(OpenAIResponsesModel):
    """Fills in two fields that the API leaves optional, and that llama.cpp and Pydantic AI disagree about.

    The methods that it overrides are private, so tests pin both. Should the second stop being called,
    `EventReader` still refuses a call that has lost its arguments.
    """

    async def _map_messages(self, *args: Any, **kwargs: Any) -> Any:
        """llama.cpp refuses an assistant's message that does not state its type."""
        instructions, items = await super()._map_messages(*args, **kwargs)
        return instructions, [{"type": "message", **item} if "role" in item else item for item in items]

    async def _process_streamed_response(self, response: Any, *args: Any, **kwargs: Any) -> Any:
        """llama.cpp gives a call only its `call_id`, and Pydantic AI then drops the arguments that refer to it."""
        events: Any = _with_item_ids(response)
        return await super()._process_streamed_response(events, *args, **kwargs)


async def _with_item_ids(events: AsyncIterable[Any]) -> AsyncIterator[Any]:
    async for event in events:
        if event.type.startswith("response.output_item.") and event.item.type == "function_call":
            event.item.id = event.item.id or event.item.call_id
        yield event
