"""The handlers of the requests that change nothing."""

import errno

from zipoverlay.errors import os_error
from zipoverlay.fuse import protocol
from zipoverlay.fuse.caches import Caches, Listing
from zipoverlay.fuse.protocol import BLOCK_SIZE, BODY, DIRENT, FOREVER, NS, READ_IN, ROW, Op
from zipoverlay.view import NAME_MAX, Node, View

_UNNAMED_ENTRY = bytes(protocol.ENTRY_OUT.size)
_PADDING = [bytes(-length % 8) for length in range(NAME_MAX + 1)]
_ROW_SIZES = [ROW.size + length + len(padding) for length, padding in enumerate(_PADDING)]
_DIRECTORY_TYPE = 4


class Reading:
    def __init__(self, view: View, caches: Caches) -> None:
        self._view = view
        self._node = view.node
        self._caches = caches

    def handlers(self) -> dict[int, protocol.Handler]:
        return {
            Op.LOOKUP: self.lookup,
            Op.FORGET: self.forget,
            Op.BATCH_FORGET: self.batch_forget,
            Op.GETATTR: self.getattr,
            Op.READLINK: self.readlink,
            Op.READ: self.read,
            Op.READDIR: self.readdir,
            Op.READDIRPLUS: self.readdirplus,
            Op.STATFS: self.statfs,
        }

    def lookup(self, number: int, request: bytes) -> bytes:
        name = request[BODY:-1]
        if len(name) > NAME_MAX:
            raise os_error(errno.ENAMETOOLONG)
        folder = self._node(number)
        found = folder.lookup(name)
        if found is None:
            if folder.reports_new(name) and self._caches.note_miss(number, name):
                return protocol.NO_ENTRY
            raise os_error(errno.ENOENT)
        node, shown = found
        node.prepare_open()
        return self._caches.pack_entry(number, name, node, shown)

    def forget(self, number: int, request: bytes) -> None:
        self._forget(number, *protocol.FORGET_IN.unpack_from(request))

    def batch_forget(self, number: int, request: bytes) -> None:
        for pair in protocol.FORGET_ONE.iter_unpack(request[protocol.BATCH_FORGET_IN.size :]):
            self._forget(*pair)

    def getattr(self, number: int, request: bytes) -> bytes:
        node = self._node(number)
        return protocol.pack_attributes(node.attributes(), FOREVER if node.cacheable else 0)

    def readlink(self, number: int, request: bytes) -> bytes:
        return self._node(number).readlink()

    def read(self, number: int, request: bytes) -> bytes:
        offset, size = READ_IN.unpack_from(request)
        return self._node(number).read(offset, size)

    def readdir(self, number: int, request: bytes) -> bytes:
        """Only a kernel without READDIRPLUS asks."""
        offset, room = READ_IN.unpack_from(request)
        folder = self._node(number)
        rows = b""
        for name, resume in self._listing(folder, offset).after(offset):
            if name in (b".", b".."):
                inode, kind = folder.dot_numbers()[name == b".."], _DIRECTORY_TYPE
            elif entry := folder.entry(name):
                inode, kind = entry.attributes.number, entry.attributes.mode >> 12
            else:
                continue
            row = DIRENT.pack(inode, resume, len(name), kind) + name + _PADDING[len(name)]
            if len(rows) + len(row) > room:
                break
            rows += row
        return rows

    def readdirplus(self, number: int, request: bytes) -> bytes:
        offset, room = READ_IN.unpack_from(request)
        folder = self._node(number)
        listing = self._listing(folder, offset)
        if listing.ends_at(offset):
            return b""  # Every listing ends with such a request.

        # Nearly every row has a fast lookup. Packing those right here halves the time of a first
        # `find`. For a node id of 0, the kernel takes only the name, the number and the type.
        fast = None if number in self._caches.restricted else folder.fast_lookup()
        uid, gid = self._view.owner

        rows: list[bytes] = []
        for name, resume in listing.after(offset):
            length = len(name)
            if room < (size := _ROW_SIZES[length]):
                break
            if fast and (found := fast(name)):
                file, inode, mode, count, time = found
                seconds, rest = divmod(time, NS)
                row = ROW.pack(
                    file, FOREVER, FOREVER, inode, count, count + 511 >> 9,
                    seconds, seconds, seconds, rest, rest, rest,
                    mode, 1, uid, gid, 0, BLOCK_SIZE,
                    inode, resume, length, mode >> 12,
                )  # fmt: skip
            else:
                try:
                    row = self._row(folder, name, resume)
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

    def statfs(self, number: int, request: bytes) -> bytes:
        return protocol.pack_statfs(self._view.disk_usage())

    def _forget(self, number: int, lookups: int) -> None:
        if self._node(number).forget(lookups):
            self._caches.forget(number)

    def _listing(self, folder: Node, offset: int) -> Listing:
        listing = self._caches.listings.get(folder.id)
        if listing is None:
            listing = self._caches.listings[folder.id] = Listing(folder.listed_names())
        elif offset == 0:
            listing.update(folder.listed_names())
        return listing

    def _row(self, folder: Node, name: bytes, resume: int) -> bytes:
        """Empty if the entry has gone since the listing was made."""
        if name in (b".", b".."):
            inode = folder.dot_numbers()[name == b".."]
            return _UNNAMED_ENTRY + DIRENT.pack(inode, resume, len(name), _DIRECTORY_TYPE)
        found = folder.lookup(name)
        if found is None:
            return b""
        node, shown = found
        return self._caches.pack_entry(folder.id, name, node, shown) + DIRENT.pack(
            shown.number, resume, len(name), shown.mode >> 12
        )
