"""Telling a signal to the whole process group from one to this process alone.

A signal does not say which it was. So an idle process stands in the group with the signals blocked,
and what is pending there was sent to the group. The kernel signals a group's newest member first.
"""

from __future__ import annotations

import os
import signal
from collections.abc import Collection
from contextlib import suppress


class Witness:
    def __init__(self, signals: Collection[int]) -> None:
        self._signals = signals
        self._process: tuple[int, int] | None = None

    def start(self) -> None:
        """Without `cat` there is no witness, and it has then seen nothing."""
        listening, pipe = os.pipe()
        actions = [(os.POSIX_SPAWN_DUP2, listening, standard) for standard in (0, 1, 2)]
        # All of them: a Ctrl-Z between the fork and the exec would leave us waiting for good.
        blocked = signal.valid_signals()
        try:
            pid = os.posix_spawnp("cat", ["cat"], {}, file_actions=actions, setsigmask=blocked)
            self._process = pid, pipe
        except OSError:
            os.close(pipe)
        finally:
            os.close(listening)

    def take_seen(self) -> set[int]:
        """The signals that the group has had since the last call."""
        pending = 0
        if self._process is not None:
            with suppress(OSError), open(f"/proc/{self._process[0]}/status", "rb") as status:
                pending = sum(int(line[7:], 16) for line in status if line.startswith(b"ShdPnd:"))
        seen = {number for number in self._signals if pending >> (number - 1) & 1}
        if seen:  # Nothing outside a process can clear its pending signals.
            self.stop()
            self.start()
        return seen

    def stop(self) -> None:
        if self._process is not None:
            (pid, pipe), self._process = self._process, None
            os.close(pipe)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
