"""What a server runs for a plan: the overlay's tree, the view over it, and a back end."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from zipoverlay import vfs
from zipoverlay.errors import ZipOverlayError
from zipoverlay.server import backends, control
from zipoverlay.server.guardian import Guardian
from zipoverlay.server.plan import MountPlan
from zipoverlay.view import Backend, Folder, View
from zipoverlay.view.project import plain_view


class ChangedSetting(NamedTuple):
    name: str
    #: False if the client merely lacks a variable that the server was started with.
    is_deliberate: bool


class Service:
    """Serves a folder of zips. `zipoverlay.project` has the services of Yarn projects.

    The server calls it on the main thread, and calls `stop` also if `start` fails.
    """

    #: The module that the guardian runs.
    CLEAN_UP = "zipoverlay.server.guardian"

    def __init__(self, plan: MountPlan, source: str, on_change: Callable[[], None]) -> None:
        """Any thread may call `on_change`, to have the server look at the service again."""
        self.plan = plan
        self.on_change = on_change
        self._source = source
        self._guardian = Guardian(self.CLEAN_UP, source, plan)
        #: The last is in use. An earlier one has been stopped, and may still have open files.
        self._shown: list[tuple[View, Backend]] = []

    @property
    def backend(self) -> Backend:
        return self._shown[-1][1]

    @property
    def view(self) -> View:
        return self._shown[-1][0]

    def start(self) -> None:
        cache = self.plan.cache
        assert cache is not None
        vfs.require_apart(cache, self.plan.overlay)
        if cache == self.plan.mountpoint:
            # This path leads to the folder under the mount, where the other would lead to us.
            cache = f"/proc/self/fd/{os.open(cache, os.O_RDONLY)}"
        catalog = vfs.FolderCatalog(cache)
        make_folder(self.plan.mountpoint)
        self.show(catalog, lambda: plain_view(catalog.names()))

    def show(self, catalog: vfs.Catalog, describe: Callable[[], Folder]) -> View:
        """Start a back end, after stopping any earlier one."""
        plan = self.plan
        tree = vfs.Tree(catalog, plan.overlay, read_only=plan.options.read_only)
        for archive in vfs.stored_archives(tree):
            vfs.require_known_format(tree, archive)
        view = View(tree, describe, own_mounts=[plan.mountpoint])
        backend = backends.create(plan, view, self._source, self._guardian, self.on_change)
        for old_view, old_backend in self._shown[:]:
            if old_backend.finish(0):
                old_view.close()
                self._shown.remove((old_view, old_backend))
        self._shown.append((view, backend))
        backend.start()
        tree.servers.register(control.key_in(self._source))
        return view

    def sync(self) -> None:
        """Returns once programs find everything current. Called for each new user."""
        self.backend.sync()

    def follow(self) -> None:
        """Deal with what `on_change` was called for, if that leaves the view in place."""

    def catch_up(self) -> None:
        if self._shown:
            self.backend.catch_up()

    def is_in_place(self) -> bool:
        """False once someone has unmounted or deleted the view."""
        return self.backend.is_in_place()

    def is_gone(self) -> bool:
        """Whether there is nothing left to serve, even to a command that is running."""
        return not self.is_in_place()

    def is_obsolete(self) -> bool:
        """Whether programs have stopped looking for the view."""
        return False

    def changed_setting(self, environment: Mapping[str, str | None]) -> ChangedSetting | None:
        """What a server that a client with this environment started would do differently."""
        for name, value in environment.items():
            if os.environ.get(name, "") != (value or ""):
                return ChangedSetting(name, is_deliberate=bool(value))
        return None

    def counts(self) -> dict[str, int]:
        return self.backend.counts() if self._shown else {}

    def stop(self) -> None:
        try:
            if self._shown:
                self.backend.stop()
        finally:
            self._guardian.dismiss()

    def finish(self, timeout: float) -> bool:
        return all(backend.finish(timeout) for _, backend in self._shown)

    def close(self) -> None:
        for view, _ in self._shown:
            view.close()


def make_folder(path: str | os.PathLike[str]) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise ZipOverlayError(
            f"cannot create {path} ({error.strerror}): make its parent folder writable"
        ) from None
