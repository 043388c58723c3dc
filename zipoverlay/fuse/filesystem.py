"""A view served to the kernel, through one mount or several."""

from collections.abc import Callable
from functools import partial

from zipoverlay.fuse import protocol
from zipoverlay.fuse.caches import Caches
from zipoverlay.fuse.callers import is_recursive_rm, process_of
from zipoverlay.fuse.changing import Changing
from zipoverlay.fuse.connections import Connections
from zipoverlay.fuse.events import Events
from zipoverlay.fuse.notifier import Notifier, attributes_message, content_message
from zipoverlay.fuse.protocol import Op
from zipoverlay.fuse.reading import Reading
from zipoverlay.fuse.session import Handler, Session
from zipoverlay.view import ROOT, Deletions, MountTop, Node, Pending, Removal, View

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
    """Becomes the view's listener."""

    def __init__(self, view: View) -> None:
        self._view = view
        # A lock's holder may be stopped, or be waiting for a page of this very mount.
        view.tree.limit_waits(_LOCK_TIMEOUT_SECONDS)
        self._connections = Connections()
        self._notifier = Notifier(self._connections.notify)
        self._events = Events(view, self._notifier)
        caches = self._caches = view.listener = Caches(view, self._notifier, self._events)
        self._handlers = Reading(view, caches).handlers() | Changing(view, caches).handlers()

    def connect(
        self,
        fd: int,
        mountpoint: str,
        top: Node,
        deletions: Deletions | None = None,
        detach: Callable[[], None] = lambda: None,
    ) -> Session:
        """The session of a mount that shows the held folder `top`. Run its `serve` on a thread.

        With `deletions` a recursive delete can remove the mount: `detach` is called when that has
        emptied it, and no sooner, since git deletes by path and `rm` climbs out through `..`.
        """
        self._connections.add(fd, top.id)
        if not self._view.tree.read_only:
            self._events.mountpoints = {**self._events.mountpoints, top.id: mountpoint}
        handlers = dict(self._handlers)
        if deletions is not None:
            for op in (Op.UNLINK, Op.RMDIR):
                handlers[op] = partial(self._remove, deletions, detach, handlers[op])
        if isinstance(top, MountTop):
            for op in (Op.READDIR, Op.READDIRPLUS):
                handlers[op] = partial(self._list, top, detach, handlers[op])
            for op in (Op.WRITE, Op.SETATTR, Op.FALLOCATE):
                handlers[op] = partial(self._change_file, handlers[op])
            for op in (Op.RENAME, Op.RENAME2):
                handlers[op] = partial(_rename_with_top, top.id, handlers[op])
        handlers = self._events.wrap(handlers)
        if top.id != ROOT:
            handlers = {op: partial(_with_top, top.id, each) for op, each in handlers.items()}
        return Session(fd, handlers, self._view.attempt, _FLAGS, self._adapt)

    def disconnect(self, fd: int) -> None:
        self._connections.remove(fd)
        if self._connections.are_none:
            self._events.mountpoints = {}

    def catch_up(self) -> None:
        """Returns once the kernel shows what other processes have committed."""
        self._view.catch_up()
        self.flush()

    def flush(self) -> None:
        """Returns once the kernel shows every change that the view has reported."""
        self._notifier.flush(_FLUSH_SECONDS)

    def _remove(
        self,
        deletions: Deletions,
        detach: Callable[[], None],
        handler: Handler,
        number: int,
        request: bytes,
    ) -> bytes:
        process = process_of(protocol.CALLER.unpack_from(request)[2])
        folder, name = self._view.node(number), request[protocol.BODY : -1]
        outcome = deletions.remove(folder, name, process, partial(handler, number, request))
        if outcome.wait or outcome.undo or outcome.is_emptied:
            raise Pending(partial(_finish_removal, outcome, detach), final=True)
        return b""

    def _list(
        self, top: MountTop, detach: Callable[[], None], list_: Handler, number: int, request: bytes
    ) -> bytes | None:
        """`rm -r` finds a mounted `node_modules` empty, because we do its work as it asks.

        GNU rm (coreutils 9) keeps four folders open, and leaves a deeper tree through `..`. That
        fails once the mount is detached, and its `rmdir`, which comes next, fails unless it is.
        """
        if number != top.id:
            return list_(number, request)
        uid, _, thread = protocol.CALLER.unpack_from(request)
        if uid == self._view.owner[0] and is_recursive_rm(thread):
            raise Pending(partial(_remove_all, top, detach), final=True)
        if not (body := list_(number, request)):
            self._notifier.send(content_message(number))  # So that the next listing comes here too.
        return body

    def _change_file(self, handler: Handler, number: int, request: bytes) -> bytes | None:
        """A package's file can show in several mounts, each of which has its own cache of it."""
        body = handler(number, request)
        if self._connections.are_several and self._view.node(number).tree_path:
            self._notifier.send(attributes_message(number))
            self._notifier.content(number)
        return body

    def _adapt(self, offered: int) -> dict[int, Handler]:
        self._caches.can_expire = bool(offered & protocol.HAS_EXPIRE_ONLY)
        handlers: dict[int, Handler] = {}
        for capability, (opening, release) in _OPENS.items():
            if not offered & capability:
                handlers[opening] = lambda node, request: _OPENED
                handlers[release] = lambda node, request: b""
        return handlers


def _finish_removal(outcome: Removal, detach: Callable[[], None]) -> None:
    for step in filter(None, (outcome.wait, outcome.undo)):
        step()
    if outcome.is_emptied:
        detach()


def _remove_all(top: MountTop, detach: Callable[[], None]) -> None:
    top.remove_covered()
    detach()


def _with_top(top: int, handler: Handler, number: int, request: bytes) -> bytes | None:
    """The kernel calls the top folder of every mount `ROOT`."""
    return handler(top if number == ROOT else number, request)


def _rename_with_top(top: int, handler: Handler, number: int, request: bytes) -> bytes | None:
    if protocol.NODE.unpack_from(request, protocol.BODY) == (ROOT,):
        request = protocol.with_node(request, protocol.BODY, top)
    return handler(number, request)
