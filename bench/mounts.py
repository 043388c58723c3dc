"""The ways to see the packages as folders. Each gives a new mount, and ends it afterwards."""

import os
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import workspace
from bench.processes import PATIENCE_SECONDS, memory, timed, wait_for_exit
from bench.results import BenchError
from zipoverlay.server import client

_EXIT_SECONDS = 30


@dataclass
class Mount:
    #: Holds a folder for each package.
    packages: Path
    #: Where written files land.
    changes: Path | None = None
    pid: int | None = None
    seconds_to_mount: float = 0
    #: The mount point, if the server is zipoverlay's.
    view: str | None = None

    def requests(self):
        return Counter(client.describe(self.view)["requests"] if self.view else {})

    def peak_memory(self):
        return memory(self.pid, "VmHWM")

    def timed(self, command, cwd=None):
        """A run, and the requests that it caused."""
        before = self.requests()
        run = timed(command, cwd or self.packages)
        return run, dict((self.requests() - before).most_common())


def view_of(project):
    """The name under which a project's server is found, whatever it mounts on."""
    return os.path.realpath(project / ".yarn") + "/view"


def server_of(project):
    """Its process ID, or None."""
    return (client.describe(view_of(project)) or {}).get("pid")


def end_server(project):
    pid = server_of(project)
    client.unmount(view_of(project), force=True)
    if pid is not None:
        wait_for_exit(pid, _EXIT_SECONDS)


@contextmanager
def zipoverlay(project, *options):
    view = view_of(project)
    end_server(project)  # One that a killed run left would not be fresh.
    with workspace.scratch() as scratch:
        overlay = scratch / "overlay"
        try:
            run = timed([workspace.ZIPOVERLAY, "mount", "--overlay", overlay, *options], project)
            yield Mount(Path(view, ".packages"), overlay, server_of(project), run.seconds, view)
        finally:
            end_server(project)


@contextmanager
def disk():
    yield Mount(workspace.unzipped())


@contextmanager
def fuse_overlayfs():
    with workspace.scratch() as scratch:
        upper, work = scratch / "upper", scratch / "work"
        upper.mkdir()
        work.mkdir()
        layers = f"lowerdir={workspace.unzipped()},upperdir={upper},workdir={work}"
        with _served(["fuse-overlayfs", "-f", "-o", layers], scratch) as mount:
            mount.changes = upper
            yield mount


@contextmanager
def ratarmount(zips):
    command = [workspace.ratarmount(), "--foreground", "--recursion-depth", "1"]
    with workspace.scratch() as scratch:
        # By default it would leave its indexes among the zips, and the next mount would use them.
        command += ["--index-folders", scratch, workspace.cache(zips)]
        with _served(command, scratch) as mount:
            yield mount


@contextmanager
def _served(command, scratch):
    point, log = scratch / "mount", scratch / "log"
    point.mkdir()
    with log.open("wb") as file:
        start = time.perf_counter()
        server = subprocess.Popen([*command, point], stdout=file, stderr=file)
    try:
        while not os.path.ismount(point):
            if server.poll() is not None or time.perf_counter() - start > PATIENCE_SECONDS:
                raise BenchError(f"{command[0]} did not mount\n{log.read_text()[-2000:]}")
            time.sleep(0.002)
        yield Mount(point, pid=server.pid, seconds_to_mount=time.perf_counter() - start)
    finally:
        subprocess.run(["fusermount3", "-uzq", point], timeout=_EXIT_SECONDS, check=False)
        try:
            server.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()
