"""The hoisted tree while it is being worked out, and its limits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from zipoverlay.layouts.instances import Needs
from zipoverlay.yarn.locator import Locator

#: Much deeper, and paths outgrow what the system accepts.
MAX_DEPTH = 64
#: A tree may hold this many copies, and `COPIES_PER_INSTANCE` more for each instance.
BASE_COPIES = 10_000
COPIES_PER_INSTANCE = 10


class Copy:
    """A package's folder, or a workspace's real one, with its `node_modules`."""

    __slots__ = ("children", "depth", "locator", "name", "needs", "parent", "promised", "wanted_by")

    def __init__(self, name: str, locator: Locator, needs: Needs, parent: "Copy | None") -> None:
        self.name = name
        """For a workspace, its path."""
        self.locator = locator
        self.needs = needs
        self.parent = parent
        """Whose `node_modules` the search tries after this one's."""
        self.depth: int = parent.depth + 1 if parent else 0
        self.children: dict[str, Copy] = {}
        self.promised: dict[str, Locator | None] = {}
        """Names whose search passes through here. Only the instance it expects may be added."""
        self.wanted_by: Copy | None = None
        """The copy whose need put this one here."""

    def upwards(self) -> Iterator["Copy"]:
        """This copy, then each one that Node's search goes on to."""
        level: Copy | None = self
        while level is not None:
            yield level
            level = level.parent

    def find(self, name: str) -> "Copy | None":
        """What `require(name)` loads from here."""
        return next((up.children[name] for up in self.upwards() if name in up.children), None)

    def promise(self, name: str, target: Locator | None) -> None:
        """Keep anything else from coming between this copy and what it finds as `name`."""
        level: Copy | None = self
        while level is not None and name not in level.children:
            level.promised.setdefault(name, target)
            level = level.parent


@dataclass(frozen=True, slots=True)
class Problem:
    """What a hoisted tree has to achieve."""

    needs: Mapping[Locator, Needs]
    peers: Mapping[Locator, frozenset[str]]
    """The names for which an instance should load the very copy that its dependent loads."""
    workspaces: Mapping[str, tuple[Locator, Needs]]
    """By path, outer ones first. A real folder's needs can differ from those of a copy."""

    @property
    def max_copies(self) -> int:
        return BASE_COPIES + COPIES_PER_INSTANCE * len(self.needs)

    def empty_trees(self) -> list[Copy]:
        """A copy for each workspace, whose parent is the workspace around it."""
        trees: dict[str, Copy] = {}
        for path, (locator, needs) in self.workspaces.items():
            around = next((trees[outer] for outer in _around(path) if outer in trees), None)
            trees[path] = Copy(path, locator, needs, around)
        return list(trees.values())


def _around(path: str) -> Iterator[str]:
    """The folders above `path`, as far as they can be named without another `..`."""
    while path != "." and path.rpartition("/")[2] != "..":
        path = path.rpartition("/")[0] or "."
        yield path
