"""The `copy` back end: a first run, a later one and memory, also at ten times the size."""

import json
import os
import shutil
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager, suppress

from bench import workspace
from bench.processes import PATIENCE_SECONDS, memory, timed, with_children
from bench.results import OURS, YARN, BenchError, Evidence, Row, Target, turns

_RUN = [workspace.ZIPOVERLAY, "run", "--backend=copy", "--"]
_UNPACKED = "Yarn's node-modules linker"
_INSTALL = ["env", "YARN_NODE_LINKER=node-modules", "yarn", "install"]
_VERSION = ["node", "-p", "require('typescript').version"]
# A later run is short, so it takes more of them to get a steady median.
_REPEATS = 5
_TIMES = 10
_LARGE, _SMALL = "ten times the project", "the project"


def run(settings):
    evidence, first = Evidence(), defaultdict(list)
    for name in turns([OURS, _UNPACKED], settings.rounds):
        with _clone() as root:
            if name == _UNPACKED:
                (root / ".pnp.cjs").unlink()
            first[name].append(timed([*_RUN, "true"] if name == OURS else _INSTALL, root).seconds)
            check = [*_RUN, "yarn", *_VERSION] if name == OURS else _VERSION
            evidence.add(name, timed(check, root).output.split())
    yield Row("`copy`: the first `run`", dict(first), [Target(0.5, _UNPACKED)])

    commands = {OURS: [*_RUN, "true"], YARN: ["yarn", "node", "-e", "0"]}
    later = defaultdict(list)
    with _clone() as root:
        peak = _peak_memory(root)
        for name in turns(commands, settings.rounds * _REPEATS):
            later[name].append(timed(commands[name], root).seconds)
    yield Row(
        "`copy`: a later `run -- true`, and `yarn node -e 0`", dict(later), [Target(1.5, YARN)]
    )
    yield Row("`copy`: peak memory", {OURS: [peak]}, [Target(150_000_000)], "B")


def scale(settings):
    """Times are for each 1,000 files, so that equal growth is a ratio of 1."""
    first, later, sizes = defaultdict(list), defaultdict(list), {_LARGE: _TIMES, _SMALL: 1}
    files = sum(map(len, workspace.listing().values()))
    for name in turns(sizes, settings.rounds):
        with _clone(sizes[name]) as root:
            thousands = files * sizes[name] / 1000
            first[name].append(timed([*_RUN, "true"], root).seconds / thousands)
            later[name] += [timed([*_RUN, "true"], root).seconds / thousands for _ in range(3)]
            if len(list(root.glob(".yarn/view/.packages/*/node_modules"))) < 500 * sizes[name]:
                raise BenchError(f"the copy of {name} lacks packages")
    for work, samples in (("the first", first), ("a later", later)):
        yield Row(f"`copy`: {work} `run`, for each 1,000 files", dict(samples), [Target(1, _SMALL)])
    with _clone(_TIMES) as root:
        peak = _peak_memory(root)
    yield Row(f"`copy`: peak memory, {_LARGE}", {OURS: [peak]}, [Target(150_000_000)], "B")


@contextmanager
def _clone(times=None):
    """The project, with no copy yet. With `times`, its manifest names each zip that often."""
    workspace.archives("stored")
    with workspace.scratch() as scratch:
        root = scratch / "project"
        ignore = shutil.ignore_patterns("view", "overlay", "zipoverlay")
        shutil.copytree(
            workspace.project("stored"), root, ignore=ignore, copy_function=workspace.link_zips
        )
        if times:
            _multiply(root, times)
        # What the last turn wrote and deleted would otherwise be written back during this one.
        subprocess.run(["sync", "--file-system", root], check=True)
        yield root


def _multiply(root, times):
    timed(["env", "YARN_PNP_ENABLE_INLINING=0", "yarn", "install"], root)
    manifest = root / ".pnp.data.json"
    data = json.loads(manifest.read_bytes())
    for _, versions in data["packageRegistryData"]:
        for reference, package in [
            each for each in versions if ".zip/" in each[1]["packageLocation"]
        ]:
            for number in range(1, times):
                location = package["packageLocation"].replace(".zip/", f"-{number}.zip/")
                location = location.replace("-virtual-", f"-virtual-{number}")
                versions.append([f"{reference}-{number}", package | {"packageLocation": location}])
    manifest.write_text(json.dumps(data, indent=2))
    for archive in list(root.glob(".yarn/cache/*.zip")):
        for number in range(1, times):
            os.link(archive, archive.with_stem(f"{archive.stem}-{number}"))


def _peak_memory(root):
    """The sum of the peaks of a server and its children, over a first unpack and a take-in."""
    command = [workspace.ZIPOVERLAY, "mount", "--backend=copy", "--foreground"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    children, deadline = {}, time.monotonic() + PATIENCE_SECONDS
    with subprocess.Popen(command, cwd=root, env=workspace.environment(), **quiet) as server:
        try:
            while not (root / ".yarn/view/.ready").exists():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise BenchError(f"{command} made no copy")
                with suppress(OSError, IndexError):  # A child may end at any moment.
                    children |= {pid: memory(pid, "VmHWM") for pid in with_children(server.pid)[1:]}
                time.sleep(0.02)
            timed([*_RUN, "true"], root)
            return memory(server.pid, "VmHWM") + sum(children.values())
        finally:
            server.terminate()
