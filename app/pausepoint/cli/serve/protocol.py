"""uvicorn's HTTP protocol, with the limit on headers that it lacks."""

from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from pausepoint import jsonvalue


class LimitedProtocol(HttpToolsProtocol):
    """Refuses headers over the limit. Otherwise anyone could fill the memory, before the app asks for a token."""

    def __init__(self, max_header_bytes: int, **options: Any) -> None:
        super().__init__(**options)
        self._limit = max_header_bytes
        # Bytes received since the parser last passed anything on to the app.
        self._held = 0

    def data_received(self, data: bytes) -> None:
        self._held += len(data)
        super().data_received(data)
        if self._held > self._limit and not self.transport.is_closing():
            self._refuse()

    def on_headers_complete(self) -> None:
        self._held = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def _refuse(self) -> None:
        message = f"The headers are over the limit of {self._limit:,} bytes (PAUSEPOINT_MAX_HEADER_BYTES)."
        body = jsonvalue.encode({"code": "too_large", "message": message})
        self.transport.write(
            b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\n"
            b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
        )
        self.transport.close()
