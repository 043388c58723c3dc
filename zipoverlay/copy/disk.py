"""Reading and deleting the copy's files, also those whose modes keep their own owner out."""

import itertools
import os
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

from xxhash import xxh3_64

from zipoverlay import system
from zipoverlay.copy.places import join
from zipoverlay.copy.record import Row

# ReFS has larger inode numbers.
_64_BITS = (1 << 64) - 1

#: What a call on a path raises when a program has just removed it or a folder above it.
GONE = (FileNotFoundError, NotADirectoryError)


class Digest:
    """Hashes the chunks that pass through it."""

    def __init__(self) -> None:
        self._sum = xxh3_64()

    def of(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        self._sum.reset()
        for chunk in chunks:
            self._sum.update(chunk)
            yield chunk

    @property
    def value(self) -> int:
        return self._sum.intdigest()


def digest_of(chunks: Iterable[bytes]) -> int:
    total = xxh3_64()
    for chunk in chunks:
        total.update(chunk)
    return total.intdigest()


EMPTY = digest_of(())


def inode_of(found: os.stat_result) -> int:
    return found.st_ino & _64_BITS


def mode_for(mode: int, read_only: bool) -> int:
    """Folders stay writable in a read-only copy, or its owner could not delete the project."""
    return system.kept_mode(mode & ~0o222 if read_only and stat.S_ISREG(mode) else mode)


class Disk:
    """The files of one copy, by their paths in it, for one pass.

    A mode that is widened stays so until `restore_modes`. It is logged first, so that the pass
    after a crash restores it instead of taking it for a change.
    """

    def __init__(self, copy: str, mode_log: str, tripwire: bytes) -> None:
        self.tripwire = tripwire
        self.prefix = system.encode_path(copy) + b"/"
        self._mode_log = mode_log
        self._true_modes: dict[bytes, int] = {}
        #: The logged paths by inode, since a file's other names show its widened mode too.
        self._names: dict[int, bytes] = {}
        with suppress(FileNotFoundError), open(mode_log, "rb") as log:
            for line in log.read().split(b"\0")[:-1]:
                mode, _, path = line.partition(b" ")
                with suppress(ValueError):
                    self._true_modes[path] = int(mode, 8)
        self.restore_modes()

    def status(self, path: bytes) -> os.stat_result:
        return system.status(self.prefix + path)

    def has(self, path: bytes) -> bool:
        try:
            self.status(path)
        except OSError:
            return False
        return True

    def has_inode(self, path: bytes, inode: int) -> bool:
        try:
            return inode_of(self.status(path)) == inode
        except GONE:
            return False

    def has_own_name(self, path: bytes) -> bool:
        """False for what is there only in another spelling, on a disk that ignores case."""
        folder, _, name = path.rpartition(b"/")
        return name in self.names(folder)

    def is_folder(self, path: bytes) -> bool:
        """False for a link to a folder."""
        try:
            return stat.S_ISDIR(self.status(path).st_mode)
        except GONE:
            return False

    def names(self, folder: bytes) -> list[bytes]:
        self.allow(folder, os.R_OK | os.X_OK)
        return system.list_folder(self.prefix + folder)

    def chunks(self, path: bytes, mode: int) -> Iterator[bytes]:
        """A file's bytes, or a link's target."""
        if stat.S_ISLNK(mode):
            yield system.link_target(self.prefix + path)
            return
        if not mode & stat.S_IRUSR:
            self.allow(path, os.R_OK)
        yield from system.read_chunks(self.prefix + path)

    def open(self, path: bytes, row: Row) -> tuple[os.stat_result, Iterator[bytes]]:
        """The status and the `chunks` of the row's own file, whatever takes its name later."""
        chunks = self.chunks(path, row.mode)
        first, found = next(chunks, b""), self.status(path)
        if inode_of(found) != row.inode:
            raise FileNotFoundError
        return found, itertools.chain([first], chunks)

    def examine(self, path: bytes, found: os.stat_result) -> Row:
        """Reads the file. If it changes meanwhile, the row's signature will not match it."""
        mode = self.mode(path, found)
        racy = bool(system.until_settled(found.st_ctime_ns))
        digest = 0 if stat.S_ISDIR(mode) else digest_of(self.chunks(path, mode))
        return self.row(path, found, digest, racy)

    def row(
        self,
        path: bytes,
        found: os.stat_result,
        digest: int,
        racy: bool,
        wanted_mode: int = 0,
        version: int = 0,
    ) -> Row:
        mode, inode = self.mode(path, found), inode_of(found)
        times = found.st_ctime_ns, int(found.st_mtime)
        return Row(mode, inode, digest, system.signature(found), *times, racy, wanted_mode, version)

    def still_holds(self, path: bytes, row: Row) -> bool:
        """Whether the content is the row's. Ask just before replacing or deleting a file."""
        try:
            found = self.status(path)
            same_kind = stat.S_IFMT(found.st_mode) == stat.S_IFMT(row.mode)
            return same_kind and self.examine(path, found).digest == row.digest
        except GONE:
            return False

    def has_content(self, path: bytes, digest: int) -> bool:
        """Whether `path` is a regular file with these bytes."""
        try:
            mode = self.status(path).st_mode
            return stat.S_ISREG(mode) and digest_of(self.chunks(path, mode)) == digest
        except GONE:
            return False

    def mode(self, path: bytes, found: os.stat_result) -> int:
        if self._true_modes:
            logged = self._true_modes.get(path) or self._true_modes.get(
                self._names.get(found.st_ino, path)
            )
            if logged and stat.S_IFMT(logged) == stat.S_IFMT(found.st_mode):
                return logged
        return system.portable_mode(found)

    def set_mode(self, path: bytes, mode: int) -> None:
        """A folder stays open to this pass. A disk that has no modes may refuse."""
        if path in self._true_modes or (stat.S_ISDIR(mode) and mode & 0o700 != 0o700):
            self._log(path, mode)
            mode |= 0o700 if stat.S_ISDIR(mode) else stat.S_IRUSR
        if stat.S_ISDIR(mode):
            mode |= self.status(path).st_mode & stat.S_ISGID
        with suppress(PermissionError):
            system.set_mode(self.prefix + path, stat.S_IMODE(mode))

    def finish(self, path: bytes, mode: int, mtime_ns: int) -> os.stat_result:
        """Give something new its `mode`, whatever the umask. A file has had its time all along."""
        if not stat.S_ISREG(mode):
            with suppress(PermissionError):
                system.set_times(self.prefix + path, (mtime_ns, mtime_ns))
        found = system.status(self.prefix + path)
        if found.st_mode == mode or self.mode(path, found) == mode:
            return found
        self.set_mode(path, mode)
        return self.status(path)

    def allow(self, path: bytes, access: int = os.R_OK | os.W_OK | os.X_OK) -> None:
        """Give the owner `access`, a sum of `os.R_OK` and its like."""
        if not system.may_access(self.prefix + path, access):
            found = self.status(path)
            self._log(path, self.mode(path, found))
            system.set_mode(self.prefix + path, stat.S_IMODE(found.st_mode) | access << 6)

    def restore_modes(self) -> None:
        if self._true_modes or self._names:
            for path in sorted(self._true_modes, reverse=True):
                mode = self._true_modes.pop(path)
                with suppress(*GONE, PermissionError):
                    found = self.status(path).st_mode
                    if stat.S_IFMT(found) == stat.S_IFMT(mode):
                        system.set_mode(
                            self.prefix + path, stat.S_IMODE(mode) | found & stat.S_ISGID
                        )
            self._names.clear()
            with suppress(FileNotFoundError):
                os.unlink(self._mode_log)

    def remove(self, path: bytes) -> None:
        """A file, a link or an empty folder."""
        (system.remove_folder if self.is_folder(path) else system.remove_file)(self.prefix + path)
        self.forget(path)

    def forget(self, path: bytes) -> None:
        """What was at `path` has gone, and its mode with it."""
        if self._true_modes.pop(path, None):
            self._log_line(path, 0)

    def empty(self, top: bytes, skip: Container[bytes] = ()) -> None:
        """Delete everything in a folder but the names in `skip`. Follows no link."""
        folders = [top]
        for folder in folders:
            self.allow(folder)
            for name in system.list_folder(self.prefix + folder):
                if folder == top and name in skip:
                    continue
                if self.is_folder(path := join(folder, name)):
                    folders.append(path)
                else:
                    system.remove_file(self.prefix + path)
                    self.forget(path)
        for folder in reversed(folders[1:]):
            self.remove(folder)

    def _log(self, path: bytes, mode: int) -> None:
        self._log_line(path, mode)
        self._true_modes[path], self._names[self.status(path).st_ino] = mode, path

    def _log_line(self, path: bytes, mode: int) -> None:
        with open(self._mode_log, "ab") as log:
            log.write(b"%o %b\0" % (mode, path))
