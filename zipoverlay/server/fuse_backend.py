"""The `fuse` back end in a server: its mounts, and the threads that serve them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from zipoverlay import system, vfs
from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse import borrowing, mounting, table
from zipoverlay.fuse.filesystem import Filesystem
from zipoverlay.fuse.session import Session
from zipoverlay.server import mounts
from zipoverlay.server.plan import Plan
from zipoverlay.view import View

# Starting the watcher holds up other work, so it is done while the first command's Node boots.
_WATCH_DELAY_SECONDS = 0.005


class FuseBackend:
    is_polled = False

    def __init__(
        self,
        plan: Plan,
        source: str,
        view: View,
        guard: Callable[[int], None],
        on_unmount: Callable[[], None],
        gives_way: Callable[[], bool],
        on_wish_to_go: Callable[[], None],
    ) -> None:
        """`guard` gets the connection. It may fork, as there is no watcher yet to import anything.

        `on_unmount` is called when any mount may have gone.

        `gives_way` is asked when a program starts to delete the view. If it agrees, the view lets
        it, and then leaves the file tree. `on_wish_to_go` is called when another user or container
        wants the mount point.
        """
        self._source = source
        self._tree = view.tree
        self._watcher: vfs.Watcher | None = None
        self._allow_other = plan.options.allow_other
        self._on_unmount = on_unmount
        self._listener: threading.Thread | None = None
        self._on_wish_to_go = on_wish_to_go
        self._threads: list[threading.Thread] = []
        system.clear_umask()  # The kernel applies each caller's own.
        folder = system.link_destination(plan.mountpoint) or plan.mountpoint
        self._mount, device = self.mount(folder, read_only=plan.options.read_only)
        try:
            self._filesystem = Filesystem(
                device,
                view,
                mountpoint=None if plan.options.read_only else folder,
                on_delete=gives_way,
                detach=self._give_way,
            )
            self.serve(self._filesystem.session, then=on_unmount)
            guard(device)
        except BaseException:
            self.stop()
            raise
        threading.Thread(target=self._follow_table, name="mount table", daemon=True).start()

    def mount(self, path: str, *, read_only: bool) -> tuple[table.Mount, int]:
        """A mount of this server, and the descriptor to serve."""
        fd = mounting.mount(path, self._source, read_only=read_only, allow_other=self._allow_other)
        mount = table.at(path)
        if mount is None:
            raise ZipOverlayError(f"{path} was moved or deleted during the mount: try again")
        return mount, fd

    def serve(self, session: Session, then: Callable[[], None]) -> None:
        def serve() -> None:
            try:
                session.serve()
            finally:
                then()

        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._threads.append(threading.Thread(target=serve, name="fuse", daemon=True))
        self._threads[-1].start()

    def refresh(self) -> None:
        self._filesystem.refresh()

    def sync(self) -> None:
        """Writers wait until the kernel shows their changes, so only the watcher is missing."""
        self._start_watcher()

    def catch_up(self) -> None:
        self._filesystem.catch_up()

    def poll(self) -> None:
        """Nothing: the kernel asks."""

    def take_in(self) -> None:
        """Nothing: a write reaches the overlay before it returns."""

    def watch_project(self, is_going: Callable[[], bool] | None) -> None:
        self._filesystem.watch_project(is_going)
        if is_going is not None and self._listener is None:
            self._start_watcher()
            self._listener = threading.Thread(target=self._follow_wishes, daemon=True)
            self._listener.start()

    def is_in_place(self) -> bool:
        return self._mount in table.listed() and not self._filesystem.session.has_ended

    def is_borrowed(self) -> bool:
        return borrowing.is_borrowed(self._mount)

    def requests(self) -> dict[str, int]:
        return self._filesystem.session.counts()

    def stop(self) -> None:
        mounts.detach(self._mount)

    def finish(self, timeout: float) -> bool:
        while self._threads:
            self._threads[-1].join(timeout)
            if self._threads[-1].is_alive():
                return False
            self._threads.pop()
        if self._watcher is not None:
            self._watcher.stop(wait=False)
        return True

    def _start_watcher(self) -> None:
        self._watcher = self._watcher or vfs.Watcher(self._tree, _WATCH_DELAY_SECONDS)

    def _follow_wishes(self) -> None:
        for _ in borrowing.wishes_to_go(self._mount):
            self._on_wish_to_go()

    def _give_way(self) -> None:
        """The deleter has emptied the view, and expects the folder under it to be empty too."""
        self.stop()
        with suppress(OSError):  # What `hoisted` keeps there, so that its link never dangles.
            os.rmdir(os.path.join(self._mount.path, "node_modules"))

    def _follow_table(self) -> None:
        """A mount that is detached while in use keeps its connection, so that tells nothing."""
        for _ in table.changes():
            self._on_unmount()
