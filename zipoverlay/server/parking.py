"""Keeps tools' own folders aside while a link takes the place of their `node_modules`."""

import itertools
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote, unquote

from zipoverlay import system
from zipoverlay.layouts.entries import Folder, Item, Link, graft
from zipoverlay.layouts.tool_folders import top_names
from zipoverlay.server.link_set import make_folders

_PREFIX = "parked-"
_BESIDE = b".tools"


def place_for(record_folder: str, workspace: str) -> str:
    # The last dash: Windows drops a final dot.
    return os.path.join(record_folder, f"{_PREFIX}{quote(os.fsencode(workspace), safe='')}-")


def workspaces(record_folder: str) -> list[str]:
    """Those that have something parked."""
    return [
        unquote(name[len(_PREFIX) : -1], errors="surrogateescape")
        for name in names_in(record_folder)
        if name.startswith(_PREFIX)
    ]


def holder(tree: Folder, parked: str, stored: str, *, copied: bool) -> dict[bytes, Item]:
    """`tree` as a `node_modules` that can show what is `parked`, and what must lie beside it.

    `stored` is the folder of the tree's layer in the overlay, whose folders still show.
    """
    assert tree.backing is not None
    own = {os.fsencode(name) for name in names_in(parked)}
    from_overlay = {
        name: Folder(backing=b"%b/%b" % (tree.backing, name))
        for name in {os.fsencode(each.partition(os.sep)[0]) for each in top_names(stored)}
        if name not in own and os.path.isdir(os.path.join(os.fsencode(stored), name))
    }
    for path in top_names(parked):
        steps = os.fsencode(path).split(os.sep.encode())
        if len(steps) > 1 and steps[0] in tree.entries:
            tree = graft(tree, steps, Folder(disk=os.path.join(parked, path)))
    entries = {**from_overlay, **tree.entries}
    if not copied:
        return {b"node_modules": tree._replace(entries=entries, backing=None, disk=parked)}
    beside = {name: item for name, item in from_overlay.items() if name.startswith(b".")}
    entries |= {name: Link(b"../%b/%b" % (_BESIDE, name)) for name in beside}
    shown = Folder({name: item for name, item in entries.items() if name not in tree.unlisted})
    return {b"node_modules": shown, **({_BESIDE: Folder(beside)} if beside else {})}


def move(source: str, names: Iterable[str], target: str) -> None:
    """Move `names` from one folder to another. If one is taken there, both are kept."""
    for name in names:
        make_folders(target)
        shutil.move(os.path.join(source, name), free_name(os.path.join(target, name)))


def put_back(parked: str, tree: str, base: str) -> None:
    """Each folder gets the name that its link has in the copied `tree`, if it has one."""
    for name, folder in links_into(tree, parked).items():
        with suppress(FileNotFoundError):
            make_folders(base)
            shutil.move(folder, free_name(os.path.join(base, name)))
        system.remove_link(os.path.join(tree, name))
    move(parked, names_in(parked), base)


def links_into(tree: str, parked: str) -> dict[str, str]:
    found = {name: system.link_destination(os.path.join(tree, name)) for name in names_in(tree)}
    return {name: to for name, to in found.items() if to and os.path.dirname(to) == parked}


def free_name(path: str) -> str:
    names = itertools.chain([path], (f"{path}~{number}" for number in itertools.count(1)))
    return next(name for name in names if not os.path.lexists(name))


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
