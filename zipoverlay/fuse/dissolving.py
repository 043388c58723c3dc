"""Letting `rm -rf` take away the project around an idle view.

A recursive delete would fail on the view's generated entries, and then on the mount point. So the
first removal that the view has to refuse asks the server whether it gives way. If so the view
*dissolves*: folders list as empty, and removals succeed without reaching the overlay. Removing a
package's own file never starts this, since that is an edit like any other.

A view that is in use stays. A process that has tried to empty its top folder is then refused every
removal, or it would go on to delete each package's files from the overlay.

The mount is detached when its top folder is empty, and no sooner: git deletes by path, and `rm`
climbs out through `..`. Node tries `rmdir` on the mount point first, which the kernel refuses by
itself. Only its `lstat` comes here, so that detaches an idle view whose project is going. Other
programs' must not: Python's `rmtree` stops if a folder changes between its `lstat` and its `open`.
"""

from __future__ import annotations

import errno
import threading
import time
from collections.abc import Callable
from functools import partial

from zipoverlay.fuse import protocol
from zipoverlay.fuse.caches import Caches
from zipoverlay.fuse.callers import is_node, process_of
from zipoverlay.fuse.notifier import Notifier, attributes_message, content_message
from zipoverlay.fuse.protocol import Op
from zipoverlay.fuse.session import Handler
from zipoverlay.view import ROOT, Pending, View

# For a program that removes one entry and stops.
_DETACH_SECONDS = 5
# A recursive delete has ended when it pauses for this long.
_PAUSE_SECONDS = 5


class Dissolving:
    """Wraps the handlers that a recursive delete uses."""

    def __init__(
        self,
        view: View,
        caches: Caches,
        notifier: Notifier,
        gives_way: Callable[[], bool],
        detach: Callable[[], None],
    ) -> None:
        self._view = view
        self._caches = caches
        self._notifier = notifier
        self._gives_way = gives_way
        self._detach = detach
        self._is_project_going: Callable[[], bool] | None = None
        #: The names left in the top folder; None until the view dissolves.
        self._left: set[bytes] | None = None
        #: The process that is trying to delete a view in use, and when it last did.
        self._deleter: tuple[int, float] | None = None

    def wrap(self, handlers: dict[Op, Handler]) -> dict[Op, Handler]:
        wrappers = {
            Op.UNLINK: self._remove,
            Op.RMDIR: self._remove,
            Op.READDIR: self._list,
            Op.READDIRPLUS: self._list,
            Op.GETATTR: self._getattr,
        }
        return {
            op: partial(wrappers[op], each) if op in wrappers else each
            for op, each in handlers.items()
        }

    def watch(self, is_project_going: Callable[[], bool] | None) -> None:
        """While idle: how to tell that the project is being deleted. None once in use again."""
        self._is_project_going = is_project_going
        if is_project_going is not None:
            self._notifier.send(attributes_message(ROOT))

    def _remove(self, handler: Handler, number: int, request: bytes) -> bytes | None:
        if self._left is None:
            self._refuse_deleter(request)
            try:
                return handler(number, request)
            except OSError as error:
                if error.errno != errno.EROFS:
                    raise
                if not self._gives_way():
                    if number == ROOT:
                        self._deleter = _process(request), time.monotonic()
                    raise
            self._left = self._dissolve()
        if number == ROOT:
            self._left.discard(request[protocol.BODY : -1])
            if not self._left:
                raise Pending(self._detach, final=True)
        return b""

    def _refuse_deleter(self, request: bytes) -> None:
        if self._deleter is None:
            return
        process, last_time = self._deleter
        if time.monotonic() - last_time > _PAUSE_SECONDS:
            self._deleter = None
        elif _process(request) == process:
            self._deleter = process, time.monotonic()
            raise OSError(errno.EROFS, "the view is in use")

    def _list(self, handler: Handler, number: int, request: bytes) -> bytes | None:
        if self._left is None:
            return handler(number, request)
        if number != ROOT:
            return b""
        if protocol.READ_IN.unpack_from(request)[1] == 0:  # Whoever starts over finds it empty.
            raise Pending(self._detach, final=True)
        return handler(number, request)

    def _getattr(self, handler: Handler, number: int, request: bytes) -> bytes | None:
        is_project_going = self._is_project_going
        if number != ROOT or is_project_going is None or self._left is not None:
            return handler(number, request)
        body = protocol.pack_attributes(self._view.root.attributes(), timeout=0)
        if is_node(protocol.CALLER.unpack_from(request)[2]):
            raise Pending(partial(self._check, is_project_going, body), final=True)
        return body

    def _check(self, is_project_going: Callable[[], bool], body: bytes) -> bytes:
        if is_project_going() and self._gives_way():
            self._detach()
        return body

    def _dissolve(self) -> set[bytes]:
        for folder in self._caches.listings.keys() - {ROOT}:
            self._notifier.send(content_message(folder))
        timer = threading.Timer(_DETACH_SECONDS, self._detach)
        timer.daemon = True
        timer.start()
        return set(self._view.root.listed_names())


def _process(request: bytes) -> int:
    return process_of(protocol.CALLER.unpack_from(request)[2])
