"""Telling a signal to the whole process group from one to this process alone.

A signal does not say which it was. So an idle process stands in the group with the signals blocked,
and what is pending there was sent to the group. The kernel signals a group's newest member first.
"""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from typing import NamedTuple


class _Process(NamedTuple):
    pid: int
    #: Its input, so that it ends when we are killed.
    pipe: int


class GroupSignalProbe:
    """The idle process, which `run` keeps beside its command. Without `cat` it sees nothing."""

    def __init__(self) -> None:
        self._process = _start()

    def take_seen(self) -> set[int]:
        """The signals that the group has had since the last call."""
        if not _pending(self._process):
            return set()
        # Nothing outside a process can clear its pending signals. The successor starts first, so
        # that no signal goes unseen.
        old, self._process = self._process, _start()
        seen = _pending(old)
        _stop(old)
        return seen

    def close(self) -> None:
        _stop(self._process)


def _start() -> _Process | None:
    listening, pipe = os.pipe()
    actions = [(os.POSIX_SPAWN_DUP2, listening, standard) for standard in (0, 1, 2)]
    # All of them: a Ctrl-Z between the fork and the exec would leave us waiting for good.
    blocked = signal.valid_signals()
    try:
        pid = os.posix_spawnp("cat", ["cat"], {}, file_actions=actions, setsigmask=blocked)
    except OSError:
        os.close(pipe)
        return None
    finally:
        os.close(listening)
    return _Process(pid, pipe)


def _pending(process: _Process | None) -> set[int]:
    mask = 0
    if process is not None:
        with suppress(OSError), open(f"/proc/{process.pid}/status", "rb") as status:
            mask = sum(int(line.split()[1], 16) for line in status if line.startswith(b"ShdPnd:"))
    return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}


def _stop(process: _Process | None) -> None:
    if process is not None:
        os.close(process.pipe)
        os.kill(process.pid, signal.SIGKILL)
        os.waitpid(process.pid, 0)
