"""Writes a layout to disk in the plainest way, so that Node can judge it with no server."""

import contextlib
import os
import shutil
import zipfile
from pathlib import Path

from zipoverlay.layouts.entries import Link, Text


@contextlib.contextmanager
def written(layout, manifest):
    """`layout` in its project for the length of a `with` block."""
    trees = {manifest.root / path / "node_modules": tree for path, tree in layout.trees.items()}
    try:
        for place, tree in trees.items():
            for inside, item in tree.items():
                write_item(item, place / inside, manifest.archives)
        yield
    finally:
        for place in trees:
            shutil.rmtree(place, ignore_errors=True)


def write_item(item, path, archives):
    """No file of a zip gets the executable bit, which is the worst case for `.bin`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(item, Link):
        path.symlink_to(os.fsdecode(item.target))
        return
    if isinstance(item, Text):
        path.write_bytes(item.content)
        path.chmod(item.mode)
        return
    path.mkdir(parents=True, exist_ok=True)
    if item.backing:
        archive, _, inside = item.backing.partition(b"/")
        _extract(archives[archive], os.fsdecode(inside) + "/", path)
    if item.disk and os.path.isdir(item.disk):
        for source in Path(item.disk).iterdir():
            if os.fsencode(source.name) not in {*item.masked, *item.entries}:
                (shutil.copytree if source.is_dir() else shutil.copy)(source, path / source.name)
    for name, entry in item.entries.items():
        write_item(entry, path / os.fsdecode(name), archives)


def _extract(archive, prefix, folder):
    with zipfile.ZipFile(archive) as source:
        for name in source.namelist():
            if name.startswith(prefix) and not name.endswith("/"):
                file = folder / name.removeprefix(prefix)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(source.read(name))
