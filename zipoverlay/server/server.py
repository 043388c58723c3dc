"""The server process: who is using the mount, and when it ends."""

from __future__ import annotations

import gc
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from zipoverlay import errors
from zipoverlay.errors import ZipOverlayError
from zipoverlay.server import mounts
from zipoverlay.server.control import Channel, Message, address
from zipoverlay.server.guardian import Guardian
from zipoverlay.server.mounted import Mounted
from zipoverlay.server.plan import Plan

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# How long a server that was told to end still serves programs that have files open.
_GRACE_SECONDS = 0.5
# A tool that probes a damaged zip meets the same error hundreds of times.
_REPEAT_SECONDS = 30
_MOST_FILES = 65536
_ALLOCATIONS_PER_COLLECTION = 200_000


class Server:
    """Decisions are made on the main thread, one event at a time."""

    def __init__(self, plan: Plan, claim: mounts.Claim, *, foreground: bool) -> None:
        self._plan = plan
        self._claim = claim
        self._source = mounts.new_source()
        self._events: SimpleQueue[tuple[Channel | None, Message | None]] = SimpleQueue()
        self._mounted = Mounted(plan, self._source, lambda: self._events.put((None, None)))
        self._leases: set[Channel] = set()
        #: The command that is waiting for the mount.
        self._starter: Channel | None = None
        self._kept = self._foreground = foreground
        self._signalled = self._forced = False
        self._reported: dict[str, float] = {}

    def run(self, starter: Channel | None, on_ready: Callable[[], None] = lambda: None) -> None:
        """Mount, serve until nobody needs the mount, and unmount."""
        self._prepare_process()
        self._starter = starter
        guardian = Guardian(self._source, self._claim)
        listener, last = socket.socket(socket.AF_UNIX), None
        try:
            listener.bind(address(self._source))
            listener.listen(128)
            self._make_mountpoint()
            os.umask(0)  # The kernel applies each caller's own.
            self._mounted.start()
            if self._foreground:
                self._spawn(self._end_when_detached)
            on_ready()
            if starter is not None:
                # Before anyone else's: a visitor that leaves must not find the server unneeded.
                self._starter = None
                self._decide(starter, starter.receive())
                self._spawn(self._listen_to, starter)
            self._spawn(self._accept, listener)
            while self._is_needed():
                last, message = self._events.get()
                if last is None:
                    break
                self._decide(last, message)
        finally:
            self._mounted.unmount()
            if self._plan.project is not None:
                with suppress(OSError):  # It is still there if the mount failed.
                    os.rmdir(self._plan.mountpoint)
            guardian.dismiss()
            self._claim.release()
        if last is not None:
            last.send(mounted=False)
        for channel in self._leases:
            channel.hang_up()
        self._turn_away(listener)
        self._mounted.finish(_GRACE_SECONDS if self._signalled or self._foreground else None)

    def _prepare_process(self) -> None:
        os.chdir("/")
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
        for number in _STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN or not self._foreground:
                signal.signal(number, self._on_signal)
        errors.report_to(self._report)
        # A listing allocates several lasting objects for each file, and hardly any cycles. At the
        # default rate, looking for those takes a fifth of the server's time.
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)

    def _on_signal(self, number: int, frame: object) -> None:
        self._signalled = True
        self._events.put((None, None))

    def _end_when_detached(self) -> None:
        """After someone's `umount -l` of the view, the covered manifest would lead nowhere."""
        mounts.wait_until_detached(self._source)
        self._events.put((None, None))

    def _make_mountpoint(self) -> None:
        try:
            os.makedirs(self._plan.mountpoint, exist_ok=True)
        except OSError as error:
            raise ZipOverlayError(
                f"cannot create {self._plan.mountpoint} ({error.strerror}): "
                "make its parent folder writable"
            ) from None

    def _decide(self, channel: Channel, message: Message | None) -> None:
        wish = message.get("do") if message else "leave"
        if wish == "lease":
            self._leases.add(channel)
        elif wish == "keep":
            if not self._kept:
                self._spawn(self._end_when_detached)
            self._kept = True
        elif wish in ("leave", "release"):
            self._leases.discard(channel)
        elif wish == "unmount":
            self._kept = False
            self._forced = bool(message and message.get("force"))
        if message is None:
            channel.close()
        elif self._is_needed():
            channel.send(mounted=True, **self._describe())

    def _is_needed(self) -> bool:
        return self._kept or (bool(self._leases) and not self._forced)

    def _describe(self) -> Message:
        return {
            "pid": os.getpid(),
            "options": self._plan.options._replace(overlay=self._plan.overlay)._asdict(),
            "cache": self._plan.cache,
            "kept": self._kept,
            "runs": len(self._leases),
            "requests": self._mounted.requests(),
        }

    def _report(self, message: str, details: str) -> None:
        """To the log, and to the terminal of every `run`."""
        now = time.monotonic()
        if now - self._reported.get(message, -_REPEAT_SECONDS) < _REPEAT_SECONDS:
            return
        self._reported = {m: t for m, t in self._reported.items() if now - t < _REPEAT_SECONDS}
        self._reported[message] = now
        with suppress(OSError):
            sys.stderr.write(f"zipoverlay: {errors.printable(message)}\n{details}")
            sys.stderr.flush()
        for channel in [self._starter] if self._starter else list(self._leases):
            channel.send(notice=message)

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                self._spawn(self._listen_to, Channel(listener.accept()[0]))

    def _listen_to(self, channel: Channel) -> None:
        while (message := channel.receive()) is not None:
            self._events.put((channel, message))
        self._events.put((channel, None))

    def _turn_away(self, listener: socket.socket) -> None:
        """Tell whoever came too late to start a server of their own."""
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)
        listener.close()

        def refuse() -> None:
            while True:
                channel, _ = self._events.get()
                if channel is not None:
                    channel.send(mounted=False)
                elif self._signalled:
                    time.sleep(_GRACE_SECONDS)
                    os._exit(0)

        self._spawn(refuse)

    @staticmethod
    def _spawn(target: Callable[..., None], *arguments: object) -> None:
        threading.Thread(target=target, args=arguments, daemon=True).start()
