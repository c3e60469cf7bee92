"""Ten tabs approve one refund at the same moment."""

import asyncio

import aiohttp

from tests.peers import direct

APPROVALS = 10


async def race(server, url, order):
    """`server` names the dialect, as in `direct.approval`."""
    async with aiohttp.ClientSession(headers=direct.HEADERS, raise_for_status=True) as session:

        async def post(body):
            async with session.post(url, json=body) as response:
                return direct.events_of(await response.read())

        asked = direct.request(f"refund {order}")
        paused = await post(asked)
        return await asyncio.gather(*(post(direct.approval(server, asked, paused)) for _ in range(APPROVALS)))
