"""Timing whole processes, and reading their memory."""

import os
import select
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from bench.results import BenchError
from bench.workspace import environment

PATIENCE_SECONDS = 600


class Run(NamedTuple):
    seconds: float
    output: bytes


def timed(command, cwd=None):
    """Output goes to a file in memory. A pipe needs a reader, and /dev/null stops tar reading."""
    with open(os.memfd_create("out"), "w+b") as out, open(os.memfd_create("err"), "w+b") as err:
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, env=environment(), **streams)
        ended = False
        try:
            ended = wait_for_exit(process.pid, PATIENCE_SECONDS)
            seconds = time.perf_counter() - start
        finally:
            if not ended:
                process.send_signal(signal.SIGKILL)
        out.seek(0)
        err.seek(0)
        if not ended or process.wait():
            problem = f"exited with {process.returncode}" if ended else "hung"
            said = (out.read()[-2000:] + err.read()[-2000:]).decode(errors="replace")
            raise BenchError(f"{' '.join(map(str, command))} {problem}\n{said}")
        return Run(seconds, out.read())


def wait_for_exit(pid, timeout):
    """`Popen.wait` polls when it has a timeout, which would add up to 50 ms to a timing."""
    try:
        descriptor = os.pidfd_open(pid)
    except ProcessLookupError:
        return True
    try:
        return bool(select.select([descriptor], [], [], timeout)[0])
    finally:
        os.close(descriptor)


def memory(pid, field="VmRSS"):
    """In bytes. The field "VmHWM" is the peak, and "Pss" divides each page among its users."""
    status = Path(f"/proc/{pid}", "smaps_rollup" if field == "Pss" else "status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024


def cpu_seconds(pid):
    """Of the threads that it has now, to the nanosecond."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def with_children(pid):
    listed = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(int(child) for path in listed for child in path.read_text().split())]
