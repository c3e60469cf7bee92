"""Webhooks, signed as Standard Webhooks specifies. They are queued with the change they tell of, and sent apart."""

import asyncio
import base64
import binascii
import hmac
import logging
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from sqlalchemy import Connection

from pausepoint import jsonvalue
from pausepoint.errors import ConfigurationError
from pausepoint.ids import new_id
from pausepoint.pauses import views
from pausepoint.pauses.call import Kind
from pausepoint.pauses.lifecycle import CLOSING, Event
from pausepoint.pauses.thread import Thread, Transition
from pausepoint.runs.chores import repeat
from pausepoint.settings import Settings
from pausepoint.store import outbox
from pausepoint.store.database import Database
from pausepoint.store.outbox import Delivery
from pausepoint.urls import is_web_url

if TYPE_CHECKING:
    import httpx

log = logging.getLogger(__name__)

# Seconds before each retry: about two days in all.
RETRY_DELAYS = (1, 5, 30, 120, 600, 1800, 7200, 18000, 36000, 50400, 72000)
_TIMEOUT = 15
_POLL_SECONDS = 1
_BATCH = 20


class Webhooks:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._urls = list(dict.fromkeys(settings.webhook_urls))
        self._console = (settings.public_url or "http://127.0.0.1:9001").rstrip("/")
        self._key = (
            _signing_key(settings.webhook_secret.get_secret_value()) if settings.webhook_secret else b""
        )
        if self._urls and not is_web_url(self._console):
            raise ConfigurationError(
                "PAUSEPOINT_PUBLIC_URL must be an http or https URL, such as https://pausepoint.example.com."
            )
        if not all(map(is_web_url, self._urls)):
            raise ConfigurationError(
                "PAUSEPOINT_WEBHOOK_URLS must be http or https URLs, separated by commas."
            )

    def enqueue(self, connection: Connection, thread: Thread) -> None:
        if not self._urls:
            return
        bodies = {
            new_id("msg"): self._body(name, thread, transition)
            for transition in thread.transitions
            if (name := _event_name(transition))
        }
        if bodies:
            queued = [outbox.Queued(id_, url, body) for id_, body in bodies.items() for url in self._urls]
            outbox.add(connection, queued, thread.now)

    async def deliver_forever(self) -> None:
        if not self._urls:
            return
        import httpx

        async with httpx.AsyncClient(timeout=_TIMEOUT) as client:
            # A loop for each receiver, so that a dead one cannot hold up the others.
            chores = (partial(self._deliver_due, client, url) for url in self._urls)
            await asyncio.gather(*(repeat("sending webhooks", chore, _POLL_SECONDS) for chore in chores))

    async def _deliver_due(self, client: "httpx.AsyncClient", url: str) -> None:
        while await self._database.read(partial(outbox.any_due, address=url)):
            due = await self._database.write(
                partial(outbox.take, address=url, limit=_BATCH, seconds=2 * _TIMEOUT)
            )
            await asyncio.gather(*(self._deliver(client, url, delivery) for delivery in due))

    async def _deliver(self, client: "httpx.AsyncClient", url: str, delivery: Delivery) -> None:
        try:
            # Streamed, so that the receiver's body is never read.
            request = client.stream("POST", url, content=delivery.body, headers=self._headers(delivery))
            async with asyncio.timeout(_TIMEOUT), request as response:
                problem = None if response.is_success else f"status {response.status_code}"
        except Exception as error:
            problem = type(error).__name__
        retry_in = (
            RETRY_DELAYS[delivery.attempts] if problem and delivery.attempts < len(RETRY_DELAYS) else None
        )
        if problem:
            # The host alone: a webhook's path is often its secret.
            then = f"retrying in {retry_in} s" if retry_in else "giving up"
            log.warning(
                "webhook %s to %s failed (%s); %s", delivery.id, urlsplit(url).hostname, problem, then
            )
        await self._database.write(
            partial(outbox.finish, address=url, message_id=delivery.id, retry_in=retry_in)
        )

    def _headers(self, delivery: Delivery) -> dict[str, str]:
        sent_at = str(int(time.time()))
        signature = hmac.digest(self._key, f"{delivery.id}.{sent_at}.{delivery.body}".encode(), "sha256")
        return {
            "content-type": "application/json",
            "webhook-id": delivery.id,
            "webhook-timestamp": sent_at,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }

    def _body(self, name: str, thread: Thread, transition: Transition) -> str:
        pause = views.pause(thread.key, transition.call)
        pause.pop("responseSchema", None)
        data = pause | {"url": f"{self._console}/#/inbox/{pause['id']}"}
        return jsonvalue.dumps({"type": name, "timestamp": views.timestamp(thread.now), "data": data})


def _event_name(transition: Transition) -> str | None:
    if transition.event is Event.LOSE:
        return "call.unknown"
    if transition.call.kind in (None, Kind.EXTERNAL):
        return None
    if transition.event is Event.OPEN:
        return "pause.opened"
    return "pause.closed" if transition.event in CLOSING else None


def _signing_key(secret: str) -> bytes:
    with suppress(binascii.Error, ValueError):
        if len(key := base64.b64decode(secret.removeprefix("whsec_"), validate=True)) >= 24:
            return key
    raise ConfigurationError(
        "PAUSEPOINT_WEBHOOK_SECRET must be whsec_ and the base64 of 24 bytes or more. "
        "Make one with: echo whsec_$(openssl rand -base64 32)"
    )
