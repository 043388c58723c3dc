"""Which folder holds a checkout's history, and how it follows a checkout that has moved.

A history is named after its checkout's path, so it survives any cleaning of the work tree, and
each worktree has its own. Its file `checkout` lets a project that has moved find it again.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from zipoverlay import system
from zipoverlay.packages.edits import digest
from zipoverlay.yarn.packagejson import parse_package_json
from zipoverlay.yarn.project import state_folder

_CHECKOUT = "checkout"


class Checkout(NamedTuple):
    """What a project is recognised by after a move."""

    root: str
    name: str
    inode: int
    """Of the root. A move within a disk keeps it."""
    written_ns: int
    """Of package.json. A move to another disk keeps it."""

    @classmethod
    def at(cls, root: Path) -> Self:
        name, written_ns, path = "", 0, root / "package.json"
        with suppress(OSError, ValueError, LookupError, TypeError):
            written_ns = path.stat().st_mtime_ns
            name = str(parse_package_json(path.read_bytes())["name"])
        return cls(str(root), name, root.stat().st_ino, written_ns)

    def has_moved_to(self, new: Self) -> bool:
        is_alike = self.inode == new.inode or self.written_ns == new.written_ns
        with suppress(OSError):
            if os.stat(self.root).st_ino == self.inode:
                return False
        return is_alike and self.name == new.name


def find_folder(root: Path) -> Path | None:
    """The history of the project at `root`, if it has one that can be written."""
    usual = _usual_folder(root)
    for folder in (usual, root / ".yarn/zipoverlay/history"):
        if os.access(folder, os.W_OK):
            return folder
    with suppress(OSError):
        here = Checkout.at(root)
        for folder, checkout in all_histories():
            if checkout.has_moved_to(here):
                return folder.rename(usual)
    return None


def create_folder(root: Path) -> Path:
    """Without a home that can be written, as in many containers, it lies in the project."""
    try:
        (folder := _usual_folder(root)).parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        folder.touch()  # It may be root's, after `sudo`.
    except OSError:
        (folder := state_folder(root) / "history").mkdir(0o700, exist_ok=True)
    return folder


def note_checkout(folder: Path, root: Path) -> None:
    data, path = json.dumps(Checkout.at(root)).encode(), folder / _CHECKOUT
    if not path.exists() or path.read_bytes() != data:
        with system.atomic_replace(path) as file:
            file.write(data)


def all_histories() -> Iterator[tuple[Path, Checkout]]:
    for path in _histories().glob(f"*/{_CHECKOUT}"):
        with suppress(OSError, ValueError, TypeError):
            yield path.parent, Checkout(*json.loads(path.read_bytes()))


def _usual_folder(root: Path) -> Path:
    return _histories() / digest([os.fsencode(root)])


def _histories() -> Path:
    # platformdirs would ignore XDG_STATE_HOME on Windows.
    if not os.path.isabs(state := os.environ.get("XDG_STATE_HOME", "")):
        usual = {"win32": "~/AppData/Local", "darwin": "~/Library/Application Support"}
        state = os.path.expanduser(usual.get(sys.platform, "~/.local/state"))
    return Path(os.path.abspath(state), "zipoverlay", "history")
