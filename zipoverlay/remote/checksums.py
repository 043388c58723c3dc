"""What yarn.lock and a zip's own name say that the zip must be."""

import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from zipoverlay import system
from zipoverlay.remote.transport import Failure
from zipoverlay.yarn import lockfile
from zipoverlay.yarn.lockfile import LockEntry

_ALLOW = "run `yarn install`, or pass --allow-unverified"


class WantedZip(NamedTuple):
    path: str
    """Its place in the cache."""
    entry: LockEntry | None
    allow_unverified: bool

    @property
    def name(self) -> bytes:
        return os.fsencode(os.path.basename(self.path))

    @property
    def label(self) -> str:
        entry = self.entry
        return f"{entry.resolution.name}@{entry.version}" if entry else os.fsdecode(self.name)

    @property
    def other_name(self) -> bytes | None:
        """What the zip is called in a global cache if this one is local, and the reverse."""
        if self.entry is None or not (self.entry.checksum and self.entry.cache_key):
            return None
        by_checksum = not lockfile.checksum_in_name(self.name)
        return lockfile.zip_name(self.entry, self.entry.cache_key, by_checksum=by_checksum)

    def require_checkable(self) -> None:
        """Raise if no download could be accepted."""
        if self._checksum:
            if not self._checksum.startswith(lockfile.checksum_in_name(self.name)):
                raise Failure(
                    "yarn.lock has another checksum for it than the manifest was made from; "
                    "run `yarn install`"
                )
        elif not self.allow_unverified:
            lack = "has no checksum for it" if self.entry else "does not list it"
            raise Failure(f"yarn.lock {lack}; {_ALLOW}")

    def require_match(self, digest: str) -> None:
        if digest == self._checksum:
            return
        # The name's ten digits are checked, but are too few to count as verification.
        in_name = lockfile.checksum_in_name(self.name)
        key = self.entry.cache_key if self.entry else None
        if self._checksum and not in_name and key not in (None, lockfile.zip_suffix(self.name)):
            if not self.allow_unverified:
                raise Failure(
                    f"the checksum in yarn.lock is for the cache key {key}, "
                    f"not {lockfile.zip_suffix(self.name)}; {_ALLOW}"
                )
        elif self._checksum or not digest.startswith(in_name):
            raise Failure(
                f"it does not match the checksum in {'yarn.lock' if self._checksum else 'its name'}"
                "; replace the remote's copy, or run `yarn install`"
            )

    @property
    def _checksum(self) -> str:
        return ((self.entry and self.entry.checksum) or "").lower()


def lock_entries(root: Path) -> dict[bytes, LockEntry]:
    """The entries by `zip_prefix`. yarn.lock can change under a mount, and is then read again."""
    path = root / "yarn.lock"
    return _read_entries(path, system.file_version(path))


@lru_cache(maxsize=1)
def _read_entries(path: Path, version: int | None) -> dict[bytes, LockEntry]:
    return lockfile.zip_prefixes(lockfile.read_lockfile(path))
