"""Generated folders, links and files, described as values for the view to present."""

import os
from collections import UserDict
from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple, Self, TypeAlias

#: The prefix of the overlay's layers that belong to no zip. See `tool_folders`.
TOOLS_LAYER = b".node_modules"
#: The isolated layout's store. Not pnpm's `.store`: every Yarn install deletes that.
STORE = ".instances"


class Link(NamedTuple):
    """A symbolic link."""

    target: bytes

    @classmethod
    def to(cls, path: str) -> Self:
        return cls(os.fsencode(path))


class Text(NamedTuple):
    """A file with fixed content."""

    content: bytes
    mode: int = 0o444


class Folder(NamedTuple):
    """A directory that shows `entries`, and beside them the content of `backing` or of `disk`.

    Either of those may be missing, and is then made when something is first written here.
    """

    entries: Mapping[bytes, "Item"] = MappingProxyType({})
    backing: bytes | None = None
    """A tree path."""
    unlisted: frozenset[bytes] = frozenset()
    """Names that resolve but are left out of listings, which keeps crawlers out."""
    alias: bool = False
    """Whether the backing also shows somewhere else."""
    disk: str | None = None
    """The absolute path of a real folder: an unplugged package, or one of the user's own."""
    is_user_source: bool = False
    """Whether `disk` is the user's own source, which deleting a dependency must not delete."""
    masked: frozenset[bytes] = frozenset()
    """Names in the backing or in `disk` that are no part of the package."""


Item: TypeAlias = Folder | Link | Text


class LazyEntries(UserDict[bytes, Item]):
    """Entries that are worked out when someone first looks at them."""

    def __init__(self, build: Callable[[], Mapping[bytes, Item]]) -> None:
        self._build = build

    @cached_property
    def data(self) -> Mapping[bytes, Item]:  # type: ignore[override]
        return self._build()
