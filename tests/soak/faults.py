"""What goes wrong during a storm. Each fault has passed when its function returns."""

import os
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.soak.site import processes


class Faults:
    def __init__(self, site, rng):
        self._site, self._rng = site, rng
        #: The processes that may be stopped but not ended, with whatever they have started.
        self.spared = set()
        self.counts = Counter()

    def strike(self, longest):
        """`longest` is how many seconds it may last."""
        faults = [self.kill, self.terminate, self.stop, self.clean_runtime, self.fill_disk]
        faults += [self.stop_server]
        if not self.spared:
            faults += [self.kill_server, self.kill_server, self.kill_all, self.force_unmount]
        fault = self._rng.choice(faults)
        self._seconds = min(longest, self._rng.choice([0.2, 1, 1, 3, 3, 12]))
        self.counts[fault.__name__] += 1
        self._site.note(f"FAULT {fault.__name__}")
        fault()

    def kill(self):
        self._send(self._one_of(self._mortal()), signal.SIGKILL)

    def terminate(self):
        self._send(self._one_of(self._mortal()), signal.SIGTERM)

    def kill_server(self):
        """At times with its guardian."""
        guardians = _guardians()
        self._send([*guardians.values(), *self._rng.choice([(), guardians])][::-1], signal.SIGKILL)

    def kill_all(self):
        everything = list(processes())
        self._send(everything, signal.SIGSTOP)
        self._send(everything, signal.SIGKILL)

    def stop(self):
        self._pause(self._one_of(processes()))

    def stop_server(self):
        self._pause(list(_guardians().values()))

    def force_unmount(self):
        servers = list(_guardians().values())
        self._send(self._rng.choice([(), servers]), signal.SIGSTOP)
        self._site.run("unmount", "zipoverlay", "unmount", "--force")
        self._send(servers, signal.SIGCONT)

    def clean_runtime(self):
        self._site.read_logs()
        shutil.rmtree(self._site.runtime, ignore_errors=True)

    def fill_disk(self):
        ballast, end = self._site.disk / "ballast", time.monotonic() + self._seconds
        with open(ballast, "wb", buffering=0) as file:
            while time.monotonic() < end:  # It takes back whatever is freed meanwhile.
                with suppress(OSError):
                    while True:
                        file.write(bytes(1 << 20))
                time.sleep(0.1)
        ballast.unlink()

    def _mortal(self):
        return [pid for pid in processes() if not {pid, _parent(pid)} & self.spared]

    def _one_of(self, pids):
        return self._rng.sample(sorted(pids), min(1, len(pids)))

    def _pause(self, pids):
        self._send(pids, signal.SIGSTOP)
        time.sleep(self._seconds)
        self._send(pids, signal.SIGCONT)

    def _send(self, pids, number):
        known = processes()
        for pid in pids:
            self._site.note(f"{number.name} {pid} {known.get(pid, '')[-80:]}")
            with suppress(ProcessLookupError):
                os.kill(pid, number)


def _guardians():
    """The server of each guardian."""
    found = {pid: _parent(pid) for pid, line in processes().items() if "guardian" in line}
    return {guardian: server for guardian, server in found.items() if server > 1}


def _parent(pid):
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return 0
