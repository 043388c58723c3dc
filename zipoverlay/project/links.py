"""Symlinks, small files and empty folders that a server puts in the project.

They are recorded in the state folder, which survives whatever they survive and moves with the
project, so any process can take them away. Stock Yarn ignores them, or deletes them without
following a link.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.entries import Folder, Item, Link, Text
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.tree import MOUNTED_SUFFIX

_RECORD = "links.json"
GITIGNORE = Text(b"# zipoverlay's links, which go with its mount\n*\n", 0o644)


def source_entries(workspace: str) -> list[str]:
    """The names in a workspace's real folder that a link may lead to without making a loop."""
    names = system.names_in(workspace)
    return sorted(name for name in names if name != "node_modules" and not name.startswith("."))


def recorded_layout(project: Project) -> str | None:
    """The layout whose links are in the project, if any."""
    return _read(project)[0]


def place(project: Project, wanted: Mapping[str, Item], layout: str | None = None) -> None:
    """Make the `wanted` entries, given by absolute path, and remove the earlier ones.

    A `Folder` is made empty, and an empty `Text` is only recorded, for a back end to write.
    Raises, with nothing changed, if something else is in the way of one.
    """
    earlier_layout, earlier = _read(project)
    for path, item in wanted.items():
        if path not in earlier and _is_in_the_way(path, item):
            raise ZipOverlayError(
                f"{path} is in the way, and a mount never replaces one: move it away, or run "
                "`yarn install`, which deletes a node_modules"
            )
    # Those in an unplugged package stay: Yarn may be deleting it, and fails if one goes meanwhile.
    unplugged = os.path.join(project.view.parent, "unplugged", "")
    recorded = wanted.keys() | {path for path in earlier if path.startswith(unplugged)}
    _remove(project, earlier - recorded)
    if (earlier_layout, earlier) != (layout, recorded):
        paths = sorted(os.path.relpath(path, project.root) for path in recorded)
        project.write_record(_RECORD, {"layout": layout, "paths": paths})
    for path, item in wanted.items():
        # A tool may have put a folder of its own in a link's place, or an install be deleting it.
        with suppress(FileExistsError, FileNotFoundError, NotADirectoryError):
            _make(path, item)


def take_back(project: Project) -> None:
    """Call this only if no other server uses the project."""
    _remove(project, _read(project)[1])
    project.write_record(_RECORD, None)


def _is_in_the_way(path: str, item: Item) -> bool:
    if not os.path.lexists(path):
        return False
    if isinstance(item, Link):
        return system.link_destination(path) != _destination(path, item)
    if isinstance(item, Folder):
        return not system.is_real_folder(path) or bool(os.listdir(path))
    return bool(item.content) and Path(path).read_bytes() not in (item.content, b"")


def _destination(path: str, link: Link) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(path), os.fsdecode(link.target)))


def _make(path: str, item: Item) -> None:
    system.create_folders(path if isinstance(item, Folder) else os.path.dirname(path))
    if isinstance(item, Link) and system.link_destination(path) != _destination(path, item):
        if system.is_link(path):
            system.remove_file(path)
        system.place_link(path, _destination(path, item))
    elif isinstance(item, Text) and item.content:
        # On Windows a read-only file would resist those who delete the project.
        with system.atomic_replace(path, item.mode | 0o200) as file:
            file.write(item.content)


def _remove(project: Project, paths: set[str]) -> None:
    """Also removes the folders that this empties. Nothing is ever deleted through a link."""
    folders = set()
    for path in paths:
        above = Path(path).parents
        if os.path.realpath(above[0]) != str(above[0]):
            continue
        with suppress(OSError):
            if system.is_link(path):
                system.remove_file(path)
            elif os.path.isdir(path):
                folders.add(path)
            else:
                system.remove_file(path if os.path.exists(path) else path + MOUNTED_SUFFIX)
        folders.update(
            str(folder) for folder in above if {"node_modules", "__virtual__"} & set(folder.parts)
        )
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            if not project.root.is_relative_to(folder):
                os.rmdir(folder)


def _read(project: Project) -> tuple[str | None, set[str]]:
    with suppress(LookupError, TypeError):
        record = project.read_record(_RECORD)
        return record["layout"], {os.path.normpath(project.root / p) for p in record["paths"]}
    return None, set()
