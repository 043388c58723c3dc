"""Visiting every folder of a tree."""

import os
import sys
from collections.abc import Iterator

if sys.platform == "win32":
    from zipoverlay.system.windows.status import is_link
else:
    from zipoverlay.system.posix.links import is_link


def walk(top: str | os.PathLike[str]) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk`, which follows junctions, and on Python 3.11 fails on a deep tree."""
    stack = [os.fspath(top)]
    while stack:
        if level := next(os.walk(stack.pop()), None):
            yield level
            parent, folders, _ = level
            below = [os.path.join(parent, name) for name in reversed(folders)]
            stack += [path for path in below if not is_link(path)]
