"""Many small files written and then deleted: in a package, and in a tool's cache folder."""

import os
import sys
from collections import Counter, defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench import mounts, workspace
from bench.checkouts import FUSE, checkouts
from bench.results import DISK, OURS, OVERLAYFS, BenchError, Evidence, Row, Target, digest, turns

FILES = 10_000
_TOOLS = "in a mounted `node_modules/.cache`"
_STEPS = ("write", "delete")
_WRITER = [sys.executable, "-I", "-S", workspace.BENCH / "programs/write_files.py"]


def run(settings):
    (archive,) = workspace.cache("stored").glob("lodash-npm-*.zip")
    contenders = {
        OURS: partial(mounts.zipoverlay, workspace.project("stored")),
        _TOOLS: _mounted_tree,
        OVERLAYFS: mounts.fuse_overlayfs,
        DISK: _empty_folder,
    }
    evidence, requests = Evidence(), Counter()
    samples = {step: defaultdict(list) for step in _STEPS}
    for name in turns(contenders, settings.rounds):
        folder = ".cache" if name == _TOOLS else f"{archive.stem}/node_modules/lodash/.cache"
        commands = [*_WRITER, folder, str(FILES)], ["rm", "-r", folder]
        stored = folder if name == _TOOLS else "*/node_modules/lodash/.cache"
        with contenders[name]() as mount:
            for step, command in zip(_STEPS, commands, strict=True):
                done, asked = mount.timed(command)
                samples[step][name].append(done.seconds)
                requests += asked if name == OURS and len(samples[step][name]) == 1 else {}
                # Looking behind the mount leaves the kernel's caches of it as they are.
                files = list(mount.changes.glob(f"{stored}/*/*.json"))
                if len(files) != (FILES if step == "write" else 0):
                    raise BenchError(f"{name} has {len(files)} files after `{step}`")
                if files:
                    evidence.add(name, [f"{p.name} {digest(p.read_bytes())}" for p in files])

    def both(*names):
        written, deleted = samples.values()
        return {n: [a + b for a, b in zip(written[n], deleted[n], strict=True)] for n in names}

    work, target = f"write, then delete {FILES:,} files", [Target(1.3, OVERLAYFS)]
    yield Row(work, both(_TOOLS, OVERLAYFS, DISK), target)
    yield Row(f"{work}, in a package", both(OURS, OVERLAYFS), target, "s", dict(requests))
    for step in _STEPS:
        yield Row(f"{step} {FILES:,} files, in a package", dict(samples[step]))


@contextmanager
def _mounted_tree():
    with checkouts() as made:
        root = made.installed(FUSE).root
        descriptors = Path(f"/proc/{mounts.server_of(root)}/fd").iterdir()
        top = os.path.realpath(root / "node_modules")
        covered = next(each for each in descriptors if os.readlink(each) == top)
        yield mounts.Mount(Path(top), changes=covered)


@contextmanager
def _empty_folder():
    with workspace.scratch() as folder:
        yield mounts.Mount(folder, changes=folder)
