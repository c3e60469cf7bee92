"""The long threads that this process committed last, so that their next request need not read every row again.

Nothing depends on it: a load checks the revision, and reads the rows whenever that has changed.
"""

from pausepoint.conversation.thread import Thread, ThreadKey
from pausepoint.core.call import Content

_SHORTEST = 50
_BUDGET_BYTES = 32_000_000
_MESSAGE_BYTES = 400
_CALL_BYTES = 4000


class RecentThreads:
    """Threads by key, within a budget of bytes. The oldest go first."""

    def __init__(self) -> None:
        self._threads: dict[ThreadKey, tuple[Thread, int]] = {}
        self._bytes = 0

    def take(self, key: ThreadKey) -> Thread | None:
        thread, size = self._threads.pop(key, (None, 0))
        self._bytes -= size
        return thread

    def keep(self, thread: Thread) -> None:
        self.take(thread.key)
        if len(thread.messages) < _SHORTEST:
            return
        size = _CALL_BYTES * len(thread.calls) + _MESSAGE_BYTES * len(thread.messages)
        size += sum(map(_size, (message.get("content", "") for message in thread.messages)))
        self._threads[thread.key] = (thread, size)
        self._bytes += size
        while self._bytes > _BUDGET_BYTES:
            self.take(next(iter(self._threads)))


def _size(content: Content) -> int:
    return len(content) if isinstance(content, str) else len(repr(content))
