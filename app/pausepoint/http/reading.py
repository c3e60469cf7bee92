"""The response of the routes that send a whole thread, or a large part of one."""

from collections.abc import AsyncIterator, Iterable, Mapping

from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from pausepoint.conversation.readers import PIECE_BYTES, Share


def counted(share: Share, body: bytes, headers: Mapping[str, str], media_type: str) -> Response:
    """A response whose body, if it is large, is counted against its reader until it has been sent."""
    if len(body) <= PIECE_BYTES:
        return Response(body, headers=headers, media_type=media_type)
    return _Counted(share, body, headers, media_type)


async def as_chunks(pieces: Iterable[bytes]) -> AsyncIterator[bytes]:
    """A response would take each piece of a plain iterator in a worker thread."""
    for piece in pieces:
        yield piece


class _Counted(StreamingResponse):
    def __init__(self, share: Share, body: bytes, headers: Mapping[str, str], media_type: str) -> None:
        self._share = share
        super().__init__(
            as_chunks(share.pieces(self, [body])),
            200,
            {**headers, "content-length": str(len(body))},
            media_type,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._share.release(self)
