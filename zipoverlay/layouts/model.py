"""What a layout is, and how one can fail."""

from collections.abc import Mapping
from typing import NamedTuple

from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.entries import Item, Link
from zipoverlay.yarn.locator import Locator


class SelfLink(Link):
    """A link by which a workspace finds itself. A crawler that followed it would never finish."""


class Layout(NamedTuple):
    """A project's `node_modules` folders."""

    trees: Mapping[str, Mapping[str, Item]]
    """The tree of each workspace that needs one, by its path from the root. "." is always there."""
    locations: Mapping[Locator, str]
    """The real path of each instance: of its highest copy, or of a workspace's source."""
    duplicates: Mapping[str, list[str]] = {}
    """For each instance that Node loads several times, by `label`: its folders, from the root."""
    peer_conflicts: tuple[str, ...] = ()
    """Describes each linked workspace that loads another peer than a dependent provides."""


class LayoutError(ZipOverlayError):
    """The graph has no hoisted tree, or none within the limits. Its argument is the cause."""

    def __str__(self) -> str:
        return f"{self.args[0]}; the `isolated` layout works for any project"


def label(locator: Locator) -> str:
    """How messages name an instance."""
    reference = locator.physical.reference.partition("::")[0]
    return f"{locator.name}@{locator.version or reference}"
