"""A tree of nodes as a stream, in an order that depends on nothing but the names."""

from collections.abc import Callable, Collection, Container, Iterator
from typing import Any

from zipoverlay.layouts.entries import Folder
from zipoverlay.view.reader import Node, Reader, Special, Symlink

Member = tuple[bytes, Node]

#: Passes on a collection's items, and may show how far that has got, under a label.
Progress = Callable[[Collection[Any], str], Iterator[Any]]

#: Gives what a link leads to, or why it cannot be followed.
Follow = Callable[[Symlink], Node]


def walk(
    reader: Reader,
    top: Node,
    path: bytes = b"",
    *,
    skip: Container[bytes] = (),
    follow: Follow | None = None,
) -> Iterator[Member]:
    """`top` at `path`, then all below it: each folder before its content, sorted by bytes.

    `skip` holds paths below `top` to pass over, with whatever is below them.
    """
    stack: list[tuple[bytes, Node, tuple[Folder, ...]]] = [(path, top, ())]
    while stack:
        path, node, around = stack.pop()
        if follow is not None and isinstance(node, Symlink):
            node = follow(node)
            if isinstance(node, Folder) and any(_holds(node, each) for each in around):
                node = Special("a link to a folder that holds it")
        yield path, node
        if isinstance(node, Folder):
            children, around = reader.children(node), (*around, node)
            prefix = path + b"/" if path else b""
            stack += [
                (prefix + name, children[name], around)
                for name in sorted(children, reverse=True)
                if prefix + name not in skip
            ]


def _holds(outer: Folder, inner: Folder) -> bool:
    if outer.backing is not None:
        return ((inner.backing or b"") + b"/").startswith(outer.backing + b"/")
    if outer.disk is not None:
        return f"{inner.disk}/".startswith(outer.disk + "/")
    return outer is inner
