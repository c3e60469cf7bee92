"""Server-sent events, split as their bytes arrive."""

_BOM = b"\xef\xbb\xbf"
_LF, _CR = b"\n\r"


class FrameTooLarge(ValueError):
    pass


class SseDecoder:
    """Gives the same events however the bytes are divided. Only CR and LF end a line; U+2028 does not."""

    __slots__ = ("_after_cr", "_limit", "_started", "_unfinished")

    def __init__(self, max_frame_bytes: int = 128 * 1024 * 1024) -> None:
        self._limit = max_frame_bytes
        self._unfinished = bytearray()
        self._after_cr = False
        self._started = False

    def feed(self, data: bytes) -> list[bytes]:
        """The data of each event that these bytes complete. Raises `FrameTooLarge`."""
        events = []
        for frame in self._frames(self._with_lf_only(data)):
            if frame.startswith(b"data: ") and _LF not in frame:
                events.append(frame[6:])
            elif lines := _data_lines(frame):
                events.append(b"\n".join(lines))
        return events

    def _with_lf_only(self, data: bytes) -> bytes:
        if not data:
            return data
        completes_crlf = self._after_cr and data[0] == _LF
        self._after_cr = data[-1] == _CR
        if completes_crlf:
            data = data[1:]
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if _CR in data else data

    def _frames(self, data: bytes) -> list[bytes]:
        if unfinished := self._unfinished:
            # Searching only the new bytes keeps a long frame that trickles in linear.
            searched = len(unfinished) - 1
            unfinished += data
            if unfinished.find(b"\n\n", searched) < 0:
                self._check_size(len(unfinished))
                return []
            data = bytes(unfinished)
            unfinished.clear()
        frames = data.split(b"\n\n")
        if len(data) > self._limit:
            self._check_size(max(map(len, frames)))
        unfinished += frames.pop()
        if frames and not self._started:
            self._started = True
            frames[0] = frames[0].removeprefix(_BOM)
        return frames

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise FrameTooLarge(f"an event is larger than {self._limit} bytes")


def _data_lines(frame: bytes) -> list[bytes]:
    fields = (line.partition(b":") for line in frame.split(b"\n"))
    return [value.removeprefix(b" ") for name, _, value in fields if name == b"data"]
