"""The terminal, and running a user's command as if nothing stood between it and the shell."""

import errno
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

#: `is_terminal(fd)`: whether a person is there, and escape sequences work.
is_terminal = os.isatty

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
    """Start a thread that never receives the signals which `run_foreground` passes on."""
    thread = threading.Thread(target=target, daemon=True)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    thread.start()
    signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return thread


def run_foreground(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns the exit status, negative for a signal. Leaves the forwarded signals blocked."""
    # A handler, because macOS drops a signal that would be ignored even while it is blocked.
    for number in (signal.SIGCHLD, signal.SIGWINCH):
        signal.signal(number, lambda *_: None)
    child = _spawn(command, environment, signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED))
    ended_soon = sys.platform != "darwin" and signal.sigtimedwait({signal.SIGCHLD}, _BRIEF_SECONDS)
    if ended_soon and (status := _reap(child)) is not None:
        return status
    return _supervise(child)


def find_program(name: str) -> str | None:
    """The file that the command `name` stands for."""
    import shutil

    return shutil.which(name)


def _spawn(command: Sequence[str], environment: Mapping[str, str], mask: Iterable[int]) -> int:
    spawn = partial(os.posix_spawnp, setsigmask=mask, setsigdef=_RESTORED)
    try:
        return spawn(command[0], list(command), environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A shell runs a script that has no `#!` line by itself.
    return spawn("/bin/sh", ["sh", "-c", '"$@"', "zipoverlay", *command], environment)


class _GroupProbe:
    """Tells a signal to the whole process group from one to this process alone.

    A signal does not say which it was. So an idle `cat` stands in the group with the signals
    blocked, and what is pending there was sent to the group. The kernel signals a group's newest
    member first. Without `cat`, the probe sees nothing.
    """

    def __init__(self) -> None:
        listening, self._pipe = os.pipe()  # Its input, so that it ends when we are killed.
        actions = [(os.POSIX_SPAWN_DUP2, listening, standard) for standard in (0, 1, 2)]
        # All of them: a Ctrl-Z between the fork and the exec would leave us waiting for good.
        mask, self._pid = signal.valid_signals(), 0
        with suppress(OSError):
            self._pid = os.posix_spawnp("cat", ["cat"], {}, file_actions=actions, setsigmask=mask)
        os.close(listening)

    def pending(self) -> set[int]:
        mask = 0
        with suppress(OSError), open(f"/proc/{self._pid}/status", "rb") as status:
            mask = sum(int(line.split()[1], 16) for line in status if line.startswith(b"ShdPnd:"))
        return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}

    def close(self) -> None:
        os.close(self._pipe)
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


def _supervise(child: int) -> int:
    """Pass on each signal that the command has not had as a member of our process group."""
    probe = _GroupProbe()
    to_group: set[int] = set()
    try:
        while (status := _reap(child)) is None:
            number, from_kernel = _await_signal()
            if number == signal.SIGCHLD:
                continue
            if probe.pending():
                # Nothing outside a process can clear its pending signals. The successor starts
                # first, so that no signal goes unseen.
                old, probe = probe, _GroupProbe()
                to_group |= old.pending()
                old.close()
            # The terminal signals the group, but for a hangup, which goes to the session's leader.
            shared = number in to_group or (from_kernel and number in _FROM_TERMINAL)
            to_group.discard(number)
            if not shared or os.getpgid(child) != os.getpgrp():
                with suppress(PermissionError):  # `sudo` cannot be signalled.
                    os.kill(child, number)
        return status
    finally:
        probe.close()


def _await_signal() -> tuple[int, bool]:
    """The next signal, and whether the kernel sent it. macOS does not tell, but a terminal may."""
    if sys.platform != "darwin":
        received = signal.sigwaitinfo(_AWAITED)
        return received.si_signo, received.si_code > 0
    number = signal.sigwait(_AWAITED)
    return number, any(os.isatty(fd) and os.tcgetpgrp(fd) == os.getpgrp() for fd in (0, 1, 2))


def _reap(child: int) -> int | None:
    ended, status = os.waitpid(child, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def exit_like(status: int) -> NoReturn:
    """End this process the way the command ended, without the time that Python's exit takes."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)


def prepare_output() -> None:
    """Make stdout and stderr take any text in the user's encoding, with lines as they are."""


def quote(word: str) -> str:
    """For a command that the user may paste into a shell."""
    import shlex

    return shlex.quote(word)
