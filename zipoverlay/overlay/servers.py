"""How a writer has live servers read the journal, and waits until their back ends show it.

A *near* server shares the writer's runtime folder, and is pinged through a socket there. Any other
is reached through the overlay: each server shows, as a watermark on that folder, the time up to
which it has caught up, and catches up whenever its watcher sees the folder touched. The
time is the wall clock's, since a container can have a monotonic clock of its own.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from zipoverlay.errors import warn
from zipoverlay.overlay.doorbell import SERVERS, Doorbell
from zipoverlay.system import PingClient, PingServer, Watermark, ping_clients

_TIMEOUT_SECONDS = 3
# Two servers may each hold, for a pending request, the kernel lock that the other's invalidation
# needs. Giving up is what ends that.
_SERVER_TIMEOUT_SECONDS = 0.2
# Looking for watermarks takes system calls, so a busy writer does it only this often.
_LOOK_EVERY_SECONDS = 0.02
_POLL_SECONDS = 0.0005
# Short, since the mark above an overlay may be that of a server of its neighbour.
_FIRST_MARK_SECONDS = 0.5


class Servers:
    """The servers of one overlay, other than this process."""

    def __init__(self, overlay: str, doorbell: Doorbell) -> None:
        self._overlay = overlay
        self._doorbell = doorbell
        self._token = 0
        self._near: list[PingClient] = []
        self._watermark = Watermark(overlay)
        #: Says that a server is there, while the overlay has no folder to bear a watermark.
        self._above = Watermark(os.path.dirname(overlay))
        self._was_missing = not os.path.isdir(overlay)
        self._any_marked = False
        self._next_look = 0.0
        #: When a wait last timed out. Nobody waits again for a server that is still behind that.
        self._stalled_at = 0
        self._listening = False
        self._own: PingServer | None = None
        self._touched = threading.Event()

    def any(self) -> bool:
        if self._token != self._doorbell.tokens[SERVERS]:
            self._disconnect()
            self._token = self._doorbell.tokens[SERVERS]
            self._near = self._connect()
        if (now := time.monotonic()) >= self._next_look:
            self._next_look = now + _LOOK_EVERY_SECONDS
            self._any_marked = self._watermark.any_other_below()
        return self._any_marked or bool(self._near)

    def tell(self) -> None:
        """A server does not wait here, on the thread that serves it, but in `wait`."""
        if self._was_missing:
            self._was_missing = False
            self._wait_for_first_mark()
        if not self.any():
            return
        if self._listening:
            self._ping(self._near, 0)
        elif not self._wait(self._near, _TIMEOUT_SECONDS):
            warn(
                f"a mount of {self._overlay} has not answered for {_TIMEOUT_SECONDS} seconds, and "
                "will show this change late: if it is stuck, run `zipoverlay unmount --force`"
            )

    def wait(self) -> None:
        """Until the other servers have caught up. Any thread may call this."""
        clients = self._connect()
        self._wait(clients, _SERVER_TIMEOUT_SECONDS)
        for client in clients:
            client.close()

    def listen(self, catch_up: Callable[[], None]) -> None:
        """Become a server. `catch_up` runs on other threads, for each writer that asks."""

        def answer() -> None:
            started = time.time_ns()
            try:
                catch_up()
            except Exception as error:
                if self._listening:  # Otherwise the tree was closed under this thread.
                    warn(f"cannot follow another process's changes: {error}")
            else:
                if self._listening:
                    self._watermark.raise_to(started)

        def answer_touches() -> None:
            with closing(self._watermark):
                while self._touched.wait() and self._listening:
                    self._touched.clear()
                    answer()

        self._watermark.raise_to(time.time_ns())
        if self._was_missing:
            self._above.raise_to(1)
        self._listening, self._was_missing = True, False
        if self._doorbell.folder is not None:
            with suppress(OSError):  # Without a socket, it is far from everyone.
                self._own = PingServer(self._doorbell.folder, answer)
        self._doorbell.tokens[SERVERS] = self._doorbell.next_token()
        threading.Thread(target=answer_touches, name="far writers", daemon=True).start()

    def overlay_touched(self) -> None:
        """For the watcher: a writer may be waiting for this server."""
        self._touched.set()

    def after_fork(self) -> None:
        self._disconnect()
        self._watermark, self._touched = Watermark(self._overlay), threading.Event()
        self._above = Watermark(os.path.dirname(self._overlay))

    def close(self) -> None:
        self._disconnect()
        if self._own is not None:
            self._own.close()
        if self._listening:
            self._listening = False
            self._watermark.close()
            self._above.close()
            self._touched.set()
            self._doorbell.tokens[SERVERS] = self._doorbell.next_token()

    def _wait_for_first_mark(self) -> None:
        """The overlay is new, so a far server may need a moment to find it."""
        deadline = time.monotonic() + _FIRST_MARK_SECONDS
        if not self.any() and self._above.any_other_below():
            while not self._watermark.any_other_below() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        self._next_look = 0.0

    def _wait(self, near: list[PingClient], timeout: float) -> bool:
        """False if time ran out."""
        published, deadline = time.time_ns(), time.monotonic() + timeout
        in_time = self._ping(near, timeout)
        if not self._watermark.any_other_below(published):
            return in_time
        with suppress(OSError):
            os.utime(self._overlay)
        if self._stalled_at and self._watermark.any_other_below(self._stalled_at):
            return in_time
        while self._watermark.any_other_below(published):
            if time.monotonic() >= deadline:
                self._stalled_at = published
                return False
            time.sleep(_POLL_SECONDS)
        return in_time

    def _ping(self, clients: list[PingClient], timeout: float) -> bool:
        deadline, in_time = time.monotonic() + timeout, True
        for client in clients:
            try:
                client.ping(max(0, deadline - time.monotonic()))
            except TimeoutError:
                in_time = False
            except OSError:
                self._token = -1
        return in_time

    def _connect(self) -> list[PingClient]:
        folder = self._doorbell.folder
        return [] if folder is None else ping_clients(folder, self._own)

    def _disconnect(self) -> None:
        self._token = -1
        while self._near:
            self._near.pop().close()
