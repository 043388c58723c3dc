"""The one gateway to the overlay's files: a tree path becomes an open folder and a name.

Every step of that walk refuses symlinks, so nothing in an overlay can lead outside it.
"""

import errno
import os
from collections.abc import Collection

from zipoverlay import system
from zipoverlay.overlay import spelling
from zipoverlay.system import Lock, OpenFolder

RESERVED = b".zipoverlay"

_CACHED_FOLDERS = 64


class Store:
    def __init__(self, root: str) -> None:
        self.root = root
        #: Who owns the files that this process makes, and is shown as the owner of a zip's.
        self.uid, self.gid = system.current_user()
        #: The layers' locks that are held through this store.
        self.locks: dict[bytes, Lock] = {}
        #: How many seconds to wait for another process's lock. After that a read goes ahead
        #: without it, and a change raises `Pending`.
        self.lock_timeout = 0.5
        #: The layers whose lock was not to be had in that time, when last tried.
        self.stalled: set[bytes] = set()
        #: The last lock that `pause` gave up, with its layer.
        self._paused: dict[bytes, Lock] = {}
        self._cached: dict[bytes, OpenFolder] = {}
        #: Those that were cached before the last `revalidate`.
        self._unverified: dict[bytes, OpenFolder] = {}
        self._real_root = b""
        self._listings: dict[bytes, Collection[bytes]] = {}

    def folder(self, layer: bytes) -> str:
        """Where a layer's folder is, whether or not it exists."""
        return f"{self.root}{os.sep}{os.fsdecode(layer)}"

    def names(self) -> set[bytes]:
        """The entries of the overlay's own folder; none if it cannot be read."""
        return set(map(os.fsencode, system.names_in(self.root)))

    def pause(self, layer: bytes) -> None:
        """Unlock a layer. Changes come in bursts, so the lock stays open for `resume`."""
        if held := self.locks.pop(layer, None):
            held.pause()
            if self._paused:
                self._paused.popitem()[1].leave()
            self._paused[layer] = held

    def resume(self, layer: bytes, folder: str) -> bool:
        """Lock a layer again, if it was the last to be paused and that needs no wait."""
        if (held := self._paused.pop(layer, None)) and held.resume(folder):
            self.locks[layer] = held
        return layer in self.locks

    def directory(self, path: bytes) -> OpenFolder:
        """The folder at `path`, as it was when first asked for since `forget` or `revalidate`."""
        folder = self._cached.get(path)
        if folder is None:
            folder = self._unverified.pop(path, None)
            if folder is None or not folder.is_at(self._real_root + path):
                folder = self._walk(path)
            if len(self._cached) >= _CACHED_FOLDERS:
                del self._cached[next(iter(self._cached))]
            self._cached[path] = folder
        return folder

    def forget(self) -> None:
        """Close the cached folders and the paused lock, because they may have moved."""
        if self._paused:
            self._paused.popitem()[1].leave()
        self._cached, self._unverified, self._real_root = {}, {}, b""
        self._listings.clear()

    def revalidate(self) -> None:
        """Like `forget`, but a folder that proves to be in its place is not walked to again."""
        self._cached, self._unverified = {}, self._cached
        if self._unverified and not self._real_root:
            self._real_root = os.fsencode(os.path.realpath(self.root)) + b"/"
        self._listings.clear()

    def probe(self, directory: bytes, name: bytes) -> os.stat_result | None:
        """The `lstat` of an entry; None if there is none."""
        try:
            return self.directory(directory).lstat(name)
        except OSError as error:
            if is_absent(error) or error.errno in system.BAD_NAME:
                return None
            raise

    def probe_exactly(self, directory: bytes, name: bytes) -> os.stat_result | None:
        """Like `probe`, and None too if the disk answers with an entry of another spelling."""
        found = self.probe(directory, name)
        if found is None or name in self._listings.get(directory, ()):
            return found
        # Only a listing tells the spelling, which is too slow for the disks that fold nothing.
        if not any(self.probe(directory, other) for other in spelling.other_spellings(name)):
            return found
        names = self._listings[directory] = self.directory(directory).scan()
        return found if name in names else None

    def is_alias(self, directory: bytes, alias: bytes, name: bytes) -> bool:
        """Whether the disk takes `alias` for another spelling of the entry `name`."""
        return (
            spelling.twin_of(alias, [name]) is not None
            and self.probe(directory, alias) is not None
            and alias not in self.directory(directory).scan()
        )

    def require_vacant(self, directory: bytes, name: bytes) -> None:
        """Raise unless a rename to this name would replace nothing."""
        if self.probe(directory, name) is None:
            return
        names = self.directory(directory).scan()
        if name in names or self.probe(directory, name) is None:
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), name)
        raise spelling.clash(directory + b"/" + name, spelling.twin_of(name, names))

    def scan(self, path: bytes) -> dict[bytes, int]:
        """The file type of each entry of the folder at `path`, the metadata left out."""
        found = self.directory(path).scan()
        if b"/" not in path:
            found.pop(RESERVED, None)
        return found

    def _walk(self, path: bytes) -> OpenFolder:
        parent, _, name = path.rpartition(b"/")
        if parent in self._cached or parent in self._unverified:  # Or a deep tree costs its square.
            return OpenFolder(name, self.directory(parent))
        layer, *names = path.split(b"/")
        folder = OpenFolder(self.folder(layer))
        for name in names:
            folder = OpenFolder(name, folder)
        return folder


def is_absent(error: OSError) -> bool:
    """Whether a walk failed because a step is missing, or is not a real directory."""
    return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def restore_times(folder: OpenFolder, before: os.stat_result) -> None:
    """Undo what a step that must not show did to a folder's times."""
    folder.set_times(b".", (before.st_atime_ns, before.st_mtime_ns))
