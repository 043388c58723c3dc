"""A folder's nodes as a stream, in an order that depends on nothing but the names."""

from collections.abc import Callable, Container, Iterator

from zipoverlay.view.node import Entry, Node
from zipoverlay.view.view import View

Member = tuple[bytes, Entry]

#: Takes a link's path, the link, and the folders around it. Gives what stands in its place, if any.
Follow = Callable[[bytes, Node, tuple[Node, ...]], Entry | None]


def walk(
    view: View,
    top: Node | Entry,
    path: bytes = b"",
    *,
    skip: Container[bytes] = (),
    follow: Follow | None = None,
    keep: Callable[[bytes, Entry], bool] | None = None,
) -> Iterator[Member]:
    """`top` at `path`, then all below it: each folder before its content, sorted by bytes.

    `skip` holds paths below `top` to pass over, with whatever is below them. An entry for which
    `keep` is false is passed over likewise.
    """
    first = top if isinstance(top, Entry) else Entry(top, view.run(top.attributes))
    stack: list[tuple[bytes, Entry, tuple[Node, ...]]] = [(path, first, ())]
    while stack:
        path, found, around = stack.pop()
        entry = follow(path, found.node, around) if follow and found.is_link else found
        if entry is None or (keep and not keep(path, entry)):
            continue
        yield path, entry
        if entry.is_folder:
            prefix, around = path + b"/" if path else b"", (*around, entry.node)
            stack += [
                (prefix + name, child, around)
                for name, child in reversed(view.children(entry.node).items())
                if prefix + name not in skip
            ]
