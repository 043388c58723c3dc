"""The handlers that change something in a mirror. They act on the real folder, not the overlay."""

import errno
import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress

from zipoverlay.errors import os_error
from zipoverlay.fuse import protocol
from zipoverlay.fuse.mirror import MirrorNode
from zipoverlay.fuse.nodes import Nodes
from zipoverlay.fuse.protocol import BODY, WRITE_IN, Op
from zipoverlay.fuse.session import Handler
from zipoverlay.vfs import content


class MirrorChanging:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes

    def in_front_of(self, handlers: dict[Op, Handler]) -> dict[Op, Handler]:
        """`handlers`, with the requests about a mirror's nodes taken out."""
        ours: dict[Op, Callable[[MirrorNode, bytes], bytes]] = {
            Op.SETATTR: self._setattr,
            Op.WRITE: self._write,
            Op.FALLOCATE: self._fallocate,
            Op.FSYNC: self._fsync,
            Op.FSYNCDIR: self._fsync,
            Op.MKNOD: self._mknod,
            Op.MKDIR: self._mkdir,
            Op.SYMLINK: self._symlink,
            Op.LINK: self._link,
            Op.UNLINK: lambda node, request: self._remove(node, request, os.unlink),
            Op.RMDIR: lambda node, request: self._remove(node, request, os.rmdir),
            Op.RENAME: self._rename,
            Op.RENAME2: self._rename,
        }
        table = self._nodes.table

        def choose(mirrored: Callable[[MirrorNode, bytes], bytes], other: Handler) -> Handler:
            def handler(number: int, request: bytes) -> bytes | None:
                node = table[number]
                if isinstance(node, MirrorNode):
                    return mirrored(node, request)
                return other(number, request)

            return handler

        return {op: choose(ours[op], other) for op, other in handlers.items()}

    def _setattr(self, node: MirrorNode, request: bytes) -> bytes:
        wanted, old = protocol.SetAttributes(request, time.time_ns()), node.status()
        if wanted.size is not None:
            with node.opened(os.O_WRONLY) as fd:
                os.ftruncate(fd, wanted.size)
        target = node.path() if node.fd is None else node.fd
        follow = not stat.S_ISLNK(old.st_mode)
        if wanted.owner is not None:
            os.chown(target, *wanted.owner, follow_symlinks=follow)
        if wanted.mode is not None and follow:
            os.chmod(target, wanted.mode)
        if wanted.times is not None:
            os.utime(target, ns=content.exact_times(wanted.times, old), follow_symlinks=follow)
        node.restamp()
        return protocol.pack_attributes(node.attributes(), timeout=0)

    def _write(self, node: MirrorNode, request: bytes) -> bytes:
        _, offset, _, origin, flags = WRITE_IN.unpack_from(request)
        append = flags & os.O_APPEND and not origin & protocol.WRITE_FROM_CACHE
        with node.opened(os.O_WRONLY) as fd:
            data = memoryview(request)[WRITE_IN.size :]
            count = os.pwritev(fd, [data], offset, os.RWF_APPEND if append else 0)
            node.restamp(os.fstat(fd))
        return protocol.WRITE_OUT.pack(count)

    def _fallocate(self, node: MirrorNode, request: bytes) -> bytes:
        offset, length, mode = protocol.FALLOCATE_IN.unpack_from(request)
        if mode:
            raise os_error(errno.EOPNOTSUPP)
        with node.opened(os.O_WRONLY) as fd:
            os.posix_fallocate(fd, offset, length)
        return b""

    def _fsync(self, node: MirrorNode, request: bytes) -> bytes:
        with node.opened(os.O_RDONLY) as fd:
            os.fsync(fd)
        return b""

    def _mknod(self, node: MirrorNode, request: bytes) -> bytes:
        mode, device = protocol.MKNOD_IN.unpack_from(request)
        name = request[protocol.MKNOD_IN.size : -1]
        return self._make(node, name, request, lambda path: os.mknod(path, mode, device))

    def _mkdir(self, node: MirrorNode, request: bytes) -> bytes:
        (mode,), name = protocol.MKDIR_IN.unpack_from(request), request[protocol.MKDIR_IN.size : -1]
        return self._make(node, name, request, lambda path: os.mkdir(path, mode))

    def _symlink(self, node: MirrorNode, request: bytes) -> bytes:
        name, target = request[BODY:-1].split(b"\0")
        return self._make(node, name, request, lambda path: os.symlink(target, path))

    def _link(self, node: MirrorNode, request: bytes) -> bytes:
        source = self._other(*protocol.LINK_IN.unpack_from(request)).path()
        name = request[protocol.LINK_IN.size : -1]
        os.link(source, self._place(node, name), follow_symlinks=False)
        return self._made(node, name)

    def _remove(self, node: MirrorNode, request: bytes, remove: Callable[[bytes], None]) -> bytes:
        name = request[BODY:-1]
        path, child = self._place(node, name), node.children.get(name)
        if child is None or not child.expendable:
            # Under npm `rm -rf node_modules/*` meets a symlink here, and spares the sources.
            raise os_error(errno.EROFS)
        self._pin(child)
        remove(path)
        child.leave_parent()
        return b""

    def _rename(self, node: MirrorNode, request: bytes) -> bytes:
        new_node, name, new_name, replace = protocol.unpack_rename(request)
        new_parent = self._other(new_node)
        source, target = self._place(node, name), self._place(new_parent, new_name)
        if not replace and os.path.lexists(target):
            raise os_error(errno.EEXIST)
        moved = node.children.get(name)
        if moved is None or (new_parent.expendable and not moved.expendable):
            raise os_error(errno.EROFS)
        if replaced := new_parent.children.get(new_name):
            self._pin(replaced)
            moved.expendable = moved.expendable and replaced.expendable
        os.rename(source, target)
        moved.leave_parent()
        for each in (moved, *moved.older):
            each.parent, each.name = new_parent, new_name
        new_parent.children[new_name] = moved
        moved.restamp()
        return b""

    def _other(self, number: int) -> MirrorNode:
        node = self._nodes.table[number]
        if not isinstance(node, MirrorNode):
            raise os_error(errno.EXDEV)
        return node

    def _place(self, parent: MirrorNode, name: bytes) -> bytes:
        made_up = parent.folder is not None and name in parent.folder.entries
        if made_up or self._nodes.mirrors.hides(parent, name):
            raise os_error(errno.EROFS)
        if parent.folder is not None:
            os.makedirs(parent.path(), 0o755, exist_ok=True)
        return parent.path(name)

    def _make(
        self, parent: MirrorNode, name: bytes, request: bytes, make: Callable[[bytes], None]
    ) -> bytes:
        make(path := self._place(parent, name))
        uid, gid, _ = protocol.CALLER.unpack_from(request)
        if uid and not os.geteuid():
            os.lchown(path, uid, gid)
        return self._made(parent, name)

    def _made(self, parent: MirrorNode, name: bytes) -> bytes:
        found = self._nodes.look_up(parent, name)
        if found is None:
            raise os_error(errno.ENOENT)
        parent.children[name].expendable = True
        return self._nodes.pack_entry(parent, name, *found)

    def _pin(self, node: MirrorNode) -> None:
        for each in (node, *node.older):
            with suppress(OSError):
                if each.lookups and each.fd is None and stat.S_ISREG(each.status().st_mode):
                    each.fd = each.open(os.O_RDWR)
