"""What a server does for a Yarn project, beside showing the view."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import zipoverlay
from zipoverlay import system, vfs
from zipoverlay.errors import ZipOverlayError
from zipoverlay.history.recorder import Recorder
from zipoverlay.migrations import layouts as old_layouts
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.project import locks, recovery
from zipoverlay.server.choice import BACKEND
from zipoverlay.server.plan import MountPlan
from zipoverlay.server.service import Service, make_folder
from zipoverlay.view import Folder
from zipoverlay.yarn.preferences import read_preferences
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.settings import RESOLVED_VARIABLE

# The longest wait for `git init` to fill the `.git` that it has made. `objects` comes last.
_GIT_INIT_SECONDS = 5
# Importing watchdog would hold up a short command. The first poll finds what was missed.
_FIRST_WATCH_SECONDS = 0.2
_UNWATCHED_POLL_SECONDS = 1
# The clean-up writes in the project's folder, which would make a delete that is under way fail.
_DELETION_SECONDS = 1


class ProjectService(Service):
    """The part that is the same on every linker: the lock, the manifest's zips and the history."""

    CLEAN_UP = "zipoverlay.project.recovery"

    def __init__(self, plan: MountPlan, source: str, on_change: Callable[[], None]) -> None:
        super().__init__(plan, source, on_change)
        assert plan.project is not None
        self.project = plan.project
        self._lock: system.Lock | None = None
        self._recorder: Recorder | None = None
        self._identity = system.identity(os.stat(self.project.root))
        self._fingerprint = self._config_fingerprint()
        self._manifest_version: object = None
        self._was_deleted = False
        self._woken, self._stopped = threading.Event(), threading.Event()

    def start(self) -> None:
        plan, project = self.plan, self.project
        os.environ.pop(RESOLVED_VARIABLE, None)  # The server outlives that Yarn's settings.
        self._manifest_version = self._versions()
        if not (manifest := project.read_manifest()).is_complete:
            raise project.incomplete()
        self.catalog = ProjectCatalog(manifest, remote=plan.remote, fetch_ahead=True)
        self._shown_data = manifest.data  # Empty after an `update` that failed at some step.
        if plan.options.overlay:
            for folder in self.catalog.folders():
                vfs.require_apart(folder, plan.overlay)
        make_folder(project.view.parent)
        with locks.exclusive_project_lock(project, locks.PROBE_SECONDS) as is_alone:
            if is_alone:
                recovery.take_back(project)
        self._lock = locks.shared_project_lock(project)
        old_layouts.sync_unpacked_to_overlay(project, plan.overlay, clear=True)
        self.apply(is_alone=is_alone)
        self._recorder = Recorder(project, plan.overlay)
        threading.Thread(target=self._watch_root, name="project", daemon=True).start()

    def apply(self, *, is_alone: bool) -> None:
        """Show the packages, and have programs find them. `is_alone` if no other server runs."""
        raise NotImplementedError

    def update(self, *, has_new_packages: bool) -> None:
        """The manifest has been written, and the catalog has it."""
        raise NotImplementedError

    def show_packages(self, describe: Callable[[], Folder]) -> None:
        view = self.show(self.catalog, describe)
        view.tree.on_commit = lambda layers: self._note_change()
        view.tree.on_outside_change = self._note_change

    def sync(self) -> None:
        self._keep_lock()
        self.follow()
        super().sync()

    def follow(self) -> None:
        if (versions := self._versions()) == self._manifest_version:
            return
        project = Project(self.project.root)
        if project.linker != self.project.linker or not project.manifest_path.exists():
            return
        if (manifest := project.read_manifest()).is_complete:
            is_new = manifest.data != self._shown_data
            self.project, self._shown_data = project, b""
            self.view.run(self.catalog.update, manifest)
            self.update(has_new_packages=is_new)
            self._shown_data, self._manifest_version = manifest.data, versions

    def catch_up(self) -> None:
        self._note_change()
        super().catch_up()

    def is_gone(self) -> bool:
        """Whether the project has been deleted, or moved away."""
        with suppress(OSError):
            return system.identity(os.stat(self.project.root)) != self._identity
        return True

    def changed_settings(self, environment: Mapping[str, str]) -> dict[str, object]:
        now, changed = self._config_fingerprint(), super().changed_settings(environment)
        if self.project.has_tree:  # It keeps its back end for a hook that lacks the variable.
            changed.pop(BACKEND, None)
        return {name: True for name in now if now[name] != self._fingerprint[name]} | changed

    def stop(self) -> None:
        self._stopped.set()
        self._woken.set()
        self._was_deleted = self._lock is not None and not self._is_intact()
        try:
            super().stop()
        finally:
            if self._lock is not None:
                self.catalog.close()
                self._lock.release()
                if not self._was_deleted:
                    self._take_back()

    def close(self) -> None:
        if self._recorder is not None:
            self._recorder.close()
        super().close()
        if self._was_deleted:
            time.sleep(_DELETION_SECONDS)
            self._take_back()

    def _is_intact(self) -> bool:
        """False while someone deletes the view, and perhaps the project around it."""
        return not self.is_gone() and (self._recorder is None or self.is_in_place())

    def _take_back(self) -> None:
        recovery.take_back_if_unused(Project(self.project.root), locks.PROBE_SECONDS)

    def _note_change(self) -> None:
        if self._recorder is not None:
            self._recorder.changed()

    def _versions(self) -> object:
        return [*map(system.file_version, {self.project.manifest_path, *self.project.pnp_files})]

    def _config_fingerprint(self) -> dict[str, object]:
        """The settings that a new server would read, apart from the environment."""
        root, settings = self.project.root, None
        with suppress(OSError, ZipOverlayError):
            settings = read_preferences(root)
        return {
            '"zipoverlay" in package.json': settings,
            "nodeLinker": Project(root).linker,
            "the installed zipoverlay": system.file_version(zipoverlay.__file__),
        }

    def _watch_root(self) -> None:
        """Wake the server whenever git, Yarn or a delete may have changed the project.

        A Yarn with no plugin writes its own manifest, which must be redirected before Node starts.
        """
        watch = vfs.FolderWatch(str(self.project.root), self._woken.set, recursive=False)
        git = self.project.root / ".git"
        self._stopped.wait(_FIRST_WATCH_SECONDS)
        while not self._stopped.is_set():
            names = watch.poll()
            if (names is None or b".git" in names) and os.path.isdir(git):
                deadline = time.monotonic() + _GIT_INIT_SECONDS
                system.wait_until(lambda: (git / "objects").exists() or not git.exists(), deadline)
            if names is None or any(
                name.startswith((b".pnp", b".git", b".yarn")) for name in names
            ):
                self.on_change()
            self._woken.wait(None if watch.listening else _UNWATCHED_POLL_SECONDS)
            self._woken.clear()
        watch.stop()

    def _keep_lock(self) -> None:
        """After `rm -rf .yarn` and an install, our lock is on a folder that is gone."""
        assert self._lock is not None
        with suppress(OSError):
            if not self._lock.is_at(self.project.view.parent):
                self._lock.release()
                self._lock = locks.shared_project_lock(self.project)
