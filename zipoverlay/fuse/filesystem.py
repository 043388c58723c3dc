"""A view served to the kernel."""

from collections.abc import Callable

from zipoverlay.fuse import protocol
from zipoverlay.fuse.caches import Caches
from zipoverlay.fuse.changing import Changing
from zipoverlay.fuse.dissolving import Dissolving
from zipoverlay.fuse.events import Events
from zipoverlay.fuse.notifier import Notifier
from zipoverlay.fuse.protocol import Op
from zipoverlay.fuse.reading import Reading
from zipoverlay.fuse.session import Handler, Session
from zipoverlay.view import View

# Never ATOMIC_O_TRUNC, which travels in the OPEN that is not sent, nor the writeback cache, under
# which the kernel ignores the sizes and times that other processes' changes bring.
_FLAGS = (
    protocol.ASYNC_READ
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
_FLUSH_SECONDS = 5
_LOCK_TIMEOUT_SECONDS = 0.25


class Filesystem:
    """Becomes the view's listener. Whoever makes it runs `session.serve` on a thread."""

    def __init__(
        self,
        fd: int,
        view: View,
        *,
        mountpoint: str | None = None,
        on_delete: Callable[[], bool] = lambda: False,
        detach: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_delete` says whether the view gives way to a program that is deleting it.

        If so, `detach` is called, maybe more than once, when the mount is to leave the file tree.
        File watchers hear of outside changes only if there is a writable `mountpoint`.
        """
        self._view = view
        # A lock's holder may be stopped, or be waiting for a page of this very mount.
        view.tree.limit_waits(_LOCK_TIMEOUT_SECONDS)
        self._notifier = Notifier(fd)
        events = Events(view, self._notifier, mountpoint)
        caches = self._caches = view.listener = Caches(view, self._notifier, events)
        handlers = Reading(view, caches).handlers() | Changing(view, caches).handlers()
        dissolving = Dissolving(view, caches, self._notifier, on_delete, detach)
        self.watch_project = dissolving.watch
        handlers = events.wrap(dissolving.wrap(handlers))
        self.session = Session(fd, handlers, view.attempt, _FLAGS, self._adapt)

    def catch_up(self) -> None:
        """Returns once the kernel shows what other processes have committed."""
        self._view.catch_up()
        self._notifier.flush(_FLUSH_SECONDS)

    def refresh(self) -> None:
        """Returns once the kernel shows the present generated folders and zips."""
        self._view.refresh()
        self._notifier.flush(_FLUSH_SECONDS)

    def _adapt(self, offered: int) -> dict[int, Handler]:
        self._caches.can_expire = bool(offered & protocol.HAS_EXPIRE_ONLY)
        handlers: dict[int, Handler] = {}
        for capability, (opening, release) in _OPENS.items():
            if not offered & capability:
                handlers[opening] = lambda node, request: _OPENED
                handlers[release] = lambda node, request: b""
        return handlers
