"""Generated files, which are no edits: caches, build output, and what editors leave behind."""

import fnmatch
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from zipoverlay.packages.edits import Edits
from zipoverlay.vfs import EntryChange

_CACHES = """
.cache .vite .vite-temp .prisma .turbo .parcel-cache .nyc_output .tmp .temp __pycache__
"""
# Vitest 4 has TypeScript write one into Vitest's own `dist`.
_CACHE_FILE = b".tsbuildinfo"
_EDITORS = """
*~ .*.sw[a-p] *.swp *.swo 4913 .netrwhist .#* #*# *.save *.save.[0-9]* *.kate-swp *.crswap
*___jb_tmp___ *___jb_old___ .goutputstream-* .~lock.* ~$* *.sublime-workspace *.bak
.idea .vscode .vs .history
"""
_FILE_MANAGERS = """
.DS_Store ._* __MACOSX .AppleDouble Thumbs.db ehthumbs.db desktop.ini *:Zone.Identifier
.directory .Trash-* .fuse_hidden* .nfs[0-9a-f]*
"""
_MERGE_TOOLS = """
*.orig *.rej *_BACKUP_[0-9]* *_BASE_[0-9]* *_LOCAL_[0-9]* *_REMOTE_[0-9]* .git
.zipoverlay-*.tmp
"""


def _any_of(patterns: str) -> re.Pattern[bytes]:
    return re.compile("|".join(map(fnmatch.translate, patterns.split())).encode(), re.IGNORECASE)


_CACHE = _any_of(_CACHES)
_LEFTOVER = _any_of(_EDITORS + _FILE_MANAGERS + _MERGE_TOOLS)


class Generated(NamedTuple):
    kind: Literal["cache", "leftover", "build"]
    top: bytes
    """The path to name in order to have it after all: its own, or that of a folder above it."""
    is_folder: bool


def generated(edits: Edits, change: EntryChange, named: Sequence[bytes] = ()) -> Generated | None:
    """None for an edit, and if one of the `named` paths is its `top` or lies below that."""
    found = generated_by_name(edits, change)
    if found is None and change.path in edits.build_output:
        tree = edits.whole_tree(change.path)
        found = Generated("build", tree or change.path, change.is_directory or tree is not None)
    if found and any((path + b"/").startswith(found.top + b"/") for path in named):
        return None
    return found


def user_edits(edits: Edits) -> list[EntryChange]:
    return [change for change in edits.changes if not generated(edits, change)]


def is_cache_name(name: bytes) -> bool:
    return _CACHE.match(name) is not None


def generated_by_name(edits: Edits, change: EntryChange) -> Generated | None:
    if change.kind == "added":  # What the zip itself ships is part of the package.
        names = change.path.split(b"/")
        for depth, name in enumerate(names, 1):
            top = b"/".join(names[:depth])
            if (edits.package.folder + b"/").startswith(top + b"/"):
                continue
            is_folder = change.is_directory or top != change.path
            if (is_folder and _CACHE.match(name)) or name.endswith(_CACHE_FILE):
                return Generated("cache", top, is_folder)
            if _LEFTOVER.match(name) and top not in edits.zip.directories:
                return Generated("leftover", top, is_folder)
    return None
