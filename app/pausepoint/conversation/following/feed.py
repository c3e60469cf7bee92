"""What this process has lately done to a thread, kept in case anyone turns out to follow it."""

from pausepoint.conversation.following.entries import Commit, Entry, Holding, Said
from pausepoint.conversation.following.preview import Preview
from pausepoint.ids import new_id


class Feed:
    """A token costs one append. The relay cuts the list at every tick, and folds it into a preview."""

    def __init__(self) -> None:
        # A mirror keeps each feed's entries in order. Those of different feeds it orders by their commits.
        self.id = new_id("feed")
        self.recent: list[Entry] = []
        # The runs of this process that may still add to it.
        self.runs = 0
        # The number of batches sent to each follow.
        self.sent: dict[str, int] = {}
        # As it was before `recent`.
        self._preview = Preview()

    def earlier(self) -> list[Entry]:
        """What a newcomer needs, ahead of `recent`, to catch up with the run in progress."""
        lease = self._preview.lease
        return [Said(lease, delta) for delta in (Holding(), *self._preview.deltas())] if lease else []

    def fold(self, count: int) -> None:
        """Move the oldest `count` entries into the preview."""
        for entry in self.recent[:count]:
            if isinstance(entry, Said):
                if isinstance(entry.delta, Holding):
                    self._preview = Preview(entry.lease)
                elif entry.lease == self._preview.lease:
                    self._preview.add(entry.delta)
            elif isinstance(entry, Commit) and entry.after.lease == self._preview.lease is not None:
                self._preview.forget_stored(entry.before, entry.after)
        del self.recent[:count]
