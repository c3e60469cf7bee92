"""python official.py FLAVOUR URL TOOL ARGUMENTS, with a token in TOKEN. Makes one call, and prints its result.

With a list of arguments it makes each call in turn, and waits for nobody.
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from mcp_types import Implementation


async def main(flavour, url, name, arguments):
    about = Implementation(name=f"python-{flavour}", version="1")
    headers = {"authorization": f"Bearer {os.environ['TOKEN']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False) as http,
        Client(
            streamable_http_client(url, http_client=http),
            client_info=about,
            mode="legacy" if flavour == "2025" else "auto",
        ) as client,
    ):
        await client.list_tools()
        if flavour == "impatient":
            try:
                await client.call_tool(name, json.loads(arguments), read_timeout_seconds=2)
            except MCPError:
                print("timed out", flush=True)
                await asyncio.Event().wait()
        if isinstance(series := json.loads(arguments), list):
            for each in series:
                print((await client.call_tool(name, each)).model_dump_json(by_alias=True), flush=True)
            return
        result = await client.call_tool(name, json.loads(arguments))
        if (call := result.meta["pausepoint/call"])["status"] == "open":
            print("waiting", flush=True)
            result = await client.call_tool("pausepoint_result", {"id": call["id"], "wait": 50})
        print(result.model_dump_json(by_alias=True))


asyncio.run(main(*sys.argv[1:]))
