"""Pruning the cache that all of a user's projects share: unpacked packages, and saved installs."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zipoverlay import system

_UNUSED_DAYS = 30


class PrunedCache(NamedTuple):
    path: str
    entries: int
    size: int


def prune(*, dry_run: bool) -> PrunedCache:
    """Each use renews an entry's mtime. Deleting one is safe, even during an install."""
    cache, oldest = Path(system.cache_folder()), time.time() - _UNUSED_DAYS * 24 * 3600
    sizes = []
    for entry in (*cache.glob("packages/*"), *cache.glob("installs/*")):
        with suppress(OSError):
            if entry.lstat().st_mtime < oldest:
                is_folder = entry.is_dir() and not system.is_link(entry)
                size = sum(x.lstat().st_size for x in (entry.iterdir() if is_folder else [entry]))
                if not dry_run:
                    (system.remove_tree if is_folder else os.unlink)(str(entry))
                sizes.append(size)
    return PrunedCache(str(cache), len(sizes), sum(sizes))
