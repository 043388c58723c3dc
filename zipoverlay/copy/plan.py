"""What the copy should hold, worked out from the view's description without opening a zip."""

import stat
from collections import defaultdict
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from zipoverlay.copy.places import FOLDER, CopySource, Generated, Place, Places, Skeleton, join
from zipoverlay.copy.sources import source_of
from zipoverlay.view import Folder, Link, Text, View


class CopyPlan(NamedTuple):
    skeleton: Skeleton
    places: dict[CopySource, Places]
    digest: str
    """Of the places."""
    seals: dict[bytes, bytes]
    """The content of each, by its path."""


def make_plan(view: View, top: Folder) -> CopyPlan:
    skeleton: Skeleton = {}
    places: defaultdict[CopySource, Places] = defaultdict(dict)
    seals = {
        name: seal.content for name in top.unlisted if isinstance(seal := top.entries[name], Text)
    }
    stack = [(b"", top._replace(entries={n: e for n, e in top.entries.items() if n not in seals}))]
    while stack:
        path, folder = stack.pop()
        entries = {
            name: item for name, item in folder.entries.items() if not _is_outline(folder, name)
        }
        if shown := source_of(view, folder):
            source, inner = shown
            places[source][path] = Place(inner, folder.masked.union(entries))
        for name, item in entries.items():
            below = join(path, name)
            if isinstance(item, Folder):
                skeleton[below] = FOLDER
                stack.append((below, item))
            elif isinstance(item, Link):
                skeleton[below] = Generated(stat.S_IFLNK | 0o777, item.target)
            else:
                skeleton[below] = Generated(stat.S_IFREG | item.mode, item.content)
    listed = sorted(
        (path, source.layer or source.path, place.top, sorted(place.skip))
        for source, its_places in places.items()
        for path, place in its_places.items()
    )
    return CopyPlan(skeleton, dict(places), xxh3_128_hexdigest(ascii(listed).encode()), seals)


def _is_outline(folder: Folder, name: bytes) -> bool:
    """Whether an entry only repeats what the zip has there, as the view's do before a fetch."""
    item = folder.entries[name]
    return (
        folder.backing is not None
        and isinstance(item, Folder)
        and item.backing == folder.backing + b"/" + name
        and all(_is_outline(item, each) for each in item.entries)
    )
