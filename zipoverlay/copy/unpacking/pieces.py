"""A layout cut into pieces, and the two sums that tell whether a piece has changed."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from xxhash import xxh3_128

from zipoverlay.layouts.entries import Folder
from zipoverlay.view.reader import File, Node, Reader, Symlink, generated, node_of
from zipoverlay.view.walk import Member

Kind = Literal["package", "entry", "generated"]

_PACKAGE = re.compile(rb"(?:\A|/node_modules/)(?:@[^/]+/[^/]+|[^/@.][^/]*)\Z")


class Piece(NamedTuple):
    kind: Kind
    node: Node


def cut(reader: Reader, node_modules: Folder) -> dict[bytes, Piece]:
    """The pieces by their paths in `node_modules`, each before those inside it."""
    pieces: dict[bytes, Piece] = {}
    stack = [(b"", node_modules, False)]
    while stack:
        prefix, folder, in_package = stack.pop()
        if not in_package:
            for name, node in generated(reader, folder).items():
                pieces[prefix + name] = Piece("generated", node)
        for name, item in folder.entries.items():
            path = prefix + name
            if not isinstance(item, Folder):
                pieces[path] = Piece("entry", node_of(item))
                continue
            if is_package := _PACKAGE.search(path) is not None:
                pieces[path] = Piece("package", item)
            stack.append((path + b"/", item, in_package or is_package))
    return dict(sorted(pieces.items()))


def stamp(members: Iterable[Member]) -> str:
    """Differs when the members may differ, and reads no file."""
    facts = [
        (path, node[:3] if isinstance(node, File) else isinstance(node, Symlink) and node.target)
        for path, node in members
    ]
    return xxh3_128(repr(facts).encode()).hexdigest()


class Digest:
    """Of names, content and executable bits. With no times in it, it survives a copied project."""

    def __init__(self) -> None:
        self._sum = xxh3_128()

    def add(self, path: bytes, node: Node) -> Node:
        """Returns the node to use from here on: a file's content counts as it is read."""
        if isinstance(node, Symlink):
            self._sum.update(b"%b\0link\0%b\0" % (path, node.target))
        elif isinstance(node, File):
            self._sum.update(b"%b\0%d\0%d\0" % (path, node.executable, node.size))
            return node._replace(chunks=lambda: self._counting(node.chunks()))
        return node

    def __str__(self) -> str:
        return self._sum.hexdigest()

    def _counting(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._sum.update(chunk)
            yield chunk


def digest(members: Iterable[Member]) -> str:
    total = Digest()
    for member in members:
        if isinstance(node := total.add(*member), File):
            for _ in node.chunks():
                pass
    return str(total)


#: The digest of a place that holds nothing, or only empty folders.
NOTHING = digest(())
