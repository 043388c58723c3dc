"""Running a user's command as if nothing stood between it and the shell."""

from __future__ import annotations

import os
import resource
import signal
import threading
from collections.abc import Callable, Sequence
from typing import NoReturn

from zipoverlay.server import mounts
from zipoverlay.server.control import Channel

_FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGWINCH,
}
# Python ignores these for itself, and a child would inherit that.
_RESTORED = (signal.SIGPIPE, signal.SIGXFSZ)


class Lease:
    """Keeps a mount up for the length of a `with` block, and passes on what its server reports."""

    def __init__(self, channel: Channel, report: Callable[[str], None]) -> None:
        self._channel = channel
        self._report = report
        self._releasing = False
        self._listener = threading.Thread(target=self._listen, daemon=True)

    def __enter__(self) -> None:
        # The listener inherits the mask, so that `run` alone receives these signals.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {*_FORWARDED, signal.SIGCHLD})
        self._listener.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def __exit__(self, *exception: object) -> None:
        self._releasing = True
        self._channel.send(do="release")
        self._listener.join(mounts.PATIENCE_SECONDS)

    def _listen(self) -> None:
        while (message := self._channel.receive()) is not None:
            if "notice" not in message:
                return
            self._report(message["notice"])
        if not self._releasing:
            self._report("the mount has ended, and the command goes on with stock Yarn")


def run(command: Sequence[str]) -> int:
    """Returns the exit status, negative for a signal. Leaves the forwarded signals blocked."""
    awaited = {*_FORWARDED, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child = os.posix_spawnp(
        command[0], list(command), os.environ, setsigmask=before, setsigdef=_RESTORED
    )
    while True:
        received = signal.sigwaitinfo(awaited)
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        # The terminal signals the whole process group, so the command has those already. A hangup
        # it sends to the session's leader alone.
        elif received.si_code <= 0 or received.si_signo == signal.SIGHUP:
            os.kill(child, received.si_signo)


def exit_like(status: int) -> NoReturn:
    """End this process the way the command ended."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    raise SystemExit(status if status >= 0 else 128 - status)
