"""The `copy` back end in a server: when the copy is written, and when its changes are taken in."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable

from zipoverlay import copy, vfs
from zipoverlay.errors import ZipOverlayError
from zipoverlay.server.inner_view import LAYOUT
from zipoverlay.server.plan import Plan
from zipoverlay.view import View
from zipoverlay.yarn.redirection import READY

_POLL_SECONDS = 0.5
# A larger copy is polled less often, so as to take this share of a core.
_POLL_SHARE = 0.03
_LONGEST_POLL_SECONDS = 2
_TAKE_IN_SHARE = 0.1
# Only writers in other containers need the watcher, which a short run is quicker without.
_WATCH_AFTER_SECONDS = 1


class CopyBackend:
    is_polled = True

    def __init__(self, plan: Plan, view: View) -> None:
        self._plan = plan
        self._view = view
        self._next_poll = 0.0
        self._is_idle = self._was_told = False
        self._require_same_terms()
        self._copy = copy.Copy(view, plan.mountpoint)
        self._write_out()
        self._fresh_until = self._next_take_in = time.monotonic() + _POLL_SECONDS
        self._watcher = vfs.Watcher(view.tree, _WATCH_AFTER_SECONDS)

    def refresh(self) -> None:
        self._view.refresh()
        self._write_out()

    def sync(self) -> None:
        """The first call is for the command that has just waited for the copy to be written."""
        is_fresh, self._fresh_until = time.monotonic() < self._fresh_until, 0.0
        if self._was_told or not is_fresh:
            self._write_out()

    def poll(self) -> None:
        if time.monotonic() >= self._next_poll:
            started = time.thread_time()
            self._copy.catch_up(look=True)
            pause = (time.thread_time() - started) / _POLL_SHARE
            pause = min(max(_POLL_SECONDS, pause), _LONGEST_POLL_SECONDS)
            self._next_poll = time.monotonic() + pause
        # This copy lies in `node_modules`, which people delete without a second thought.
        if self._plan.options.node_modules == LAYOUT and time.monotonic() >= self._next_take_in:
            started = time.thread_time()
            self._copy.take_in_early()
            pause = (time.thread_time() - started) / _TAKE_IN_SHARE
            self._next_take_in = time.monotonic() + max(_POLL_SECONDS, pause)

    def take_in(self) -> None:
        self._copy.take_in()

    def watch_project(self, is_going: Callable[[], bool] | None) -> None:
        """A copy is deleted like any folder, as long as nothing writes it meanwhile."""
        self._is_idle = is_going is not None

    def is_in_place(self) -> bool:
        return True

    def is_borrowed(self) -> bool:
        """Never: whoever cannot reach this server starts another on the same copy."""
        return False

    def requests(self) -> dict[str, int]:
        return {}

    def stop(self) -> None:
        """A project's copy stays for the next run. A plain one goes, as a mount would."""
        if self._plan.project is None:
            copy.drop(self._plan.mountpoint, keep_folder=True)

    def finish(self, timeout: float) -> bool:
        self._watcher.stop(wait=False)
        return True

    def _write_out(self) -> None:
        self._copy.write_out()
        self._next_poll = time.monotonic() + _POLL_SECONDS
        ready = os.path.join(self._plan.mountpoint, READY)
        if self._plan.project is not None and not os.path.exists(ready):
            with copy.explained(self._plan.mountpoint), open(ready, "w", encoding="ascii") as file:
                file.write(f"{self._terms()}\n{json.dumps(self._plan.mountpoint)}")

    def catch_up(self) -> None:
        self._was_told = True
        if not self._is_idle:
            self._copy.catch_up()

    def _terms(self) -> str:
        """What servers must agree on to share a copy. A container has the project elsewhere."""
        plan = self._plan
        usual = plan.project is not None and plan.overlay == str(plan.project.overlay)
        overlay = None if usual else plan.overlay
        return json.dumps([overlay, plan.options.read_only, plan.options.node_modules])

    def _require_same_terms(self) -> None:
        try:
            with open(os.path.join(self._plan.mountpoint, READY), encoding="ascii") as file:
                theirs = file.readline().rstrip()
        except FileNotFoundError:
            return
        if theirs and theirs != self._terms():
            raise ZipOverlayError(
                f"{self._plan.mountpoint} is in use in another container, with another --overlay, "
                "--read-only or --node-modules: use the same, or wait until that has ended"
            )
