"""Many small files written into a package, and then deleted."""

import sys
from collections import Counter, defaultdict
from contextlib import contextmanager
from functools import partial

from bench import mounts, workspace
from bench.results import DISK, OURS, OVERLAYFS, BenchError, Evidence, Row, Target, digest, turns

FILES = 10_000
_NEW = "node_modules/lodash/.cache"
_WRITER = [sys.executable, "-I", "-S", workspace.BENCH / "programs/write_files.py"]


def run(settings):
    (archive,) = workspace.cache("stored").glob("lodash-npm-*.zip")
    folder = f"{archive.stem}/{_NEW}"
    steps = {"write": [*_WRITER, folder, str(FILES)], "delete": ["rm", "-r", folder]}
    contenders = {
        OURS: partial(mounts.zipoverlay, workspace.project("stored")),
        OVERLAYFS: mounts.fuse_overlayfs,
        DISK: _empty_folder,
    }
    evidence, requests = Evidence(), {}
    samples = {step: defaultdict(list) for step in steps}
    for name in turns(contenders, settings.rounds):
        with contenders[name]() as mount:
            for step, command in steps.items():
                done, requests[name, step] = mount.timed(command)
                samples[step][name].append(done.seconds)
                # Looking behind the mount leaves the kernel's caches of it as they are.
                files = list(mount.changes.glob(f"*/{_NEW}/*/*.json"))
                if len(files) != (FILES if step == "write" else 0):
                    raise BenchError(f"{name} has {len(files)} files after `{step}`")
                if files:
                    evidence.add(name, [f"{p.name} {digest(p.read_bytes())}" for p in files])

    both = {
        name: [sum(pair) for pair in zip(times, samples["delete"][name], strict=True)]
        for name, times in samples["write"].items()
    }
    asked = dict(sum((Counter(requests[OURS, step]) for step in steps), Counter()).most_common())
    yield Row(f"write, then delete {FILES:,} files", both, [Target(1.3, OVERLAYFS)], "s", asked)
    for step in steps:
        yield Row(f"{step} {FILES:,} files", dict(samples[step]))


@contextmanager
def _empty_folder():
    with workspace.scratch() as folder:
        yield mounts.Mount(folder, changes=folder)
