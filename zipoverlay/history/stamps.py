"""Telling from file times alone that a place needs no new comparison with its zip."""

import os
import stat
import sys
from contextlib import suppress

from zipoverlay import system
from zipoverlay.packages.edits import build_record_path, digest, is_cache_name
from zipoverlay.packages.lookup import PackageRef

METADATA = ".zipoverlay"


def stamp(folder: str, package: PackageRef | None = None, most_files: int = sys.maxsize) -> str:
    """Differs once the place has changed, other than in a cache.

    `folder` is a layer's, or the `storage` of an unplugged `package`. The result is empty if the
    place has more than `most_files`, or a change too recent to tell from the next.
    """
    top, hidden = folder, METADATA
    if package and package.unplugged:
        top, hidden = package.unplugged, "" if package.has_own_parent else "node_modules"
    paths = [
        build_record_path(folder),
        *(f"{folder}/{METADATA}/{n}" for n in ("format", "tombstones")),
    ]
    for parent, folders, files in system.walk(top):
        folders[:] = [
            name
            for name in folders
            if not is_cache_name(os.fsencode(name)) and (parent, name) != (top, hidden)
        ]
        paths += (os.path.join(parent, name) for name in (*folders, *files))
        if len(paths) > most_files:
            return ""
    marks, newest = [package.archive if package else b""], 0
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            found = system.status(path)
            is_folder = stat.S_ISDIR(found.st_mode)  # Its times change with a cache in it.
            newest = max(newest, 0 if is_folder else found.st_ctime_ns)
            mark = found.st_mode if is_folder else system.signature(found)
            marks.append(b"%b\0%d" % (os.fsencode(path), mark))
    return "" if system.until_settled(newest) else digest(marks)
