"""The handlers of the requests that change something.

CREATE is left out on purpose. The kernel then falls back on MKNOD, which has no RELEASE after it.
"""

import errno
import os
import stat
from collections.abc import Callable
from functools import partial

from zipoverlay.errors import os_error
from zipoverlay.fuse import protocol
from zipoverlay.fuse.caches import Caches
from zipoverlay.fuse.protocol import BODY, WRITE_IN, Op
from zipoverlay.fuse.session import Handler
from zipoverlay.view import NOW, Node, Pending, View

_Change = Callable[[Node, bytes], bytes]


class Changing:
    def __init__(self, view: View, caches: Caches) -> None:
        self._view = view
        self._caches = caches

    def handlers(self) -> dict[Op, Handler]:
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
        _, offset, _, origin, flags = WRITE_IN.unpack_from(request)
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
            made = folder.mknod(name, mode, device, _caller(request))
        except FileExistsError as error:
            if error.filename is not None or not stat.S_ISREG(mode):
                raise
            # Another process got there first. This makes the kernel look again, where EEXIST
            # would fail an `open` that never asked for O_EXCL.
            raise os_error(errno.ESTALE) from None
        return self._caches.share_entries([(folder, name)], made)

    def mkdir(self, folder: Node, request: bytes) -> bytes:
        (mode,), name = protocol.MKDIR_IN.unpack_from(request), request[protocol.MKDIR_IN.size : -1]
        made = folder.mkdir(name, mode, _caller(request))
        return self._caches.share_entries([(folder, name)], made)

    def symlink(self, folder: Node, request: bytes) -> bytes:
        name, target = request[BODY:-1].split(b"\0")
        made = folder.symlink(name, target, _caller(request))
        return self._caches.share_entries([(folder, name)], made)

    def link(self, folder: Node, request: bytes) -> bytes:
        (file,), name = protocol.LINK_IN.unpack_from(request), request[protocol.LINK_IN.size : -1]
        made = folder.link(name, self._view.node(file))
        return self._caches.share_entries([(folder, name)], made)

    def unlink(self, folder: Node, request: bytes) -> bytes:
        folder.unlink(name := request[BODY:-1])
        return self._caches.share_entries([(folder, name)])

    def rmdir(self, folder: Node, request: bytes) -> bytes:
        folder.rmdir(name := request[BODY:-1])
        self._caches.note_gone(folder.id, name)
        return self._caches.share_entries([(folder, name)])

    def rename(self, folder: Node, request: bytes) -> bytes:
        number, name, new_name, replace = protocol.unpack_rename(request)
        new_folder = self._view.node(number)
        folder.rename(name, new_folder, new_name, replace=replace)
        self._caches.note_rename(folder.id, name, number, new_name)
        return self._caches.share_entries([(folder, name), (new_folder, new_name)])

    def _handle(self, change: _Change, number: int, request: bytes) -> bytes:
        """Holds the reply back until any other mount of the overlay shows the change."""
        node = self._view.node(number)
        body = change(node, request)
        if node.cacheable and (wait := self._view.wait_for_other_mounts()):
            raise Pending(partial(_after, wait, body), final=True)
        return body


def _caller(request: bytes) -> tuple[int, int]:
    uid, gid, _ = protocol.CALLER.unpack_from(request)
    return uid, gid


def _after(wait: Callable[[], None], body: bytes) -> bytes:
    wait()
    return body
