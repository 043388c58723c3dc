"""Running a user's command as if nothing stood between it and the shell."""

from __future__ import annotations

import errno
import os
import resource
import signal
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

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
_AWAITED = {*_FORWARDED, signal.SIGCHLD}
_FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)
# A command that ends within this time is spared the cost of a probe.
_BRIEF_SECONDS = 0.01
# Python ignores these for itself, and a child would inherit that.
_RESTORED = (signal.SIGPIPE, signal.SIGXFSZ)


def start_listener(target: Callable[[], None]) -> threading.Thread:
    """Start a thread beside `run` that never receives the signals which `run` passes on."""
    thread = threading.Thread(target=target, daemon=True)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    thread.start()
    signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return thread


def run(command: Sequence[str]) -> int:
    """Returns the exit status, negative for a signal. Leaves the forwarded signals blocked."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    child = _spawn(command, signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED))
    if (
        signal.sigtimedwait({signal.SIGCHLD}, _BRIEF_SECONDS)
        and (status := _reap(child)) is not None
    ):
        return status
    return _supervise(child)


def become(command: Sequence[str]) -> NoReturn:
    """With nothing to unmount afterwards, this process can simply turn into the command."""
    for number in _RESTORED:
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], list(command))


def _spawn(command: Sequence[str], mask: Iterable[int]) -> int:
    spawn = partial(os.posix_spawnp, setsigmask=mask, setsigdef=_RESTORED)
    try:
        return spawn(command[0], list(command), os.environ)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A shell runs a script that has no `#!` line by itself.
    return spawn("/bin/sh", ["sh", "-c", '"$@"', "zipoverlay", *command], os.environ)


def _supervise(child: int) -> int:
    """Pass on each signal that the command has not had as a member of our process group."""
    from zipoverlay.system.posix.group_signals import GroupSignalProbe

    probe = GroupSignalProbe()
    to_group: set[int] = set()
    try:
        while (status := _reap(child)) is None:
            received = signal.sigwaitinfo(_AWAITED)
            number = received.si_signo
            if number == signal.SIGCHLD:
                continue
            to_group |= probe.take_seen()
            # The terminal signals the group, but for a hangup, which goes to the session's leader.
            shared = number in to_group or (received.si_code > 0 and number in _FROM_TERMINAL)
            to_group.discard(number)
            if not shared or os.getpgid(child) != os.getpgrp():
                with suppress(PermissionError):  # `sudo` cannot be signalled.
                    os.kill(child, number)
        return status
    finally:
        probe.close()


def _reap(child: int) -> int | None:
    ended, status = os.waitpid(child, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def exit_like(status: int) -> NoReturn:
    """End this process the way the command ended."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    raise SystemExit(status if status >= 0 else 128 - status)
