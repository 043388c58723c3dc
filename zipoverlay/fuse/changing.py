"""The view's handlers that change something.

CREATE is left out on purpose. The kernel then falls back on MKNOD, which has no RELEASE after it.
"""

import errno
import os
import stat
from collections.abc import Callable
from functools import partial

from zipoverlay.errors import os_error
from zipoverlay.fuse import protocol
from zipoverlay.fuse.aliases import Aliases
from zipoverlay.fuse.mirror import MirrorNode
from zipoverlay.fuse.nodes import Nodes
from zipoverlay.fuse.notifier import Notifier
from zipoverlay.fuse.places import DirectoryNode
from zipoverlay.fuse.protocol import BODY, WRITE_IN, Op
from zipoverlay.fuse.session import Handler
from zipoverlay.overlay.index import Directory
from zipoverlay.vfs import content, names
from zipoverlay.vfs.attributes import Attributes
from zipoverlay.vfs.control import Pending
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.tree import Tree


class Changing:
    def __init__(self, tree: Tree, nodes: Nodes, notifier: Notifier) -> None:
        self._tree = tree
        self._nodes = nodes
        self._notifier = notifier
        self._aliases = Aliases(nodes, notifier)

    def handlers(self) -> dict[Op, Handler]:
        handlers: dict[Op, Handler] = {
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
        return {op: partial(self._with_other_mounts, each) for op, each in handlers.items()}

    def setattr(self, node: int, request: bytes) -> bytes:
        wanted, target = protocol.SetAttributes(request, content.NOW), self._target(node)
        if wanted.size is not None:
            content.truncate(self._tree, self._file(node), wanted.size)
            if wanted.times == (None, content.NOW):  # As the truncation has left it.
                wanted.times = None
        if (wanted.mode, wanted.owner, wanted.times) != (None, None, None):
            content.set_attributes(
                self._tree, target, mode=wanted.mode, owner=wanted.owner, times=wanted.times
            )
        if isinstance(target, Directory):
            self._aliases.attributes_changed(target, node)
        return protocol.pack_attributes(self._nodes.attributes(self._nodes.table[node]))

    def write(self, node: int, request: bytes) -> bytes:
        _, offset, _, origin, flags = WRITE_IN.unpack_from(request)
        data, inode = memoryview(request)[WRITE_IN.size :], self._file(node)
        if flags & os.O_APPEND and not origin & protocol.WRITE_FROM_CACHE:
            count, end = content.append(self._tree, inode, data)
            if end != offset + count:  # Another process has moved the end.
                self._notifier.content(node)
        else:
            count = content.write(self._tree, inode, data, offset)
        return protocol.WRITE_OUT.pack(count)

    def fallocate(self, node: int, request: bytes) -> bytes:
        offset, length, mode = protocol.FALLOCATE_IN.unpack_from(request)
        if mode:
            raise os_error(errno.EOPNOTSUPP)
        content.allocate(self._tree, self._file(node), offset, length)
        return b""

    def fsync(self, node: int, request: bytes) -> bytes:
        found = self._nodes.table[node]
        target = found.directory if isinstance(found, DirectoryNode) else found
        if isinstance(target, Inode | Directory):
            content.sync(self._tree, target)
        return b""

    def mknod(self, node: int, request: bytes) -> bytes:
        mode, device = protocol.MKNOD_IN.unpack_from(request)
        name = request[protocol.MKNOD_IN.size : -1]
        parent, directory = self._place(node, name)
        if not stat.S_ISREG(mode):
            names.mknod(self._tree, directory, name, mode, device, self._owner(request))
            return self._made(parent, name)
        if directory.has(name):
            # Another process got there first. This makes the kernel look again, where EEXIST
            # would fail an `open` that never asked for O_EXCL.
            raise os_error(errno.ESTALE)
        inode, shown = names.create(self._tree, directory, name, mode, self._owner(request))
        self._nodes.table[id(inode)] = inode
        return self._entry_made(parent, name, id(inode), shown)

    def mkdir(self, node: int, request: bytes) -> bytes:
        (mode,), name = protocol.MKDIR_IN.unpack_from(request), request[protocol.MKDIR_IN.size : -1]
        parent, directory = self._place(node, name)
        names.mkdir(self._tree, directory, name, mode, self._owner(request))
        return self._made(parent, name)

    def symlink(self, node: int, request: bytes) -> bytes:
        name, target = request[BODY:-1].split(b"\0")
        parent, directory = self._place(node, name)
        names.symlink(self._tree, directory, name, target, self._owner(request))
        return self._made(parent, name)

    def link(self, node: int, request: bytes) -> bytes:
        (file,), name = protocol.LINK_IN.unpack_from(request), request[protocol.LINK_IN.size : -1]
        parent, directory = self._place(node, name)
        names.link(self._tree, self._file(file), directory, name)
        return self._made(parent, name)

    def unlink(self, node: int, request: bytes) -> bytes:
        name = request[BODY:-1]
        parent, directory = self._place(node, name)
        names.unlink(self._tree, directory, name)
        return self._aliases.entries_changed([(parent, name)], bytes)

    def rmdir(self, node: int, request: bytes) -> bytes:
        name = request[BODY:-1]
        parent, directory = self._place(node, name)
        names.rmdir(self._tree, directory, name)
        return self._aliases.entries_changed([(parent, name)], bytes)

    def rename(self, node: int, request: bytes) -> bytes:
        new_node, name, new_name, replace = protocol.unpack_rename(request)
        parent, source = self._place(node, name)
        new_parent, target = self._place(new_node, new_name)
        moved = source.children.get(name)
        names.rename(self._tree, source, name, target, new_name, replace=replace)
        if moved is not None and (alias := self._nodes.alias(parent, moved)):
            # Through another alias the kernel may know the directory there already.
            if new_parent is not parent and (displaced := self._nodes.alias(new_parent, moved)):
                displaced.retired = True
            alias.parent = new_parent
            self._notifier.content(alias.id)  # Its cached listing has the old `..`.
        if new_parent.cached is not None and parent.may_cache(name):
            new_parent.cached.add(new_name)  # The kernel's entry moves with its timeout.
        return self._aliases.entries_changed([(parent, name), (new_parent, new_name)], bytes)

    def _with_other_mounts(self, handler: Handler, node: int, request: bytes) -> bytes | None:
        """Hold a reply back until any other mount of the overlay shows the change."""
        body, servers = handler(node, request), self._tree.servers
        if servers.any():
            raise Pending(partial(_after, servers.wait, body), final=True)
        return body

    def _file(self, node: int) -> Inode:
        inode = self._nodes.table[node]
        if not isinstance(inode, Inode):
            raise os_error(errno.EXDEV if isinstance(inode, MirrorNode) else errno.EROFS)
        return inode

    def _target(self, node: int) -> Inode | Directory:
        found = self._nodes.table[node]
        return self._place(node, b"")[1] if isinstance(found, DirectoryNode) else self._file(node)

    def _place(self, node: int, name: bytes) -> tuple[DirectoryNode, Directory]:
        parent = self._nodes.directory_node(node)
        if isinstance(parent, MirrorNode):
            raise os_error(errno.EXDEV)
        folder = parent.folder
        if folder is not None and (folder.backing is None or name in folder.entries):
            raise os_error(errno.EROFS)
        while (directory := self._nodes.backing(parent)) is None:
            assert folder is not None and folder.backing is not None
            self._make_backing(folder.backing)
        return parent, directory

    def _make_backing(self, path: bytes) -> None:
        """Make the next missing step of the directory that a made-up folder writes to."""
        layer, *steps = path.split(b"/")
        directory = self._tree.root(layer)
        for step in steps:
            if step not in directory.children:
                names.mkdir(self._tree, directory, step, 0o755)
                self._nodes.entry_changed(directory, step)
                return
            directory = directory.children[step]

    def _owner(self, request: bytes) -> names.Owner:
        """Only root can give a file away. Any other server owns what its guests make."""
        uid, gid, _ = protocol.CALLER.unpack_from(request)
        return (uid, gid) if self._tree.uid == 0 and (uid, gid) != (0, self._tree.gid) else None

    def _made(self, parent: DirectoryNode, name: bytes) -> bytes:
        found = self._nodes.look_up(parent, name)
        assert found is not None
        return self._entry_made(parent, name, *found)

    def _entry_made(
        self, parent: DirectoryNode, name: bytes, number: int, shown: Attributes
    ) -> bytes:
        reply = partial(self._nodes.pack_entry, parent, name, number, shown)
        return self._aliases.entries_changed([(parent, name)], reply)


def _after(wait: Callable[[], None], body: bytes | None) -> bytes | None:
    wait()
    return body
