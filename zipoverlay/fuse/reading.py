"""The view's handlers that change nothing."""

import errno
import os
from collections.abc import Mapping
from contextlib import suppress

from zipoverlay.archive import Entry
from zipoverlay.errors import os_error
from zipoverlay.fuse import protocol
from zipoverlay.fuse.listing import Listing
from zipoverlay.fuse.mirror import MirrorNode
from zipoverlay.fuse.nodes import Nodes
from zipoverlay.fuse.places import DirectoryNode, LeafNode
from zipoverlay.fuse.protocol import (
    BLOCK_SIZE,
    BODY,
    DIRENT,
    ENTRY_OUT,
    FOREVER,
    NS,
    READ_IN,
    ROW,
    Op,
)
from zipoverlay.fuse.session import Handler
from zipoverlay.layouts.entries import Folder, Link, Text
from zipoverlay.vfs import content
from zipoverlay.vfs.catalog import is_archive_name
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.names import NAME_MAX
from zipoverlay.vfs.tree import Tree

_UNNAMED_ENTRY = bytes(ENTRY_OUT.size)
_PADDING = [bytes(-length % 8) for length in range(NAME_MAX + 1)]
_ROW_SIZES = [ROW.size + length + len(padding) for length, padding in enumerate(_PADDING)]
_DIRECTORY_TYPE = 4


class Reading:
    def __init__(self, tree: Tree, nodes: Nodes) -> None:
        self._tree = tree
        self._nodes = nodes

    def handlers(self) -> dict[Op, Handler]:
        return {
            Op.LOOKUP: self.lookup,
            Op.FORGET: self.forget,
            Op.BATCH_FORGET: self.batch_forget,
            Op.GETATTR: self.getattr,
            Op.READLINK: self.readlink,
            Op.READ: self.read,
            Op.READDIRPLUS: self.readdirplus,
            Op.STATFS: self.statfs,
        }

    def lookup(self, node: int, request: bytes) -> bytes:
        name = request[BODY:-1]
        if len(name) > NAME_MAX:
            raise os_error(errno.ENAMETOOLONG)
        parent = self._nodes.directory_node(node)
        found = self._nodes.look_up(parent, name)
        if found is None and node == protocol.ROOT and is_archive_name(name):
            # A zip that was just added is there at once, without waiting for the watcher.
            self._nodes.refresh()
            found = self._nodes.look_up(parent, name)
            if found is None:
                raise os_error(errno.ENOENT)
        if found is None:
            if isinstance(parent, MirrorNode) or not parent.note_miss(name):
                raise os_error(errno.ENOENT)
            return protocol.NO_ENTRY
        if isinstance(parent, MirrorNode) and name in parent.children:
            self._nodes.mirrors.prepare_open(parent.children[name])
        return self._nodes.pack_entry(parent, name, *found)

    def forget(self, node: int, request: bytes) -> None:
        self._nodes.forget(node, *protocol.FORGET_IN.unpack_from(request))

    def batch_forget(self, node: int, request: bytes) -> None:
        pairs = request[protocol.BATCH_FORGET_IN.size :]
        for each, lookups in protocol.FORGET_ONE.iter_unpack(pairs):
            self._nodes.forget(each, lookups)

    def getattr(self, node: int, request: bytes) -> bytes:
        found = self._nodes.table[node]
        if isinstance(found, Inode):
            return protocol.pack_attributes(self._tree.inodes.describe(found))
        timeout = 0 if isinstance(found, MirrorNode) else FOREVER
        return protocol.pack_attributes(self._nodes.attributes(found), timeout)

    def readlink(self, node: int, request: bytes) -> bytes:
        link = self._nodes.table[node]
        if isinstance(link, LeafNode) and isinstance(link.item, Link):
            return link.item.target
        if isinstance(link, MirrorNode):
            return link.target()
        if isinstance(link, Inode) and link.directory is not None:
            return content.read_link(self._tree, link.directory, link.name)
        raise os_error(errno.ESTALE)

    def read(self, node: int, request: bytes) -> bytes:
        _, offset, size = READ_IN.unpack_from(request)
        file = self._nodes.table[node]
        if isinstance(file, Inode):
            return content.read(self._tree, file, offset, size)
        if isinstance(file, MirrorNode):
            with file.opened(os.O_RDONLY) as fd:
                return os.pread(fd, size, offset)
        assert isinstance(file, LeafNode) and isinstance(file.item, Text)
        return file.item.content[offset : offset + size]

    def readdirplus(self, node: int, request: bytes) -> bytes:
        _, offset, room = READ_IN.unpack_from(request)
        parent = self._nodes.directory_node(node)
        if parent.listing is not None and parent.listing.ends_at(offset):
            return b""  # Every listing ends with such a request.
        directory = self._nodes.backing(parent)
        if parent.listing is None:
            parent.listing = Listing(self._names(parent))
        elif offset == 0:
            parent.listing.update(self._names(parent))

        # Nearly every row is a zip's file in a directory that nobody has changed. Packing those
        # right here, past the general lookup, halves the time of a first `find`.
        untouched: Mapping[bytes, Entry] = {}
        plain = parent.folder is None and parent.cached is None
        if directory is not None and plain and directory.is_untouched():
            untouched, folders = directory.lower, directory.children
            describe = directory.layer.zip.describe
        tree, table, hold = self._tree, self._nodes.table, self._tree.inodes.hold_zipped

        rows: list[bytes] = []
        for name, resume in parent.listing.after(offset):
            length = len(name)
            if room < (size := _ROW_SIZES[length]):
                break
            entry = untouched.get(name)
            if directory and entry is not None and name not in folders:
                mode, count, time = describe(entry)
                inode = hold(directory, name, mode)
                table[id(inode)] = inode
                seconds, rest = divmod(time, NS)
                row = ROW.pack(
                    id(inode), FOREVER, FOREVER, inode.number, count, count + 511 >> 9,
                    seconds, seconds, seconds, rest, rest, rest,
                    mode, 1, tree.uid, tree.gid, 0, BLOCK_SIZE,
                    inode.number, resume, length, mode >> 12,
                )  # fmt: skip
            else:
                try:
                    row = self._row(parent, name, resume)
                except OSError:
                    # The rows so far count as lookups, so they must reach the kernel. The next
                    # request starts at this entry, and meets the error with nothing to lose.
                    if rows:
                        break
                    raise
                if not row:
                    continue
            room -= size
            rows += row, name, _PADDING[length]
        return b"".join(rows)

    def statfs(self, node: int, request: bytes) -> bytes:
        """The disk that takes the changes."""
        folder = self._tree.store.root
        while True:
            with suppress(FileNotFoundError, NotADirectoryError):
                return pack_statfs(os.statvfs(folder))
            folder = os.path.dirname(folder)

    def _row(self, parent: DirectoryNode, name: bytes, resume: int) -> bytes:
        """Empty if the entry has gone since the listing was made."""
        if name in (b".", b".."):
            own = parent if name == b"." else parent.parent or parent
            return _UNNAMED_ENTRY + DIRENT.pack(own.number, resume, len(name), _DIRECTORY_TYPE)
        found = self._nodes.look_up(parent, name)
        if found is None:
            return b""
        shown = found[1]
        return self._nodes.pack_entry(parent, name, *found) + DIRENT.pack(
            shown.number, resume, len(name), shown.mode >> 12
        )

    def _names(self, node: DirectoryNode) -> list[bytes]:
        directory, folder = self._nodes.backing(node), node.folder
        names = directory.names() if directory else []
        if isinstance(node, MirrorNode):
            names = self._nodes.mirrors.names(node)
        if folder is None:
            return names
        listed = {*names, *folder.entries} - folder.unlisted
        if not folder.lists_dot_folders:
            made_up = [name for name, item in folder.entries.items() if isinstance(item, Folder)]
            folders = [*made_up, *(directory.children if directory else ())]
            listed -= {name for name in folders if name.startswith(b".") and name != b".bin"}
        return sorted(listed)


def pack_statfs(disk: os.statvfs_result) -> bytes:
    counts = disk.f_blocks, disk.f_bfree, disk.f_bavail, disk.f_files, disk.f_ffree
    return protocol.STATFS_OUT.pack(*counts, disk.f_bsize, NAME_MAX, disk.f_frsize)
