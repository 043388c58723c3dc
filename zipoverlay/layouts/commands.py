"""The `.bin` folders, and where their commands are looked up."""

import os
import posixpath
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.layouts.entries import Item
from zipoverlay.layouts.launcher import BATCH_LAUNCHER, launcher
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.lockfile import read_lockfile

#: The commands of each physical package, with the paths of their files inside it.
Bins: TypeAlias = Mapping[Locator, Mapping[str, str]]

_NAME_MAX = 255


def lockfile_bins(root: Path) -> Bins:
    """The commands that yarn.lock records. A damaged one gives none."""
    try:
        return {entry.resolution: entry.bin for entry in read_lockfile(root / "yarn.lock")}
    except ZipOverlayError as error:
        warn(f"node_modules/.bin has no commands: {error}")
        return {}


def launchers(owner: str, packages: Iterable[tuple[Locator, str]], bins: Bins) -> dict[str, Item]:
    """The `.bin` entries of the tree in the folder `owner`. Each package comes with its real path.

    Where two offer the same command the later one wins, as it does in `yarn run`.
    """
    found: dict[str, Item] = {}
    for locator, folder in packages:
        for name, path in bins.get(locator.physical, {}).items():
            if _is_command_name(name) and (inside := _inside_package(path)):
                target = f"{posixpath.relpath(folder, f'{owner}/node_modules/.bin')}/{inside}"
                # A line break would end the JavaScript comment that hides the shell's half.
                if target.splitlines() == [target]:
                    found[f".bin/{name}"] = launcher(target)
                    if system.RUNS_BATCH_FILES:
                        found[f".bin/{name}.cmd"] = BATCH_LAUNCHER
    return found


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
