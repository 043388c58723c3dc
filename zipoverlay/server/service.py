"""A plan made real: the overlay's tree, the view over it, and the back end that shows the view."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

from zipoverlay import system, vfs
from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.entries import Folder
from zipoverlay.server import control
from zipoverlay.server.backend import Backend
from zipoverlay.server.guardian import start_guardian
from zipoverlay.server.plan import Plan
from zipoverlay.view import View
from zipoverlay.view.project import plain_view


class Hooks(NamedTuple):
    """How a back end's threads reach the server. See `FuseBackend`."""

    on_unmount: Callable[[], None]
    gives_way: Callable[[], bool]
    on_wish_to_go: Callable[[], None]


class Service:
    """Serves a folder of zips. `ProjectService` adds what a Yarn project needs.

    The server calls it on the main thread, and calls `stop` also if `start` fails.
    """

    def __init__(self, plan: Plan, source: str, hooks: Hooks) -> None:
        self.plan = plan
        self.backend: Backend | None = None
        self._source = source
        self._hooks = hooks
        self._tree: vfs.Tree | None = None
        self._guardian: system.Standby | None = None

    @property
    def redirect_name(self) -> str | None:
        return None

    @property
    def is_polled(self) -> bool:
        return self.backend is not None and self.backend.is_polled

    @property
    def is_gone(self) -> bool:
        """Whether the project has been deleted, or moved away."""
        return False

    def start(self) -> None:
        cache = self.plan.cache
        assert cache is not None
        vfs.require_apart(cache, self.plan.overlay)
        if self.plan.backend.name == "copy":
            _require_room_for_copy(self.plan.mountpoint)
        elif cache == self.plan.mountpoint:
            # This path leads to the folder under the mount, where the other would lead to us.
            cache = f"/proc/self/fd/{os.open(cache, os.O_RDONLY)}"
        catalog = vfs.FolderCatalog(cache)
        self._show(catalog, lambda: plain_view(catalog.names()))

    def use(self) -> None:
        """Returns once programs find everything current. Called for each new user."""
        assert self.backend is not None
        self.backend.sync()

    def poll(self) -> None:
        assert self.backend is not None
        self.backend.poll()

    def refresh_hook_index(self, index: str) -> None:
        """A client in a git hook, with this GIT_INDEX_FILE, is about to get its answer."""

    def rest(self) -> None:
        """The server lingers, and nobody uses the view until the next `use`."""

    def follow_mounts(self) -> bool:
        """Deal with whatever others have unmounted. False if that was the view."""
        return self.backend is not None and self.backend.is_in_place()

    def stop(self, *, tidy: bool) -> None:
        """Without `tidy`, someone is deleting the project, and nothing in it is touched."""
        try:
            self._stop(tidy)
        finally:
            if self._guardian is not None:
                self._guardian.dismiss()

    def end_elsewhere(self, *, view_too: bool) -> None:
        """After `stop`, end the mounts that a container took with it when it started."""

    def close(self) -> None:
        if self._tree is not None:
            self._tree.close()

    def _stop(self, tidy: bool) -> None:
        if self.backend is not None:
            self.backend.stop()

    def _show(self, catalog: vfs.Catalog, describe: Callable[[], Folder], *covered: str) -> None:
        plan = self.plan
        make_folder(plan.mountpoint)
        self._tree = vfs.Tree(catalog, plan.overlay, read_only=plan.options.read_only)
        for archive in vfs.stored_archives(self._tree):
            vfs.require_known_format(self._tree, archive)
        if plan.backend.name == "copy":
            from zipoverlay.server.copy_backend import CopyBackend

            self.backend = CopyBackend(plan, View(self._tree, describe))
            self._guard(None)
        else:
            from zipoverlay.server.fuse_backend import FuseBackend

            _take_in_copy(plan.mountpoint)
            view = View(
                self._tree, describe, own_mounts=(os.path.realpath(plan.mountpoint), *covered)
            )
            self.backend = FuseBackend(plan, self._source, view, self._guard, *self._hooks)
        self._tree.servers.register(control.key_in(self._source))

    def _guard(self, device: int | None) -> None:
        self._guardian = start_guardian(self.plan, self._source, device)


def make_folder(path: str | os.PathLike[str]) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise ZipOverlayError(
            f"cannot create {path} ({error.strerror}): make its parent folder writable"
        ) from None


def _require_room_for_copy(folder: str) -> None:
    """A mount would hide the files of a folder, where a copy would mix with them."""
    from zipoverlay import copy

    if os.path.isdir(folder) and os.listdir(folder) and not copy.exists(folder):
        raise ZipOverlayError(f"{folder} is not empty, as a copy needs it: name another MOUNTPOINT")


def _take_in_copy(folder: str) -> None:
    """A mount is about to hide the copy that an earlier run may have left."""
    if os.listdir(folder):
        from zipoverlay import copy

        copy.take_in(folder)
