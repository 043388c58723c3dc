"""What in the user's own folders never goes into an export."""

import os
from collections.abc import Iterable

from zipoverlay import system
from zipoverlay.export.marks import MARK, STAGING_PREFIX, is_export

# These can hold a registry's token, and are of no use without an installer.
_SETTINGS = (b".yarnrc.yml", b".yarnrc", b".env.yarn", b".npmrc")
_NAMES = frozenset({b".git", b".yarn", b"node_modules", MARK, *_SETTINGS})
_PREFIXES = (b".pnp.", STAGING_PREFIX)


def is_tooling(name: bytes) -> bool:
    return name in _NAMES or name.startswith(_PREFIXES)


class Exclusions:
    """`stores` are excluded also as a link's target. `workspaces` only stay out of listings."""

    def __init__(self, stores: Iterable[str], workspaces: Iterable[str]) -> None:
        self._stores = {system.encode_path(path) for path in stores}
        self._workspaces = {system.encode_path(path) for path in workspaces}

    def is_excluded(self, path: bytes) -> bool:
        return is_tooling(os.path.basename(path)) or path in self._stores or is_export(path)

    def __call__(self, path: bytes) -> bool:
        return self.is_excluded(path) or path in self._workspaces or self._holds_nothing_else(path)

    def _holds_nothing_else(self, path: bytes) -> bool:
        """Whether all in a folder is excluded. One that holds only earlier exports is left out."""
        if system.is_link(path) or not os.path.isdir(path):
            return False
        names = os.listdir(path)
        return bool(names) and all(self(path + b"/" + name) for name in names)
