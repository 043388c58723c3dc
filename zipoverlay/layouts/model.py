"""What a layout is, and how one can fail."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.entries import Folder
from zipoverlay.yarn.graph import Package
from zipoverlay.yarn.locator import Locator

#: Gives a package's commands, each with the path of its file inside the package.
Bins: TypeAlias = Callable[[Package], Mapping[str, str]]


class Duplicate(NamedTuple):
    """An instance with several copies, each of which Node loads separately."""

    label: str
    """Such as `ms@2.1.3`. Peer variants of one version have the same label."""
    places: tuple[str, ...]
    """Relative to the project's root, such as `node_modules/send/node_modules/ms`."""
    locator: Locator


class PeerConflict(NamedTuple):
    """A linked workspace that loads one version of a peer, while a dependent provides another."""

    workspace: str
    loaded: str
    provided: str


@dataclass(frozen=True, slots=True)
class Layout:
    """A project's `node_modules` folders."""

    trees: Mapping[str, Folder]
    """The tree of each workspace that needs one, by its path from the root. "." is always there."""
    locations: Mapping[Locator, str] = field(default_factory=dict)
    """The real path of each instance: of its highest copy, or of a workspace's source."""
    duplicates: tuple[Duplicate, ...] = ()
    peer_conflicts: tuple[PeerConflict, ...] = ()
    beside_unplugged: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The links that build scripts need while the trees are mounted. See `unplugged`."""


class LayoutError(ZipOverlayError):
    """The graph has no hoisted tree, or none within the limits."""


def label(locator: Locator) -> str:
    """How messages name an instance."""
    reference = locator.physical.reference.partition("::")[0]
    return f"{locator.name}@{locator.version or reference}"
