"""The user's store of unpacked files, whose blocks the checkouts share on a disk that can clone.

A file is `packages/ZIP/DIGEST` in the user's cache folder. None is trusted: each is compared with
its zip before it is cloned, and made again if it differs. So the store needs no lock and no sync,
and any of it may be deleted at any time.
"""

import os
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from zipoverlay import system
from zipoverlay.copy.disk import digest_of


def find_store(probe: bytes) -> str | None:
    """The store's folder, if a file can be cloned from there to the free path `probe`."""
    cache = system.cache_folder()
    original = system.encode_path(os.path.join(cache, f"probe-{os.urandom(8).hex()}"))
    try:
        os.makedirs(cache, 0o700, exist_ok=True)
        system.create_file(original, (), 0o600, time.time_ns())
        system.clone_file(probe, original, 0o600, 0)
    except OSError:
        return None
    finally:
        for path in (original, probe):
            with suppress(OSError):
                system.remove_file(path)
    return os.path.join(cache, "packages")


class Originals:
    """One zip's files in the store. The folder's mtime tells `gc` when they were last used."""

    def __init__(self, folder: str) -> None:
        self._prefix = system.encode_path(folder) + b"/"
        #: By digest, the signature that each file had when it was found to be right.
        self._verified: dict[int, int] = {}
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            os.utime(folder)

    def add(self, read: Callable[[], Iterable[bytes]]) -> int:
        """Put the content that `read` gives in the store, if possible. Returns its digest."""
        digest = digest_of(read())
        if digest not in self._verified and not self._verify(digest):
            path = self._path(digest)
            with suppress(OSError):
                system.remove_file(path)
            with suppress(OSError):
                system.create_file(path, read(), 0o600, 0)
                system.start_write_back(path)  # Otherwise each clone would wait for its flush.
            self._verify(digest)
        return digest

    def clone(self, digest: int | None, path: bytes, mode: int, mtime_ns: int | None) -> bool:
        """False, with nothing left at `path`, unless that now has the right content."""
        if digest not in self._verified:
            return False
        try:
            system.clone_file(path, original := self._path(digest), mode, mtime_ns)
            if system.signature(system.status(original)) == self._verified[digest]:
                return True
        except FileExistsError:
            raise
        except OSError:
            pass
        with suppress(FileNotFoundError):
            system.remove_file(path)
        return False

    def _verify(self, digest: int) -> bool:
        with suppress(OSError):
            found = system.status(path := self._path(digest))
            if stat.S_ISREG(found.st_mode) and digest_of(system.read_chunks(path)) == digest:
                self._verified[digest] = system.signature(found)
        return digest in self._verified

    def _path(self, digest: int) -> bytes:
        return b"%b%016x" % (self._prefix, digest)
