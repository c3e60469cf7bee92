"""A webhook receiver that checks signatures with the specification's own library."""

import base64

from standardwebhooks import Webhook
from starlette.responses import Response

KEY = "whsec_" + base64.b64encode(b"k" * 32).decode()


class Receiver:
    def __init__(self):
        self.url = None
        # The status and headers to answer with, or None to accept.
        self.refusal = None
        self.attempts, self.events, self.last = [], {}, None

    @property
    def settings(self):
        return {"webhook_urls": [self.url], "webhook_secret": KEY}

    async def receive(self, request):
        self.last = await request.body(), dict(request.headers)
        event = Webhook(KEY).verify(*self.last)
        self.attempts.append(request.headers["webhook-id"])
        if self.refusal:
            return Response(None, *self.refusal)
        self.events[event["type"]] = event["data"]
        return Response(status_code=204)
