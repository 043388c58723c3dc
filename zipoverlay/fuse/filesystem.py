"""A view served to the kernel, through one mount or several."""

import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from zipoverlay.errors import Pending
from zipoverlay.fuse import protocol
from zipoverlay.fuse.caches import Caches
from zipoverlay.fuse.callers import is_recursive_rm
from zipoverlay.fuse.changing import Changing
from zipoverlay.fuse.events import Events
from zipoverlay.fuse.notifier import Connection, Notifier
from zipoverlay.fuse.protocol import Handler, Op
from zipoverlay.fuse.reading import Reading
from zipoverlay.fuse.session import Session
from zipoverlay.view import Deletions, MountTop, Node, View

# Never ATOMIC_O_TRUNC, which travels in the OPEN that is not sent, nor the writeback cache, under
# which the kernel ignores the sizes and times that other processes' changes bring.
_FLAGS = (
    protocol.ASYNC_READ
    | protocol.BIG_WRITES
    | protocol.MAX_PAGES
    | protocol.DO_READDIRPLUS
    | protocol.PARALLEL_DIROPS
    | protocol.CACHE_SYMLINKS
)
# A kernel that cannot do without opens is told to keep its caches across them.
_OPENED = protocol.OPEN_OUT.pack(0, protocol.OPEN_KEEP_CACHE | protocol.OPEN_CACHE_DIR)
_OPENS = {
    protocol.NO_OPEN_SUPPORT: (Op.OPEN, Op.RELEASE),
    protocol.NO_OPENDIR_SUPPORT: (Op.OPENDIR, Op.RELEASEDIR),
}
_LOCK_TIMEOUT_SECONDS = 0.25


class Filesystem:
    """Becomes the view's listener. `on_change` is called when a mount has ended."""

    def __init__(self, view: View, on_change: Callable[[], None]) -> None:
        self._view = view
        self._on_change = on_change
        # A lock's holder may be stopped, or be waiting for a page of this very mount.
        view.tree.limit_waits(_LOCK_TIMEOUT_SECONDS)
        self.notifier = Notifier()
        self._events = Events(view, self.notifier)
        self._caches = Caches(view, self.notifier, self._events)
        view.report_to(self._caches)
        self._counts: defaultdict[int, int] = defaultdict(int)
        self._mount_ended = threading.Condition()

    def serve(self, fd: int, mountpoint: str, top: Node, deletions: Deletions | None) -> None:
        """Answer for a mount that shows the held folder `top`, on a new thread.

        With `deletions` a recursive delete can remove the mount.
        """
        view, caches = self._view, self._caches
        handlers = Reading(view, caches).handlers()
        handlers |= Changing(view, caches, top, deletions).handlers()
        handlers[Op.INIT] = partial(self._init, handlers)
        if isinstance(top, MountTop) and deletions is not None:
            for op in (Op.READDIR, Op.READDIRPLUS):
                handlers[op] = partial(self._list, top.id, deletions, handlers[op])
        session = Session(fd, view, top.id, handlers, self._events)
        self.notifier.connections[fd] = Connection(mountpoint, top.id)
        threading.Thread(target=self._run, args=(session, fd), name="fuse", daemon=True).start()

    def counts(self) -> dict[str, int]:
        """How many requests of each kind have come."""
        known = {int(op): op.name for op in Op}
        return {known.get(op, str(op)): count for op, count in list(self._counts.items())}

    def catch_up(self) -> None:
        """Returns once the kernel shows what other processes have committed."""
        self._view.catch_up()
        self.notifier.flush()

    def finish(self, timeout: float) -> bool:
        """Wait until every mount is unmounted and let go of, or aborted. False if time ran out."""
        with self._mount_ended:
            return self._mount_ended.wait_for(lambda: not self.notifier.connections, timeout)

    def _run(self, session: Session, fd: int) -> None:
        try:
            session.serve(self._counts)
        finally:
            with self._mount_ended:
                del self.notifier.connections[fd]
                self._mount_ended.notify_all()
            self._on_change()

    def _init(self, handlers: dict[int, Handler], node: int, request: bytes) -> bytes:
        minor, readahead, offered = protocol.unpack_init(request)
        self._caches.can_expire = bool(offered & protocol.HAS_EXPIRE_ONLY)
        for capability, (opening, release) in _OPENS.items():
            if not offered & capability:
                handlers[opening] = lambda node, request: _OPENED
                handlers[release] = lambda node, request: b""
        return protocol.pack_init(minor, readahead, offered & _FLAGS)

    def _list(
        self, top: int, deletions: Deletions, list_: Handler, number: int, request: bytes
    ) -> bytes | None:
        """`rm -r` finds a mounted `node_modules` empty, because we do its work as it asks.

        GNU rm (coreutils 9) keeps four folders open, and leaves a deeper tree through `..`. That
        fails once the mount is detached, and its `rmdir`, which comes next, fails unless it is.
        """
        if number != top:
            return list_(number, request)
        uid, _, thread = protocol.CALLER.unpack_from(request)
        if uid == self._view.owner[0] and is_recursive_rm(thread):
            raise Pending(deletions.remove_all, final=True)
        # `git clean` deletes `.yarn` first, and fails if a file that it has listed then vanishes.
        # The queued invalidations may be waiting for the lock that this request holds.
        if self._view.follow_deletions() and not self.notifier.flush(timeout=0):
            for folder in self._caches.listings:
                self.notifier.content(folder, now=True)
        if not (body := list_(number, request)):
            self.notifier.content(number, now=True)  # So that the next listing comes here too.
        return body
