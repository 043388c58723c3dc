"""What a server runs for a plan: the overlay's tree, the view over it, and a back end."""

import os
from collections.abc import Callable, Mapping

from zipoverlay import system, vfs
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError
from zipoverlay.server import control, guardian
from zipoverlay.server.plan import MountPlan
from zipoverlay.view import Backend, Folder, View
from zipoverlay.view.project import plain_view

#: The variables that a server reads as it starts.
_VARIABLES = [
    f"ZIPOVERLAY_{name}"
    for name in (
        *("ALLOW_UNVERIFIED", "BACKEND", "REMOTE"),
        *("REMOTE_AHEAD", "REMOTE_MAX_BYTES", "REMOTE_TIMEOUT", "REMOTE_TOKEN"),
    )
]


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
        self._guardian: system.Standby | None = None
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
            vfs.StoredLayer(tree.layer_folder(archive)).require_known_format()
        view = View(tree, describe, own_mounts=[plan.mountpoint])
        backend = self._make_backend(view)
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

    def changed_settings(self, environment: Mapping[str, str]) -> dict[str, object]:
        """The settings that would differ if a client with this environment started a server."""
        return {
            name: environment.get(name)
            for name in _VARIABLES
            if environment.get(name, "") != os.environ.get(name, "")
        }

    def counts(self) -> dict[str, int]:
        return self.backend.counts() if self._shown else {}

    def stop(self) -> None:
        try:
            if self._shown:
                self.backend.stop()
        finally:
            self._replace_guardian(None)

    def finish(self, timeout: float) -> bool:
        return all(backend.finish(timeout) for _, backend in self._shown)

    def close(self) -> None:
        for view, _ in self._shown:
            view.close()

    def _make_backend(self, view: View) -> Backend:
        site = self.plan.site
        left = None if site.in_place else projects.view_store(site.folder)
        if self.plan.backend.name == "copy":
            from zipoverlay.copy.backend import CopyBackend

            # A mount would hide the files of a folder, where a copy would mix with them.
            if not (site.is_project or left) and os.listdir(site.folder):
                raise ZipOverlayError(
                    f"{site.folder} is not empty, as a copy needs it: name another MOUNTPOINT"
                )
            self._guard({})
            return CopyBackend(view, site, self.on_change)

        from zipoverlay.fuse.backend import FuseBackend

        if left is not None:
            from zipoverlay.copy import passes

            passes.sync_to_overlay(left)  # The mount is about to hide it.
        others, on_change = self.plan.options.allow_other, self.on_change
        return FuseBackend(
            view, site, self._source, allow_other=others, guard=self._guard, on_change=on_change
        )

    def _guard(self, devices: Mapping[int, str]) -> None:
        root = str(self.plan.project.root) if self.plan.project else None
        self._replace_guardian(guardian.start(self.CLEAN_UP, self._source, root, devices))

    def _replace_guardian(self, successor: system.Standby | None) -> None:
        if self._guardian is not None:
            self._guardian.dismiss()
        self._guardian = successor


def make_folder(path: str | os.PathLike[str]) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise ZipOverlayError(
            f"cannot create {path} ({error.strerror}): make its parent folder writable"
        ) from None
