"""A folder's nodes as a stream, in an order that depends on nothing but the names."""

from collections.abc import Callable, Iterator

from zipoverlay.view.node import Entry, Node
from zipoverlay.view.view import View

Member = tuple[bytes, Entry]

#: Takes a link's path, the link, and the folders around it. Gives what stands in its place, if any.
Follow = Callable[[bytes, Node, tuple[Node, ...]], Entry | None]


def walk(
    view: View,
    top: Node,
    *,
    follow: Follow | None = None,
    keep: Callable[[bytes, Entry], bool] | None = None,
) -> Iterator[Member]:
    """`top`, whose path is empty, then all below it: each folder before its content, by bytes.

    An entry for which `keep` is false is passed over, with whatever is below it.
    """
    first = Entry(top, view.run(top.attributes))
    stack: list[tuple[bytes, Entry, tuple[Node, ...]]] = [(b"", first, ())]
    while stack:
        path, found, around = stack.pop()
        entry = follow(path, found.node, around) if follow and found.is_link else found
        if entry is None or (keep and not keep(path, entry)):
            continue
        yield path, entry
        if entry.is_folder:
            prefix, around = path + b"/" if path else b"", (*around, entry.node)
            children = reversed(view.children(entry.node).items())
            stack += [(prefix + name, child, around) for name, child in children]
