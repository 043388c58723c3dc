"""The server process: who is using the view, and when it ends.

    STARTING --> SERVING --> STOPPING
        '----------------------^

Only the main thread changes the state, one event at a time. Other threads and signal handlers put
events in the queue.
"""

import enum
import gc
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue

from zipoverlay import __version__, errors, system
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.fuse.mounting import NoFuseError
from zipoverlay.server import control, mounts
from zipoverlay.server.clients import Clients, Request
from zipoverlay.server.control import Channel, Message
from zipoverlay.server.plan import MountPlan, check
from zipoverlay.server.service import Service

# How long a server that was told to end still serves programs that have files open.
_GRACE_SECONDS = 0.5
_SIGNALLED_SECONDS = 5
# A borrower cannot tell the server when it ends.
_BORROWED_POLL_SECONDS = 0.1
# The server before, or its guardian, may still be clearing up.
_CLAIM_SECONDS = 5
_ALLOCATIONS_PER_COLLECTION = 200_000  # A listing allocates several lasting objects for each file.


class State(enum.Enum):
    STARTING = enum.auto()
    SERVING = enum.auto()
    #: The view has left the file tree, or is about to. Open files are still served.
    STOPPING = enum.auto()


class Lifetime(enum.IntEnum):
    """How long the server stays after its last lease. A request can only lengthen it."""

    NONE = 0
    #: For an enabled project. A server with other settings may take its place.
    INSTALLED = 1
    #: Until `unmount`.
    MOUNTED = 2


class Event(enum.Enum):
    SIGNAL = enum.auto()
    #: Something that the service watches has changed.
    CHANGE = enum.auto()


def serve_starter(what: tuple[MountPlan, type[Service]], connection: system.Connection) -> None:
    """The main function of a server in the background. Its starter makes the first request."""
    plan, service = what
    starter = Channel(connection, plan.mountpoint)
    if (message := starter.receive(control.TIMEOUT_SECONDS)) is None:
        return
    try:
        if not Server(plan, service).run(Request(starter, message, threading.Event())):
            starter.send(mounted=False)
    except (ZipOverlayError, OSError) as error:
        starter.send(**_failure(error))


class Server:
    def __init__(self, plan: MountPlan, service: type[Service]) -> None:
        self._plan = plan
        self._key = control.key_of(plan.mountpoint)
        self._source = control.new_source(self._key)
        self._events: SimpleQueue[Request | Event] = SimpleQueue()
        self._service = service(plan, self._source, lambda: self._events.put(Event.CHANGE))
        self._clients = Clients(plan.mountpoint, self._events.put, self._describe, self._catch_up)
        self._state = State.STARTING
        self._lifetime = Lifetime.NONE

    def run(self, first: Request | None, on_ready: Callable[[], None] = lambda: None) -> bool:
        """Mount, serve until nobody needs the view, and unmount. False if another was first.

        With no `first` request, it is a server in the foreground.
        """
        with ExitStack() as stack:
            claimed = stack.enter_context(mounts.claim(self._key, 0 if first else _CLAIM_SECONDS))
            if not claimed or mounts.serving(self._plan.mountpoint):
                return False
            try:
                listener = system.Listener(self._key)
            except FileExistsError:
                return False
            stack.callback(listener.close)
            check(self._plan)
            self._prepare_process(foreground=first is None)
            self._clients.accept(listener)
            if first is None:
                self._lifetime = Lifetime.MOUNTED
            else:
                self._clients.asking = first.channel
                self._clients.add(first.channel, first)
            stack.callback(self._service.stop)
            self._service.start()
            self._state = State.SERVING
            on_ready()
            last, failure = self._serve(first or Event.CHANGE)
        if isinstance(last, Request) and failure:
            last.answer(**failure)
        self._clients.dismiss()
        self._drain(until_signal=first is not None and last is not Event.SIGNAL)
        return True

    def _prepare_process(self, *, foreground: bool) -> None:
        system.become_server(self._on_signal, foreground=foreground)
        if not foreground:
            with suppress(OSError):
                os.ftruncate(2, 0)  # The log is this server's from now on.
        errors.report_to(self._clients.report)
        gc.freeze()
        # A mount spends a fifth of its time in the default collector, but a copy makes many cycles.
        if self._plan.backend.name != "copy":
            gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)

    def _on_signal(self) -> None:
        """Writing or deleting a large copy takes long. The guardian finishes what is left."""
        if self._state is State.STARTING:
            os._exit(1)
        deadline = threading.Timer(_SIGNALLED_SECONDS, os._exit, [1])
        deadline.daemon = True
        deadline.start()
        self._events.put(Event.SIGNAL)

    def _serve(self, event: Request | Event) -> tuple[Request | Event, Message | None]:
        """Returns the last event, and its error. A request is answered once the view has gone."""
        while True:
            failure = None
            self._clients.asking = event.channel if isinstance(event, Request) else None
            try:
                self._handle(event)
            except (ZipOverlayError, OSError) as error:
                failure = _failure(error)
                if not isinstance(event, Request):
                    warn(str(error))
            if not (self._is_held() or mounts.is_borrowed(self._source)):
                self._state = State.STOPPING
            if self._state is State.STOPPING:
                return event, failure
            if isinstance(event, Request):
                event.answer(**(failure or self._describe()))
            self._clients.asking = None
            event = self._next_event()

    def _next_event(self) -> Request | Event:
        with suppress(Empty):
            return self._events.get(timeout=None if self._is_held() else _BORROWED_POLL_SECONDS)
        return Event.CHANGE

    def _handle(self, event: Request | Event) -> None:
        # A request can come before the news of a move, and would make the old folders again.
        if event is Event.SIGNAL or self._service.is_gone():
            self._state = State.STOPPING
        elif isinstance(event, Request):
            self._carry_out(event.channel, event.message)
        elif not self._clients.leases and self._is_useless():
            self._state = State.STOPPING
        else:
            self._service.follow()

    def _is_useless(self) -> bool:
        is_installed = self._lifetime is Lifetime.INSTALLED
        return not self._service.is_in_place() or (is_installed and self._service.is_obsolete())

    def _carry_out(self, channel: Channel, message: Message) -> None:
        request, leases = message.get("do"), self._clients.leases
        if request in ("lease", "start", "mount"):
            self._admit(channel, message)
        elif request == "sync":
            self._service.sync()
        elif request in ("release", "leave") and channel in leases:
            leases.discard(channel)
            if not leases and self._is_useless():
                self._state = State.STOPPING
        elif request == "replace" and self._is_replaceable():
            self._state = State.STOPPING
        elif request == "unmount":
            self._lifetime = Lifetime.NONE
            if message.get("force"):
                self._state = State.STOPPING

    def _admit(self, channel: Channel, message: Message) -> None:
        """`environment` has the client's variables, if it wants a server that reads the same."""
        environment = message.get("environment")
        if environment is not None and (changed := self._service.changed_settings(environment)):
            if self._is_replaceable():
                self._state = State.STOPPING
                return
            # A client that merely lacks a variable has not asked for anything.
            if name := next((name for name, value in changed.items() if value), None):
                channel.send(notice=self._why_unchanged(name))
        self._service.sync()
        if message["do"] == "lease":
            self._clients.leases.add(channel)
        if message["do"] == "mount":
            self._lifetime = Lifetime.MOUNTED
        elif message.get("stay"):
            self._lifetime = max(self._lifetime, Lifetime.INSTALLED)

    def _why_unchanged(self, setting: str) -> str:
        if self._lifetime is Lifetime.MOUNTED:
            return f"{setting} has changed, and takes effect after `zipoverlay unmount`"
        return f"{setting} has changed, and takes effect once the running commands have ended"

    def _is_held(self) -> bool:
        return self._lifetime is not Lifetime.NONE or bool(self._clients.leases)

    def _is_replaceable(self) -> bool:
        return self._lifetime is Lifetime.INSTALLED and not self._clients.leases

    def _catch_up(self) -> None:
        """Runs on a client's thread."""
        try:
            self._service.catch_up()
        except Exception as error:
            if self._state is not State.STOPPING:  # Otherwise the tree was closed under it.
                warn(f"cannot follow another process's changes: {error}")

    def _drain(self, *, until_signal: bool) -> None:
        """Serve the programs that still have files open, briefly unless `until_signal`."""
        while not self._service.finish(_GRACE_SECONDS) and until_signal:
            with suppress(Empty):
                while until_signal:
                    until_signal = self._events.get_nowait() is not Event.SIGNAL
        self._service.close()

    def _describe(self) -> Message:
        plan = self._plan
        return {
            "mounted": True,
            "pid": os.getpid(),
            "version": __version__,
            "source": self._source,
            "mountpoint": plan.mountpoint,
            "linker": plan.project and plan.project.linker,
            "options": plan.served_options._asdict(),
            "cache": plan.cache,
            "backend": plan.backend.name,
            "reason": plan.backend.reason,
            "kept": self._lifetime is Lifetime.MOUNTED,
            "idle": self._is_replaceable(),
            "runs": len(self._clients.leases),
            "requests": self._service.counts(),
        }


def _failure(error: Exception) -> Message:
    return {"error": str(error), "no_fuse": isinstance(error, NoFuseError)}
