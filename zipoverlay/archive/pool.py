"""The bounded resources that all open zips share."""

from zipoverlay.archive.cache import Cache
from zipoverlay.archive.descriptors import Descriptors, Slot
from zipoverlay.archive.streams import Stream

_BLOCK_BUDGET = 4 << 20
_STREAM_BUDGET = 40 << 20


class Pool:
    """Keeps at most `limit` zips open, and holds their inflated blocks and their streams."""

    def __init__(self, limit: int = 128) -> None:
        self.descriptors = Descriptors(limit)
        self.after_fork()

    def after_fork(self) -> None:
        """Start with new locks and caches: a thread that held one is not there to release it."""
        self.descriptors.after_fork()
        self.blocks: Cache[bytes] = Cache(_BLOCK_BUDGET)
        self.streams: Cache[Stream] = Cache(_STREAM_BUDGET)

    def release(self, slot: Slot) -> None:
        """Gives up all that is held for one zip."""
        self.streams.drop(slot)
        self.blocks.drop(slot)
        self.descriptors.release(slot)

    def close(self) -> None:
        """Closes every zip. A read that is under way finishes, and leaves nothing open."""
        self.streams.clear()
        self.blocks.clear()
        self.descriptors.close()
