"""The handlers of the requests that change something.

CREATE is left out on purpose. The kernel then falls back on MKNOD, which has no RELEASE after it.
"""

import errno
import os
import stat
from collections.abc import Callable
from functools import partial

from zipoverlay.errors import Pending, os_error
from zipoverlay.fuse import protocol
from zipoverlay.fuse.caches import Caches
from zipoverlay.fuse.callers import process_of
from zipoverlay.fuse.protocol import BODY, WRITE_IN, Handler, Op
from zipoverlay.view import NOW, ROOT, Attributes, Deletions, Node, View

_Change = Callable[[Node, bytes], bytes]


class Changing:
    """The handlers of one mount, which shows the folder `top`."""

    def __init__(self, view: View, caches: Caches, top: Node, deletions: Deletions | None) -> None:
        self._view = view
        self._caches = caches
        self._top = top
        self._deletions = deletions
        #: What has to be done, without the tree's lock, before the present request is answered.
        self._steps: list[Callable[[], object]] = []

    def handlers(self) -> dict[int, Handler]:
        changes: dict[Op, _Change] = {
            Op.SETATTR: self.setattr,
            Op.WRITE: self.write,
            Op.FALLOCATE: self.fallocate,
            Op.FSYNC: self.fsync,
            Op.FSYNCDIR: self.fsync,
            Op.MKNOD: self.mknod,
            Op.MKDIR: self.mkdir,
            Op.SYMLINK: self.symlink,
            Op.LINK: self.link,
            Op.UNLINK: self.unlink,
            Op.RMDIR: self.rmdir,
            Op.RENAME: self.rename,
            Op.RENAME2: self.rename,
        }
        return {op: partial(self._handle, change) for op, change in changes.items()}

    def setattr(self, node: Node, request: bytes) -> bytes:
        wanted = protocol.SetAttributes(request, NOW)
        if wanted.size is not None:
            node.truncate(wanted.size)
            if wanted.times == (None, NOW):  # As the truncation has left it.
                wanted.times = None
        if (wanted.mode, wanted.owner, wanted.times) != (None, None, None):
            node.set_attributes(wanted.mode, wanted.owner, wanted.times)
        self._caches.share_attributes(node)
        timeout = protocol.FOREVER if node.cacheable else 0
        return protocol.pack_attributes(node.attributes(), timeout)

    def write(self, file: Node, request: bytes) -> bytes:
        offset, origin, flags = WRITE_IN.unpack_from(request)
        data = memoryview(request)[WRITE_IN.size :]
        if flags & os.O_APPEND and not origin & protocol.WRITE_FROM_CACHE:
            count, end = file.append(data)
            if end != offset + count:  # Another process has moved the end.
                self._caches.content_changed(file.id)
        else:
            count = file.write(data, offset)
        self._caches.share_content(file)
        return protocol.WRITE_OUT.pack(count)

    def fallocate(self, file: Node, request: bytes) -> bytes:
        offset, length, mode = protocol.FALLOCATE_IN.unpack_from(request)
        if mode:
            raise os_error(errno.EOPNOTSUPP)
        file.allocate(offset, length)
        self._caches.share_content(file)
        return b""

    def fsync(self, node: Node, request: bytes) -> bytes:
        node.sync()
        return b""

    def mknod(self, folder: Node, request: bytes) -> bytes:
        mode, device = protocol.MKNOD_IN.unpack_from(request)
        name = request[protocol.MKNOD_IN.size : -1]
        try:
            made = folder.mknod(name, mode, device, self._owner(request))
        except FileExistsError as error:
            if error.filename is not None or not stat.S_ISREG(mode):
                raise
            # Another process got there first. This makes the kernel look again, where EEXIST
            # would fail an `open` that never asked for O_EXCL.
            raise os_error(errno.ESTALE) from None
        return self._made(folder, name, made)

    def mkdir(self, folder: Node, request: bytes) -> bytes:
        (mode,), name = protocol.MKDIR_IN.unpack_from(request), request[protocol.MKDIR_IN.size : -1]
        return self._made(folder, name, folder.mkdir(name, mode, self._owner(request)))

    def symlink(self, folder: Node, request: bytes) -> bytes:
        name, target = request[BODY:-1].split(b"\0")
        return self._made(folder, name, folder.symlink(name, target, self._owner(request)))

    def link(self, folder: Node, request: bytes) -> bytes:
        (file,), name = protocol.LINK_IN.unpack_from(request), request[protocol.LINK_IN.size : -1]
        return self._made(folder, name, folder.link(name, self._view.node(file)))

    def unlink(self, folder: Node, request: bytes) -> bytes:
        return self._remove(folder.unlink, folder, request)

    def rmdir(self, folder: Node, request: bytes) -> bytes:
        return self._remove(folder.rmdir, folder, request)

    def rename(self, folder: Node, request: bytes) -> bytes:
        number, name, new_name, replace = protocol.unpack_rename(request)
        new_folder = self._top if number == ROOT else self._view.node(number)
        folder.rename(name, new_folder, new_name, replace=replace)
        self._caches.note_rename(folder.id, name, new_folder.id, new_name)
        self._steps += self._caches.share_entries(
            (folder, name, False), (new_folder, new_name, True)
        )
        return b""

    def _owner(self, request: bytes) -> tuple[int, int] | None:
        """Only root can give a file away. Any other server owns what its guests make."""
        caller, own = protocol.CALLER.unpack_from(request)[:2], self._view.owner
        return caller if own[0] == 0 and caller != own else None

    def _made(self, folder: Node, name: bytes, made: tuple[Node, Attributes]) -> bytes:
        self._steps += self._caches.share_entries((folder, name, True))
        return self._caches.pack_entry(folder.id, name, *made)

    def _remove(self, remove: Callable[[bytes], None], folder: Node, request: bytes) -> bytes:
        name = request[BODY:-1]

        def perform() -> None:
            remove(name)
            self._caches.note_gone(folder.id, name)
            self._steps += self._caches.share_entries((folder, name, False))

        if self._deletions is None:
            perform()
        else:
            process = process_of(protocol.CALLER.unpack_from(request)[2])
            self._steps.extend(self._deletions.remove(folder, name, process, perform))
        return b""

    def _handle(self, change: _Change, number: int, request: bytes) -> bytes:
        """Holds the reply back until any other mount of the overlay shows the change."""
        tree, self._steps = self._view.tree, []
        body = change(self._view.node(number), request)
        if tree.changes and tree.servers.any():
            self._steps.append(tree.servers.wait)
        if self._steps:
            raise Pending(partial(_after, self._steps, body), final=True)
        return body


def _after(steps: list[Callable[[], object]], body: bytes) -> bytes:
    for step in steps:
        step()
    return body
