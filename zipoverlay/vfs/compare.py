"""Whether an overlay file differs from the zip's entry under it."""

from __future__ import annotations

import os
import stat
from functools import partial

from zipoverlay.archive import Entry
from zipoverlay.overlay.index import Directory
from zipoverlay.vfs import content
from zipoverlay.vfs.tree import Tree


def same_content(
    tree: Tree, directory: Directory, name: bytes, found: os.stat_result, entry: Entry
) -> bool:
    """Compares types and bytes. `found` is the upper entry's `lstat`."""
    archive = directory.layer.zip
    mode, size, _ = archive.describe(entry)
    if stat.S_IFMT(mode) != stat.S_IFMT(found.st_mode) or size != found.st_size:
        return False
    if stat.S_ISLNK(mode):
        return content.read_link(tree, directory, name) == archive.read_all(entry)
    fd = directory.retry_with_access(
        name, partial(tree.store.open, directory.path, name, os.O_RDONLY)
    )
    with open(fd, "rb") as copy:
        return all(copy.read(len(chunk)) == chunk for chunk in archive.chunks(entry))
