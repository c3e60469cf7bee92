"""python openai_agent.py MODEL_URL URL TOOL ARGUMENTS, with a token in TOKEN. An agent with the SDK's defaults."""

import asyncio
import json
import os
import sys

from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI


async def main(model_url, url, name, arguments):
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=model_url, api_key="none"))
    headers = {"authorization": f"Bearer {os.environ['TOKEN']}"}
    async with MCPServerStreamableHttp({"url": url, "headers": headers}) as files:
        agent = Agent(name="clerk", model=model, mcp_servers=[files])
        run = Runner.run_streamed(agent, json.dumps([name, json.loads(arguments)]), max_turns=60)
        async for _ in run.stream_events():
            pass
        print(run.final_output)


asyncio.run(main(*sys.argv[1:]))
