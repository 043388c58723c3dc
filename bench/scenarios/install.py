"""New checkouts with the `node-modules` linker: installing them, using them, and leaving them."""

import os
import shutil
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from bench import mounts, workspace
from bench.checkouts import (
    BUN,
    COPY,
    COPY_FIRST,
    FUSE,
    FUSE_FIRST,
    LINKER,
    PNPM,
    PNPM_GLOBAL,
    checkouts,
)
from bench.processes import cpu_seconds, memory, timed, with_children
from bench.results import OURS, BenchError, Evidence, Row, Target, turns

#: The rows that the README's chart shows.
TIME, SPACE = "`yarn install`, done before", "disk space of a new checkout"

_PEERS = (LINKER, PNPM, PNPM_GLOBAL, BUN)
_LOAD = ["node", "load.js"]
_VERSIONS = ["node", "-p", "['typescript', 'react'].map((name) => require(name).version).join()"]
_WEBPACK = "webpack ./srcs/i.js --mode development --cache-type filesystem --stats errors-only"
#: The project, the command, and what it must print.
_TOOLS = {
    "tsc": ("stored", "tsc -p srcs --noEmit --listFiles", b"rxjs/dist/types/index.d.ts"),
    "webpack, filling its file cache": ("stored", _WEBPACK, b""),
    "Jest": ("stored", "jest --json --rootDir srcs", b'"numPassedTests":1'),
    "Vite's first dev start": ("esm", "node dev.js", b"served 2 dependencies"),
}
_REAL = "real files"
_CHECKOUTS = 20
_IDLE_SECONDS = 5


def run(settings):
    evidence = Evidence()
    first, loaded, again, space = (defaultdict(list) for _ in range(4))
    with checkouts() as made:
        for name in (FUSE, COPY):  # From now on it has been done before.
            mounts.end_server(made.installed(name).root)
        for name in turns([FUSE, FUSE_FIRST, COPY, COPY_FIRST, *_PEERS], settings.rounds):
            checkout = made.new(name)
            root, before = checkout.root, checkout.disk_use()
            first[name].append(timed(checkout.install, root).seconds)
            if name not in (FUSE_FIRST, COPY_FIRST):
                loaded[name].append(first[name][-1] + timed(_LOAD, root).seconds)
            if name in (FUSE, COPY, LINKER):
                again[name].append(timed(checkout.install, root).seconds)
            evidence.add(name, timed(_VERSIONS, root).output.split())
            if os.path.ismount(root / "node_modules") != (name in (FUSE, FUSE_FIRST)):
                raise BenchError(f"{name} used another back end")
            mounts.end_server(root)
            space[name].append(checkout.disk_use() - before)

    def row(work, samples, names, *targets, unit="s"):
        return Row(work, {name: samples[name] for name in names}, list(targets), unit)

    everyone = (FUSE, COPY, *_PEERS)
    yield row(TIME, first, everyone, Target(1, PNPM))
    yield row(TIME, first, (COPY, LINKER), Target(0.3, LINKER))
    yield row(SPACE, space, everyone, Target(5_000_000), unit="B")
    yield row("the install and the first `node load.js`", loaded, everyone, Target(1.2, PNPM))
    yield row("`yarn install`", first, (FUSE_FIRST, LINKER), Target(0.25, LINKER))
    yield row("`yarn install`", first, (COPY_FIRST, LINKER), Target(0.45, LINKER))
    for name in (FUSE, COPY):
        yield row("an install with nothing to do", again, (name, LINKER), Target(1, LINKER))


def clones(settings):
    """`du` cannot tell a clone from a copy, so this asks the disk what is in use."""
    space, evidence = defaultdict(list), Evidence()
    with _xfs() as disk, checkouts(disk) as made:
        on_disk = ["env", f"XDG_CACHE_HOME={disk / 'cache'}"]
        for name in (COPY, *turns([COPY, LINKER], settings.rounds)):
            checkout, before = made.new(name), shutil.disk_usage(disk).used
            timed([*on_disk, *checkout.install], checkout.root)
            timed(["sync", "--file-system", disk])
            space[name].append(shutil.disk_usage(disk).used - before)
            evidence.add(name, timed(_VERSIONS, checkout.root).output.split())
    del space[COPY][0]  # The first checkout fills the store.
    yield Row("disk space of a second checkout on XFS", dict(space), [Target(0.12, LINKER)], "B")


def tools(settings):
    with checkouts() as made:
        roots = {
            project: {
                OURS: made.installed(FUSE, project).root,
                _REAL: made.installed(LINKER, project).root,
            }
            for project in ("stored", "esm")
        }
        for work, (project, command, proof) in _TOOLS.items():
            samples = defaultdict(list)
            for name in turns(roots[project], settings.rounds + 1):
                samples[name].append(_run_tool(roots[project][name], command, proof))
            warm = {name: seconds[1:] for name, seconds in samples.items()}
            yield Row(f"{work}, on a warm mount", warm, [Target(1.1, _REAL)])


def idle(_settings):
    with checkouts() as made:
        roots = [made.installed(FUSE).root for _ in range(_CHECKOUTS)]
        for root in roots:
            timed(_VERSIONS, root)
        pids = [pid for root in roots for pid in with_children(mounts.server_of(root))]
        time.sleep(3)  # The last server may have yet to start its watchers.
        before = sum(map(cpu_seconds, pids))
        time.sleep(_IDLE_SECONDS)
        spent = sum(map(cpu_seconds, pids)) - before
        each = sum(memory(pid, "Pss") for pid in pids) / _CHECKOUTS
    work = f"{_CHECKOUTS} mounted checkouts, idle"
    yield Row(f"{work}: memory of each", {OURS: [each]}, [Target(40_000_000)], "B")
    yield Row(f"{work}: CPU time in {_IDLE_SECONDS} s", {OURS: [spent]}, [Target(0)])


def _run_tool(root, command, proof):
    for cache in (".cache", ".vite"):
        shutil.rmtree(root / "node_modules" / cache, ignore_errors=True)
    program, *arguments = command.split()
    program = program if program == "node" else root / "node_modules/.bin" / program
    done = timed([program, *arguments], root)
    is_cached = command != _WEBPACK or any(root.glob("node_modules/.cache/webpack/*/*.pack"))
    if proof not in done.output or not is_cached:
        raise BenchError(f"`{command}` did not do its work in {root}")
    return done.seconds


@contextmanager
def _xfs():
    if os.geteuid() != 0:
        raise BenchError("only root can mount an image")
    with workspace.scratch() as scratch:
        image, point = scratch / "image", Path(scratch, "disk")
        point.mkdir()
        timed(["truncate", "--size=16G", image])
        timed(["mkfs.xfs", "-q", "-m", "reflink=1", image])
        timed(["mount", "-o", "loop", image, point])
        try:
            yield point
        finally:
            timed(["umount", point])
