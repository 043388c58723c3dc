"""A mounted `node_modules` beside the one that Yarn unpacks, from the same warm cache."""

import shutil
from collections import defaultdict
from contextlib import contextmanager

from bench import mounts, workspace
from bench.processes import timed
from bench.results import OURS, Evidence, Row, Target, turns

_UNPACKED = "Yarn's node-modules linker"
_LAYOUTS = ("hoisted", "isolated")
# Ready means usable, so both sides are timed up to a first answer from the tree.
_FIRST_USE = ["cat", "node_modules/typescript/package.json"]


def run(settings):
    evidence, seconds, space = Evidence(), defaultdict(list), defaultdict(list)
    for name in turns([*_LAYOUTS, _UNPACKED], settings.rounds):
        with _project(name) as (root, command):
            before = _disk_use(root)
            made, used = timed(command, root), timed(_FIRST_USE, root)
            seconds[name].append(made.seconds + used.seconds)
            space[name].append(_disk_use(root) - before)
            evidence.add(name, used.output.splitlines())
            timed(["node", "load.js"], root)
    for layout in _LAYOUTS:
        for work, samples, limit, unit in (
            ("ready", seconds, 0.1, "s"),
            ("disk space", space, 0.01, "B"),
        ):
            beside = {OURS: samples[layout], _UNPACKED: samples[_UNPACKED]}
            yield Row(f"`node_modules`, {layout}: {work}", beside, [Target(limit, _UNPACKED)], unit)


@contextmanager
def _project(name):
    """A clone with the cache and the manifest, and the command that gives it `node_modules`."""
    source = workspace.project("stored")
    with workspace.scratch() as scratch:
        root = scratch / "project"
        shutil.copytree(source, root, copy_function=workspace.link_zips)
        try:
            if name == _UNPACKED:
                (root / ".pnp.cjs").unlink()
                yield root, ["env", "YARN_NODE_LINKER=node-modules", "yarn", "install"]
            else:
                yield root, [workspace.ZIPOVERLAY, "mount", f"--node-modules={name}"]
        finally:
            mounts.end_server(root)


def _disk_use(root):
    """In bytes, of everything but the mounts and the files that both linkers replace."""
    skipped = ("--exclude=.pnp.*", "--exclude=install-state.gz")
    return int(timed(["du", "-sxB1", *skipped, root]).output.split()[0])
