"""Saving a history while a server runs."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from zipoverlay import system, vfs
from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.project import Project, state_path
from zipoverlay.yarn.settings import unplugged_folder

_DELAY_SECONDS = 1
_LONGEST_SAVE_SECONDS = 120
_CLOSE_SECONDS = 5
_MOST_STAMPED = 500


class Recorder:
    """Saves one second after the first change. It watches unplugged folders itself.

    Each save is a process of its own. On a thread, comparing and hashing would hold the
    interpreter's lock against the server's requests.
    """

    def __init__(self, project: Project, overlay: str | os.PathLike[str]) -> None:
        self._root, self._overlay = project.root, os.fspath(overlay)
        self._due: float | None = None
        self._saved_layers: list[str] | None = []  # So a project with no edits starts no save.
        self._has_unplugged_changes = False
        self._wake, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        self._thread.start()

    def changed(self) -> None:
        """Call it after a change, from any thread."""
        if self._due is None:
            self._due = time.monotonic() + _DELAY_SECONDS
            self._wake.set()

    def close(self) -> None:
        """Save any pending change. A save that takes long is left to finish by itself."""
        self._closed.set()
        self._wake.set()
        self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        folder = self._root / ".yarn/unplugged"
        with suppress(ZipOverlayError):
            folder = unplugged_folder(self._root)
        watch = vfs.FolderWatch(str(folder), self._unplugged_changed, recursive=True)
        # A short command pays neither for the watch nor for the first save.
        while not self._closed.wait(self._due - time.monotonic() if self._due else _DELAY_SECONDS):
            self._due = None
            was_unwatched = watch.poll() is None
            if not watch.listening:  # After a flood of events, it starts again at the next call.
                watch.poll()
            if was_unwatched and folder.exists():
                self._has_unplugged_changes = True
            self._save()
            while self._due is None and not self._closed.is_set():
                self._wake.wait()
                self._wake.clear()
        watch.stop()
        if self._due is not None:
            self._save()

    def _unplugged_changed(self) -> None:
        self._has_unplugged_changes = True
        self.changed()

    def _save(self) -> None:
        layers = self._stamp_layers()
        if layers is not None and layers == self._saved_layers and not self._has_unplugged_changes:
            return  # Only caches have changed.
        self._has_unplugged_changes, self._saved_layers = False, None
        with suppress(OSError, subprocess.SubprocessError):
            subprocess.run(
                [sys.executable, "-m", "zipoverlay.history", self._root, self._overlay],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=system.python_environment(),
                timeout=_LONGEST_SAVE_SECONDS,
                check=True,
            )
            self._saved_layers = layers

    def _stamp_layers(self) -> list[str] | None:
        """Each layer's stamp. None if equal stamps would not prove that nothing has changed."""
        from zipoverlay.history.stamps import stamp

        # The other linkers' unplugged packages lie in `node_modules`, where nothing watches them.
        if not (state_path(self._root) / "unplugged").exists():
            with suppress(OSError):
                layers = sorted(Path(self._overlay).glob("*.zip"))
                stamps = [stamp(str(layer), most_files=_MOST_STAMPED) for layer in layers]
                return stamps if all(stamps) else None
        return None
