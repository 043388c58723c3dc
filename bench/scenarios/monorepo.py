"""Installs with ten times the packages and files, in 300 workspaces.

Each further set of packages has the project's own zips under other versions. The project lies in
memory: on some disks, deleting half a million files takes minutes, and hides all else.
"""

import hashlib
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from bench import mounts, workspace
from bench.checkouts import fill_global_cache
from bench.processes import PATIENCE_SECONDS, timed
from bench.results import OURS, BenchError, Row, Target

_SIZES = {"ten times the project": 10, "the project": 1}
_WORKSPACES = 30
# Yarn patches these, or has no zip of them, so every set shares the project's own.
_SHARED = ("typescript", "resolve", "fsevents")
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=2, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)
_INSTALL = ["yarn", "install", "--immutable"]


def run(_settings):
    """Figures are for each set of packages, so that equal growth is a ratio of 1."""
    seconds, peaks = defaultdict(dict), defaultdict(dict)
    for name, sets in _SIZES.items():
        with TemporaryDirectory(dir="/dev/shm") as folder:
            _make_project(root := Path(folder), sets)
            for work, command in _steps(root):
                done = timed([sys.executable, "-c", _PEAK, *command], root)
                seconds[work][name] = [done.seconds / sets]
                peaks[work][name] = [int(done.output) / sets]
            if sets > 1:
                stopped = _time_to_terminate(root)
    for work, samples in seconds.items():
        yield Row(f"{work}: time for each set", samples, [Target(1, "the project")])
    work = "`yarn install`, `copy`"
    yield Row(f"{work}: largest process for each set", peaks[work], [Target(1, "the project")], "B")
    yield Row("a lent copy's server ends after SIGTERM, ten times the project", {OURS: [stopped]})


def _steps(root):
    def expect(folder):
        if not (root / folder / "node_modules/lodash/package.json").exists():
            raise BenchError(f"{folder} has no lodash")

    # The hoisting limit gives both sizes one shape. Without it, each further set would be nested.
    timed([workspace.ZIPOVERLAY, "enable"], root)
    yield "`yarn install`, `fuse`", ["env", "ZIPOVERLAY_BACKEND=fuse", *_INSTALL]
    expect("packages/0-0")
    mounts.end_server(root)
    timed(["sh", "-c", "rm -rf node_modules packages/*/node_modules"], root)
    yield "`yarn install`, `copy`", _INSTALL
    yield "an install with nothing to do, `copy`", _INSTALL
    yield "hoisting to the root, `copy`", ["env", "YARN_NM_HOISTING_LIMITS=none", *_INSTALL]
    expect(".")
    timed([workspace.ZIPOVERLAY, "disable"], root)
    (root / ".yarnrc.yml").write_text("nodeLinker: pnp\n")
    timed(_INSTALL, root)
    for layout in ("hoisted", "isolated"):
        options = ["--backend=copy", f"--node-modules={layout}"]
        yield f"a lent copy, {layout}", [workspace.ZIPOVERLAY, "run", *options, "true"]


def _time_to_terminate(root):
    command = [workspace.ZIPOVERLAY, "mount", "--backend=copy", "--node-modules", "--foreground"]
    options = {"cwd": root, "env": workspace.environment(), "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as server:
        server.stdout.readline()
        started = time.perf_counter()
        server.terminate()
        server.wait(PATIENCE_SECONDS)
        seconds = time.perf_counter() - started
    while (root / "node_modules").exists():  # Its guardian goes on.
        if time.perf_counter() - started > PATIENCE_SECONDS:
            raise BenchError("the lent copy was never taken back")
        time.sleep(1)
    return seconds


def _make_project(root, sets):
    """In each set one workspace has the project's dependencies, and the others depend on that."""
    lockfile = yaml.load((workspace.SOURCE / "yarn.lock").read_text(), yaml.BaseLoader)
    entries = {each: entry for key, entry in lockfile.items() for each in key.split(", ")}
    wanted = json.loads((workspace.SOURCE / "package.json").read_bytes())["dependencies"]

    def renumbered(dependencies, number):
        found = dict(dependencies)
        for name in found.keys() - _SHARED:
            entry = entries[f"{name}@npm:{found[name].removeprefix('npm:')}"]
            if entry["resolution"].startswith(f"{name}@") and "checksum" in entry:
                found[name] = f"npm:{entry['version']}-{number}"
        return found

    cache, zips = fill_global_cache("stored"), workspace.archives("stored")
    packages = [each for each in lockfile.values() if "checksum" in each]
    for number in range(sets):
        for entry in packages:
            name, version = entry["resolution"].partition("@npm:")[0], entry["version"]
            if (original := zips.get(_slug(name, version))) is None or name in _SHARED:
                continue
            locator = f"{name}@npm:{version}-{number}"
            dependencies = renumbered(entry.get("dependencies", {}), number)
            lockfile[locator] = entry | {"resolution": locator, "dependencies": dependencies}
            link = cache / f"{_slug(name, f'{version}-{number}')}-{entry['checksum'][:4]}.zip"
            if not link.exists():
                os.link(original, link)
        for index in range(_WORKSPACES):
            own = {f"w{number}-0": "workspace:*", "react": renumbered(wanted, number)["react"]}
            manifest = {"name": f"w{number}-{index}", "dependencies": own}
            if index == 0:
                manifest["dependencies"] = renumbered(wanted, number)
            (folder := root / "packages" / f"{number}-{index}").mkdir(parents=True)
            (folder / "package.json").write_text(json.dumps(manifest))
    (root / "package.json").write_text(json.dumps({"name": "top", "workspaces": ["packages/*"]}))
    (root / "yarn.lock").write_text(yaml.safe_dump(lockfile))
    (root / ".yarnrc.yml").write_text("nodeLinker: node-modules\nnmHoistingLimits: workspaces\n")
    timed(["env", "YARN_ENABLE_NETWORK=0", "yarn", "install", "--mode=update-lockfile"], root)


def _slug(name, version):
    """How Yarn begins the name of a package's zip."""
    scope, _, bare = name.removeprefix("@").rpartition("/")
    ident = hashlib.sha512(f"{scope}{bare}".encode()).hexdigest()
    locator = hashlib.sha512(f"{ident}npm:{version}".encode()).hexdigest()
    return f"{name.replace('/', '-')}-npm-{version}-{locator[:10]}"
