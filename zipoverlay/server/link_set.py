"""Symlinks that a server puts in the project, recorded so that any process can take them away.

The record is a folder in `.yarn`, so it survives whatever the links survive, and moves with the
project. Each server that uses the links holds a shared lock on it: a host and its container see the
same links, and only the last to leave removes them.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.project import Project, inner_view

_RECORD = "links.json"
_GITIGNORE = ".gitignore"
_IGNORE_ALL = b"# zipoverlay's links, which go with its mount\n*\n"
_LOCK_SECONDS = 3


class LinkSet:
    """One kind of link. Each lies in a *base* folder, such as a `node_modules`, or is one."""

    def __init__(self, project: Project, name: str) -> None:
        self._root = os.path.realpath(project.root)
        #: Holds the record, and whatever else the owner of the links must find after a crash.
        self.folder = str(project.view.parent / f".{name}-links")
        self._views = str(project.view), inner_view(project.root)
        self._lock: system.Lock | None = None
        #: What the links are for. Servers can share them only if they agree on it.
        self.purpose: str | None = None
        #: The paths of the links, by their base.
        self.recorded: dict[str, set[str]] = {}

    def join(self) -> None:
        """Become one of the servers that use the links."""
        while self._lock is None:
            make_folders(self.folder)
            with suppress(FileNotFoundError):  # The last user has just removed it.
                self._lock = system.lock(self.folder, shared=True, timeout=_LOCK_SECONDS)
                if self._lock is None:
                    raise ZipOverlayError(f"another process keeps {self.folder} locked: end it")
        _ignore(self.folder)
        self.read()

    def read(self) -> None:
        self.purpose, self.recorded = None, {}
        # Without a record, the links into the view are still known by where they lead.
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            record = json.loads(Path(self.folder, _RECORD).read_bytes())
            for relative, names in record["links"].items():
                base = os.path.normpath(os.path.join(self._root, relative))
                self.recorded[base] = {os.path.normpath(os.path.join(base, n)) for n in names}
            self.purpose = record["purpose"]

    def leads_into_view(self, path: str) -> bool:
        target = system.link_destination(path)
        return target is not None and any(map(Path(target).is_relative_to, self._views))

    def adopt(self, base: str, wanted: Mapping[str, str]) -> None:
        """Until the next `read`, count as own the links that are already as `wanted`."""
        found = {path for path, target in wanted.items() if system.link_destination(path) == target}
        self.recorded[base] = self.recorded.get(base, set()) | found

    def is_own(self, base: str, path: str) -> bool:
        """Whether `path` is one of these links, or a folder with nothing else in it."""
        if system.is_link(path):
            return path in self.recorded.get(base, ()) or self.leads_into_view(path)
        if not os.path.isdir(path):
            return path == os.path.join(base, _GITIGNORE) and _is_our_gitignore(base)
        inside = os.listdir(path)
        return bool(inside) and all(self.is_own(base, os.path.join(path, n)) for n in inside)

    def place(self, purpose: str, wanted: Mapping[str, Mapping[str, str]]) -> list[str]:
        """Make the `wanted` links, given as base, path and target, and remove the others.

        Returns the paths at which something else lies.
        """
        if not os.path.isdir(self.folder):  # `git clean` has been here.
            self.leave()
        self.join()
        for base, paths in self.recorded.items():
            if unwanted := paths - wanted.get(base, {}).keys():
                _remove(base, unwanted)
        ours = {path for paths in self.recorded.values() for path in paths}
        listed = {base: set(links) for base, links in wanted.items()}
        if (purpose, listed) != (self.purpose, self.recorded):
            self._write(purpose, listed)
        blocked = [
            path
            for base, links in wanted.items()
            for path in _make(base, links, lambda path: path in ours or self.leads_into_view(path))
            if os.path.lexists(path)
        ]
        if blocked:
            self._write(
                purpose, {base: paths.difference(blocked) for base, paths in listed.items()}
            )
        return blocked

    def leave(self) -> None:
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    def clear(self, empty_folder: Callable[[], None] = lambda: None) -> None:
        """Remove the links and `folder`, unless another server uses them.

        `empty_folder` is called in between, to save what else is there.
        """
        self.leave()
        try:
            lock = system.lock(self.folder)
        except FileNotFoundError:
            return
        if lock is not None:
            with lock:
                self.read()
                for base, paths in self.recorded.items():
                    _remove(base, paths)
                empty_folder()
                system.remove_tree(self.folder)

    def _write(self, purpose: str, listed: dict[str, set[str]]) -> None:
        links = {
            os.path.relpath(base, self._root): sorted(path[len(base) + 1 :] for path in paths)
            for base, paths in listed.items()
        }
        with system.atomic_replace(os.path.join(self.folder, _RECORD), 0o644) as file:
            file.write(json.dumps({"purpose": purpose, "links": links}).encode())
        self.purpose, self.recorded = purpose, listed


def _make(base: str, links: Mapping[str, str], is_ours: Callable[[str], bool]) -> Iterator[str]:
    """Yields the paths that could not be made."""
    folders = {os.path.dirname(base)}
    if not os.path.isdir(os.path.dirname(base)):  # Its workspace is on its way out.
        return
    if system.is_link(base) and base not in links:
        yield base
        return
    for path, target in links.items():
        try:
            if (folder := os.path.dirname(path)) not in folders:
                make_folders(folder)
                folders.add(folder)
            if path == base and not system.is_link(path):
                _remove(base, set())
            if system.is_link(path):
                if system.link_destination(path) == target:
                    continue
                if is_ours(path):
                    system.remove_link(path)
            system.place_link(path, target)
        except (FileExistsError, NotADirectoryError):
            if system.link_destination(path) != target:  # Or another server was quicker.
                yield path
        except FileNotFoundError:
            pass  # An install is deleting the folder, and the links are placed again after it.
    if links and base not in links:
        _ignore(base)


def _remove(base: str, paths: set[str]) -> None:
    """Remove links, and the folders that this empties."""
    if base in paths and system.is_link(base):
        system.remove_link(base)
    if system.is_link(base):  # Nothing is ever deleted through a link.
        return
    for path in paths:
        with suppress(FileNotFoundError):
            if system.is_link(path):
                system.remove_link(path)
    for folder in sorted({os.path.dirname(path) for path in paths - {base}}, reverse=True):
        with suppress(OSError):
            while folder != base:
                os.rmdir(folder)
                folder = os.path.dirname(folder)
    with suppress(OSError):
        if _is_our_gitignore(base):
            os.unlink(os.path.join(base, _GITIGNORE))
        os.rmdir(base)


def make_folders(path: str) -> None:
    """With a mode of their own, since a server runs with no umask."""
    if not os.path.isdir(path):
        make_folders(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path, 0o755)


def _ignore(folder: str) -> None:
    path = Path(folder, _GITIGNORE)
    with suppress(FileExistsError, FileNotFoundError):
        path.touch(0o644, exist_ok=False)
        path.write_bytes(_IGNORE_ALL)


def _is_our_gitignore(folder: str) -> bool:
    """A power cut leaves a new file empty."""
    try:
        return Path(folder, _GITIGNORE).read_bytes() in (_IGNORE_ALL, b"")
    except OSError:
        return False
