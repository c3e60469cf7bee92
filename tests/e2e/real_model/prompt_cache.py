"""What a changing block costs in the system message, and after the conversation.

Run as `python -m tests.e2e.real_model.prompt_cache`.
"""

import asyncio

from pausepoint.models.openai import OpenAIModel
from pausepoint.models.protocol import Prompt, Usage
from tests.e2e.real_model.llama import MODEL, llama_server

INSTRUCTIONS = "You answer questions about orders. Be brief."
EXCHANGES = 15


def conversation(exchanges):
    messages = []
    for number in range(1000, 1000 + exchanges):
        messages.append({"role": "user", "content": f"Where is order {number}?"})
        messages.append({"role": "assistant", "content": f"Order {number} left the warehouse this morning."})
    return [*messages, {"role": "user", "content": f"Where is order {1000 + exchanges}?"}]


def in_system(block, messages):
    return Prompt(system=f"{INSTRUCTIONS}\n\n{block}", messages=messages)


def in_trailer(block, messages):
    return Prompt(system=INSTRUCTIONS, messages=messages, trailer=block)


async def measure(base_url):
    model = OpenAIModel(MODEL, base_url=base_url, settings={"temperature": 0, "max_tokens": 1})
    for place in (in_system, in_trailer):
        for exchanges, time in ((EXCHANGES, "09:41"), (EXCHANGES + 1, "10:07")):
            prompt = place(f"The time is {time}.", conversation(exchanges))
            (usage,) = [chunk.tokens async for chunk in model.stream(prompt) if isinstance(chunk, Usage)]
        print(f"{place.__name__}: {usage['cachedInputTokens']} of {usage['inputTokens']} tokens cached")


if __name__ == "__main__":
    with llama_server() as url:
        asyncio.run(measure(url))
