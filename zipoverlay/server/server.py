"""The server process: who is using the view, and when it ends."""

from __future__ import annotations

import gc
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue

from zipoverlay import __version__, errors, system
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.fuse.mounting import NoFuseError
from zipoverlay.server import control, mounts
from zipoverlay.server.clients import Clients, Request
from zipoverlay.server.control import Channel, Message
from zipoverlay.server.linger import Linger
from zipoverlay.server.plan import Plan, check
from zipoverlay.server.project_service import ProjectService
from zipoverlay.server.service import Hooks, Service

# How long a server that was told to end still serves programs that have files open.
_GRACE_SECONDS = 0.5
_POLL_SECONDS = 0.1
# The plugin takes its lease a moment after `serve`, however short the time to linger is.
_FIRST_LEASE_SECONDS = 10
_ALLOCATIONS_PER_COLLECTION = 200_000


def serve_starter(plan: Plan, connection: system.Connection) -> None:
    """The main function of a server in the background. Its starter makes the first wish."""
    starter = Channel(connection, plan.mountpoint)
    if (wish := starter.receive(control.TIMEOUT_SECONDS)) is None:
        return
    try:
        if not Server(plan, foreground=False).run(Request(starter, wish, threading.Event())):
            starter.send(mounted=False)
    except (ZipOverlayError, OSError) as error:
        starter.send(**_failure(error))


class Server:
    """Decisions are made on the main thread, one event at a time."""

    def __init__(self, plan: Plan, *, foreground: bool) -> None:
        self._plan = plan
        self._key = control.key_of(plan.mountpoint)
        self._source = control.new_source(self._key)
        #: None only wakes the main thread, to look at the mounts and at `_ending`.
        self._events: SimpleQueue[Request | None] = SimpleQueue()
        self._clients = Clients(plan.mountpoint, self._events.put, self._describe, self._catch_up)
        hooks = Hooks(lambda: self._events.put(None), self._gives_way, self._on_wish_to_go)
        self._service = (ProjectService if plan.project else Service)(plan, self._source, hooks)
        self._kept = self._foreground = foreground
        self._linger: Linger | None = None
        #: When an idle server ends; None while it is not idle. Changed under `_waking`.
        self._idle_until: float | None = None
        self._waking = threading.Lock()
        self._next_poll = 0.0
        self._was_used = self._ending = False
        #: Why the server ends, where that changes how.
        self._signalled = self._forced = self._deleted = self._displaced = False

    def run(self, first: Request | None, on_ready: Callable[[], None] = lambda: None) -> bool:
        """Mount, serve until nobody needs the view, and unmount. False if a rival was first."""
        with ExitStack() as stack:
            if not stack.enter_context(mounts.claim(self._key)) or mounts.at(self._plan.mountpoint):
                return False
            try:
                listener = system.Listener(self._key)
            except FileExistsError:
                return False
            stack.callback(listener.close)
            check(self._plan)
            self._prepare_process()
            self._clients.accept(listener)
            if first is not None:
                self._clients.asking = first.channel
                self._clients.add(first.channel, first)
            stack.callback(self._stop)
            self._service.start()
            if first is None:
                self._service.use()
            on_ready()
            last, answer = self._serve(first)
        self._serve_hook(last)
        if last is not None and answer:
            last.answer(**answer)
        self._clients.dismiss()
        self._finish()
        return True

    def _prepare_process(self) -> None:
        system.become_server(self._on_signal, foreground=self._foreground)
        if not self._foreground:
            with suppress(OSError):
                os.ftruncate(2, 0)  # The log is this server's from now on.
        errors.report_to(self._clients.report)
        # A listing allocates several lasting objects for each file, and hardly any cycles. At the
        # default rate, looking for those takes a fifth of the server's time.
        # Each pass over a copy does leave cycles, which must not pile up.
        gc.freeze()
        if self._plan.backend.name == "fuse":
            gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)

    def _serve(self, request: Request | None) -> tuple[Request | None, Message | None]:
        """Returns the last request, to be answered after the end, and its error if it failed."""
        while True:
            failure = None
            self._clients.asking = request and request.channel
            try:
                if request is not None:
                    self._carry_out(request.channel, request.message)
                self._keep_up()
            except (ZipOverlayError, OSError) as error:
                failure = _failure(error)
                if request is None or request.message.get("do") == "leave":
                    warn(str(error))
            if self._ending or not (self._is_wanted() or self._rest()):
                return request, failure
            self._serve_hook(request)
            if request is not None:
                request.answer(**(failure or self._describe()))
            request = self._next_request()

    def _serve_hook(self, request: Request | None) -> None:
        if request is not None and (index := request.message.get("git_index")):
            self._service.refresh_hook_index(index)

    def _next_request(self) -> Request | None:
        self._clients.asking = None
        timeout: float | None = None
        if self._idle_until is not None:
            timeout = max(0, self._idle_until - time.monotonic())
        elif self._service.is_polled or not (self._kept or self._clients.leases):
            timeout = _POLL_SECONDS
        with suppress(Empty):
            if (request := self._events.get(timeout=timeout)) is not None:
                return request
            try:
                self._ending = self._ending or not self._service.follow_mounts()
            except (ZipOverlayError, OSError) as error:
                warn(str(error))
        return None

    def _carry_out(self, channel: Channel, message: Message) -> None:
        wish, leases = message.get("do"), self._clients.leases
        if wish == "linger":
            if not self._was_used and self._plan.project is not None:
                self._linger = Linger(self._plan.project)
        elif wish == "give way":
            self._ending = self._ending or self._idle_until is not None
        elif wish in ("lease", "keep") and self._wake(message):
            self._service.use()
            self._kept = self._kept or wish == "keep"
            if wish == "lease":
                leases.add(channel)
        elif wish == "sync" and self._idle_until is None:
            self._service.use()
        elif wish in ("release", "leave") and channel in leases:
            leases.discard(channel)
            # Yarn commands nest, so only a `run` and the last one pay for a scan of a copy.
            if (message.get("take_in") or not leases) and self._is_staying():
                self._take_in()
        elif wish == "unmount":
            self._kept, self._linger = False, None
            self._ending = self._forced = bool(message.get("force"))

    def _wake(self, lease: Message) -> bool:
        """Stop being idle. False if this server ends instead."""
        with self._waking:
            if self._idle_until is not None and self._was_used and self._linger is not None:
                theirs = str(lease.get("version")), lease.get("environment") or {}
                outdated = self._linger.is_outdated(*theirs) or not self._service.follow_mounts()
                self._ending = self._ending or outdated
            self._idle_until, self._was_used = None, True
            return not self._ending

    def _keep_up(self) -> None:
        if self._service.is_gone:
            self._ending = self._deleted = True
        in_use = self._idle_until is None and self._is_wanted()
        if in_use and not self._ending and time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + _POLL_SECONDS
            self._service.poll()

    def _is_wanted(self) -> bool:
        if self._kept or self._clients.leases:
            return True
        backend = self._service.backend
        return self._idle_until is None and backend is not None and backend.is_borrowed()

    def _is_staying(self) -> bool:
        return self._linger is not None or self._is_wanted()

    def _rest(self) -> bool:
        """Become idle, or stay so. False if it is time to end."""
        if self._linger is None:
            return False
        if self._idle_until is None:
            try:
                self._service.rest()
            except (ZipOverlayError, OSError) as error:
                warn(str(error))
                return False
            seconds = self._linger.seconds if self._was_used else _FIRST_LEASE_SECONDS
            self._idle_until = time.monotonic() + seconds
        return time.monotonic() < self._idle_until

    def _gives_way(self) -> bool:
        """Someone is deleting the view, and with it the project. An idle server lets them."""
        with self._waking:
            if self._idle_until is not None:
                self._ending = self._deleted = True
            return self._deleted

    def _on_wish_to_go(self) -> None:
        with self._waking:
            if self._idle_until is not None:
                self._ending = self._displaced = True
                self._events.put(None)

    def _on_signal(self) -> None:
        self._ending = self._signalled = True
        self._events.put(None)

    def _catch_up(self) -> None:
        try:
            if self._service.backend is not None:
                self._service.backend.catch_up()
        except Exception as error:
            if not self._ending:  # Otherwise the tree was closed under this thread.
                warn(f"cannot follow another process's changes: {error}")

    def _take_in(self) -> None:
        if self._service.backend is not None:
            self._service.backend.take_in()

    def _stop(self) -> None:
        # Whatever is not taken in now stays in the copy, and the next command takes it in.
        try:
            if self._idle_until is None and not (self._forced or self._deleted):
                self._take_in()
        except (ZipOverlayError, OSError) as error:
            warn(str(error))
        finally:
            self._service.stop(tidy=not self._deleted)

    def _finish(self) -> None:
        backend = self._service.backend
        if backend is not None and not backend.finish(_GRACE_SECONDS):
            if not self._deleted:
                self._service.end_elsewhere(view_too=self._displaced)
            while not (self._signalled or self._foreground or backend.finish(_GRACE_SECONDS)):
                pass
        self._service.close()

    def _describe(self) -> Message:
        plan, backend = self._plan, self._service.backend
        options = plan.options._replace(overlay=plan.overlay, backend=plan.backend.name)
        return {
            "mounted": True,
            "pid": os.getpid(),
            "version": __version__,
            "source": self._source,
            "mountpoint": plan.mountpoint,
            "options": options._asdict(),
            "cache": plan.cache,
            "backend": plan.backend.name,
            "reason": plan.backend.reason,
            "redirect": self._service.redirect_name,
            "kept": self._kept,
            "idle": self._idle_until is not None,
            "runs": len(self._clients.leases),
            "requests": backend.requests() if backend else {},
        }


def _failure(error: Exception) -> Message:
    return {"error": str(error), "no_fuse": isinstance(error, NoFuseError)}
