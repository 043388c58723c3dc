"""The `.bin` folders, and where their commands are looked up."""

import functools
import os
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.layouts.entries import Folder, Item, LazyEntries
from zipoverlay.layouts.launcher import BATCH_LAUNCHER, launcher
from zipoverlay.layouts.model import Bins
from zipoverlay.yarn.graph import Package
from zipoverlay.yarn.locator import Locator

BIN = ".bin"

_NAME_MAX = 255


def lockfile_bins(root: str | os.PathLike[str]) -> Bins:
    """The commands that yarn.lock records, read on first need. A damaged one gives none."""

    @functools.cache
    def recorded() -> dict[Locator, Mapping[str, str]]:
        from zipoverlay.yarn.lockfile import read_lockfile  # The YAML parser is slow to import.

        try:
            return {entry.resolution: entry.bin for entry in read_lockfile(Path(root, "yarn.lock"))}
        except ZipOverlayError as error:
            warn(f"node_modules/.bin has no commands: {error}")
            return {}

    return lambda package: recorded().get(package.locator.physical, {})


def bin_folder(dependencies: Sequence[tuple[Package, bytes]], bins: Bins, tree: bytes) -> Folder:
    """The `.bin` of the tree whose real path is `tree`. Each dependency comes with its own.

    Where two offer the same command the later one wins, as it does in `yarn run`.
    """

    def launchers() -> dict[bytes, Item]:
        here = posixpath.join(os.fsdecode(tree), BIN)
        found: dict[bytes, Item] = {}
        for package, folder in dependencies:
            for name, path in bins(package).items():
                if _is_command_name(name) and (inside := _inside_package(path)):
                    target = f"{posixpath.relpath(os.fsdecode(folder), here)}/{inside}"
                    # A line break would end the JavaScript comment that hides the shell's half.
                    if target.splitlines() == [target]:
                        found[os.fsencode(name)] = launcher(target)
                        if system.RUNS_BATCH_FILES:
                            found[os.fsencode(f"{name}.cmd")] = BATCH_LAUNCHER
        return found

    return Folder(LazyEntries(launchers))


def _is_command_name(name: object) -> bool:
    return (
        isinstance(name, str)
        and name.isprintable()
        and name not in ("", ".", "..")
        and not {"/", "\\"}.intersection(name)
        and len(os.fsencode(name)) <= _NAME_MAX
    )


def _inside_package(path: object) -> str | None:
    if not isinstance(path, str) or not path.isprintable():
        return None
    normal = posixpath.normpath(path.replace("\\", "/"))
    return None if normal.partition("/")[0] in ("", ".", "..") else normal
