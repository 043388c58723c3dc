"""A layout cut into pieces, and the two sums that tell whether a piece has changed."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from xxhash import xxh3_128

from zipoverlay.view import Entry, Folder, Member, View
from zipoverlay.view.project import tool_output

Kind = Literal["package", "entry", "generated"]

_PACKAGE = re.compile(rb"(?:\A|/node_modules/)(?:@[^/]+/[^/]+|[^/@.][^/]*)\Z")


class Piece(NamedTuple):
    kind: Kind
    entry: Entry


def cut(view: View, node_modules: Folder) -> dict[bytes, Piece]:
    """The pieces by their paths in `node_modules`, each before those inside it."""
    pieces: dict[bytes, Piece] = {}
    stack = [(b"", node_modules, False)]
    while stack:
        prefix, folder, in_package = stack.pop()
        if not in_package:
            for name, entry in tool_output(view, folder).items():
                pieces[prefix + name] = Piece("generated", entry)
        for name, entry in view.children(view.folder(Folder(folder.entries))).items():
            path, item = prefix + name, folder.entries[name]
            if not isinstance(item, Folder):
                pieces[path] = Piece("entry", entry)
                continue
            if is_package := _PACKAGE.search(path) is not None:
                pieces[path] = Piece("package", entry)
            stack.append((path + b"/", item, in_package or is_package))
    return dict(sorted(pieces.items()))


def stamp(members: Iterable[Member]) -> str:
    """Differs when the members may differ, and reads no file."""
    facts = [
        (path, (entry.is_executable, entry.attributes.size, entry.node.stamp()))
        if entry.is_file
        else (path, entry.is_link and entry.node.link_text())
        for path, entry in members
    ]
    return xxh3_128(repr(facts).encode()).hexdigest()


class Digest:
    """Of names, content and executable bits. With no times in it, it survives a copied project."""

    def __init__(self) -> None:
        self._sum = xxh3_128()

    def add(self, path: bytes, entry: Entry) -> Iterable[bytes]:
        """Returns a file's content, which counts as it is read."""
        if entry.is_link:
            self._sum.update(b"%b\0link\0%b\0" % (path, entry.node.link_text()))
        elif entry.is_file:
            self._sum.update(b"%b\0%d\0%d\0" % (path, entry.is_executable, entry.attributes.size))
            return self._counting(entry.node.chunks())
        return ()

    def __str__(self) -> str:
        return self._sum.hexdigest()

    def _counting(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._sum.update(chunk)
            yield chunk


def digest(members: Iterable[Member]) -> str:
    total = Digest()
    for member in members:
        for _ in total.add(*member):
            pass
    return str(total)


#: The digest of a place that holds nothing, or only empty folders.
NOTHING = digest(())
