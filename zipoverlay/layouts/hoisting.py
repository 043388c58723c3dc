"""Decides where each package lies in a hoisted tree.

One breadth-first pass places each dependency as high as it can go without changing what a package
that is already placed resolves to. As in Yarn's own hoister, a contested name goes to the version
with the most dependents, and a package goes no higher than its peers.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import TypeAlias

from zipoverlay.errors import printable
from zipoverlay.layouts.model import LayoutError, label
from zipoverlay.yarn.locator import Locator

#: The instance that each name must resolve to.
Edges: TypeAlias = Mapping[str, Locator]

#: Much deeper, and paths outgrow what the system accepts.
MAX_DEPTH = 64
#: A tree may hold this many copies, and `COPIES_PER_INSTANCE` more for each instance.
BASE_COPIES = 10_000
COPIES_PER_INSTANCE = 10

# A finite tree can have a package inside a copy of itself, but hardly ever this many times.
_MAX_REPEATS = 3
_LONGEST_CHAIN = 12


class Copy:
    """A package's folder, or a workspace's real one, with its `node_modules`."""

    def __init__(self, folder: str, locator: Locator, edges: Edges, parent: "Copy | None") -> None:
        self.folder = folder
        self.locator = locator
        self.edges = edges
        #: Whose `node_modules` Node searches after this one's.
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.children: dict[str, Copy] = {}
        #: Names whose search passes through here. Only the instance that it expects may be added.
        self.reserved: dict[str, Locator] = {}
        #: The copy whose dependency put this one here.
        self.wanted_by: Copy | None = None
        #: Where it leads, if it is only a link.
        self.link_to: str | None = None

    @property
    def real_folder(self) -> str:
        return self.link_to or self.folder

    def upwards(self) -> Iterator["Copy"]:
        """This copy, then each one that Node's search goes on to."""
        level: Copy | None = self
        while level is not None:
            yield level
            level = level.parent

    def find(self, name: str) -> "Copy | None":
        """What `require(name)` loads from here."""
        return next((up.children[name] for up in self.upwards() if name in up.children), None)

    def reserve(self, name: str, target: Locator) -> None:
        """Keep anything else from coming between this copy and what it finds as `name`."""
        for level in self.upwards():
            if name in level.children:
                break
            level.reserved.setdefault(name, target)


class Hoister:
    """Places the packages of one project. Use it once."""

    def __init__(
        self,
        edges: Mapping[Locator, Edges],
        peers: Mapping[Locator, Set[str]],
        links: Mapping[Locator, str] | None,
    ) -> None:
        """`peers` are the names for which an instance should load the copy that its dependent does.

        `links` has the folders of the instances that stay where they are, and is None if no link
        is allowed.
        """
        self._edges = edges
        self._peers = peers
        self._links = links
        self._copies: list[Copy] = []
        self._dependents: defaultdict[str, Counter[Locator]] = defaultdict(Counter)

    def run(self, workspaces: Mapping[str, tuple[Locator, Edges]]) -> list[Copy]:
        """A copy for each of `workspaces`, which come by folder and outer first, then the others.

        Raises `LayoutError` for a tree that passes the limits. With no links, one around a cycle
        that alternates between versions does.
        """
        for locator, edges in (dict(self._edges) | dict(workspaces.values())).items():
            for name, target in edges.items():
                if target != locator or name != locator.name:
                    self._dependents[name][target] += 1
        for folder, (locator, edges) in workspaces.items():
            around = [c for c in self._copies if folder.startswith(c.folder.rstrip("/") + "/")]
            nearest = max(around, key=lambda outer: len(outer.folder), default=None)
            self._copies.append(Copy(folder, locator, edges, nearest))
        for copy in self._copies:
            if not copy.link_to:
                self._place_dependencies(copy)
        return self._copies

    def _place_dependencies(self, copy: Copy) -> None:
        levels = {name: self._level(copy, name, target) for name, target in copy.edges.items()}
        self._lower_to_peers(copy, levels)
        for name, target in copy.edges.items():
            if name not in levels[name].children:
                self._add(levels[name], name, target, copy)
            copy.reserve(name, target)
        own = copy.locator.name
        if own not in copy.edges and not copy.find(own):
            # A workspace that cannot find itself should not find a namesake from the registry.
            copy.reserve(own, copy.locator)

    def _level(self, copy: Copy, name: str, target: Locator) -> Copy:
        """The copy in whose `node_modules` the search from `copy` should end."""
        best = copy
        for level in copy.upwards():
            if present := level.children.get(name):
                return level if present.locator == target else best
            if level.reserved.get(name, target) != target:
                break
            if self._is_most_wanted(level, name, target):
                best = level
        return best

    def _is_most_wanted(self, level: Copy, name: str, target: Locator) -> bool:
        """Whether `target` is the best use of a name that everything below `level` will see."""
        votes: Counter[Locator] = self._dependents[name]
        if target not in votes:
            # A reference to itself only. Kept below, the copy sees the same dependencies.
            return False
        if len(votes) > 1 and level.parent is not None:
            votes = Counter(filter(None, (c.edges.get(name) for c in level.children.values())))
        return max(votes[target], 1) >= max(votes.values(), default=0)

    def _lower_to_peers(self, copy: Copy, levels: dict[str, Copy]) -> None:
        """Above its peer, a plugin would get a second copy of it: two Reacts, for example."""
        pairs = [
            (name, peer)
            for name, target in copy.edges.items()
            if target != copy.locator
            for peer in self._peers.get(target, ())
            if peer in levels and self._edges[target].get(peer) == copy.edges[peer]
        ]
        while too_high := [(n, peer) for n, peer in pairs if levels[n].depth < levels[peer].depth]:
            for name, peer in too_high:
                levels[name] = max(levels[name], levels[peer], key=lambda level: level.depth)

    def _add(self, level: Copy, name: str, target: Locator, wanted_by: Copy) -> None:
        folder = posixpath.join(level.folder, "node_modules", name)
        copy = Copy(folder, target, self._edges[target], level)
        level.children[name], copy.wanted_by = copy, wanted_by
        self._copies.append(copy)
        repeats = [
            up
            for up in level.upwards()
            if up.locator == target and up.folder.endswith(f"/node_modules/{name}")
        ]
        most = BASE_COPIES + COPIES_PER_INSTANCE * len(self._edges)
        if self._links is not None and (target in self._links or repeats):
            copy.link_to = self._links.get(target) or repeats[0].folder
        elif len(repeats) >= _MAX_REPEATS:
            raise LayoutError(
                f"cannot hoist node_modules: the cycle {_chain(repeats[0], copy)} "
                "alternates between versions and keeps nesting"
            )
        elif copy.depth > MAX_DEPTH or len(self._copies) > most:
            limit = f"{MAX_DEPTH} levels" if copy.depth > MAX_DEPTH else f"{most:,} package folders"
            cause = f"a hoisted node_modules would pass the limit of {limit}"
            raise LayoutError(f"{cause}, along {_chain(None, copy)}")


def _chain(first: Copy | None, last: Copy) -> str:
    """The dependencies that lead to `last`, from `first` or else from a workspace."""
    labels = [label(last.locator)]
    while last is not first and last.wanted_by is not None:
        last = last.wanted_by
        labels.insert(0, label(last.locator))
    if len(labels) > _LONGEST_CHAIN:
        labels[_LONGEST_CHAIN - 2 : -1] = ["..."]
    return printable(" -> ".join(labels))
