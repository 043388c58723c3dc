"""How the processes of one user and container learn at once, with no system call, of a change.

They map one small file in the runtime folder. It only saves time: a process that cannot hear it
hears of changes from its watcher a moment later, and reads the journal before it changes anything.
"""

import mmap
import os
from contextlib import suppress

from zipoverlay import system

#: Rung after each change, and when a server comes or goes.
CHANGES, SERVERS = 0, 1
_SIZE = 16
_LOCK_SECONDS = 0.5
_TRIES = 10


class Doorbell:
    def __init__(self, overlay: str) -> None:
        #: Where servers register too; None if it could not be made.
        self.folder: str | None = None
        self._in_use: system.Lock | None = None
        self._token = _first_token()
        self._mapping = self._shared_mapping(overlay) or mmap.mmap(-1, _SIZE)
        #: A value for each of the two bells, which is a new one after every ring.
        self.tokens = memoryview(self._mapping).cast("Q")

    def next_token(self) -> int:
        """A number that no other ring has had, so that ringing needs no lock."""
        self._token += 1
        return self._token

    def after_fork(self) -> None:
        """Take a lock and tokens of our own: the inherited ones are the parent's too."""
        self._token = _first_token()
        if self.folder is not None:
            with suppress(OSError):
                self._join(self.folder)

    def close(self) -> None:
        self.tokens.release()
        self._mapping.close()
        if self._in_use is not None and self.folder is not None:
            with self._in_use, suppress(OSError):
                if self._in_use.is_last() and self._in_use.is_at(self.folder):
                    for name in os.listdir(self.folder):
                        os.unlink(f"{self.folder}/{name}")
                    os.rmdir(self.folder)

    def _shared_mapping(self, overlay: str) -> mmap.mmap | None:
        """None if the runtime folder's disk is full or read-only."""
        # The folder's last user, or a tmp cleaner, may remove it at any step.
        for _ in range(_TRIES):
            with suppress(OSError):
                self.folder = system.runtime_path(f"overlay {overlay}")
                self._join(self.folder)
                # Appending gives the page real storage, and overwrites nobody's ring.
                with open(f"{self.folder}/doorbell", "a+b", buffering=0) as file:
                    if os.fstat(file.fileno()).st_size < _SIZE:
                        system.write_all(file.fileno(), bytes(_SIZE))
                    return mmap.mmap(file.fileno(), _SIZE)
        return None

    def _join(self, folder: str) -> None:
        if self._in_use is not None:
            self._in_use.leave()
            self._in_use = None
        system.runtime_folder()
        with suppress(FileExistsError):
            os.mkdir(folder, 0o700)
        self._in_use = system.lock(folder, shared=True, timeout=_LOCK_SECONDS)


def _first_token() -> int:
    return int.from_bytes(os.urandom(8)) >> 2
