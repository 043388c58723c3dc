"""New checkouts of the project for each package manager, whose caches are warm."""

import functools
import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from bench import mounts, workspace
from bench.processes import timed

FUSE, COPY = "`fuse`", "`copy`"
FUSE_FIRST, COPY_FIRST = "`fuse`, never done before", "`copy`, never done before"
LINKER, PNPM, PNPM_GLOBAL, BUN = "Yarn's linker", "pnpm", "pnpm's global store", "Bun"

_BACKENDS = {FUSE: "fuse", FUSE_FIRST: "fuse", COPY: "copy", COPY_FIRST: "copy"}
_PEERS = ("pnpm@12.31.0", "bun@1.5.0")
_YARN_INSTALL = ["yarn", "install"]


class Checkout(NamedTuple):
    root: Path
    install: list
    #: Where hard links lead. What lies there is not this checkout's space.
    store: Path | None = None

    def disk_use(self):
        """In bytes. Unmount first, or the folders below a mount would not count."""
        output = timed(["du", "-sxB1", *filter(None, [self.store]), self.root]).output
        return int(output.splitlines()[-1].split()[0])


class Checkouts:
    """Makes them in `folder`. They are deleted together, so that no delete falls into a timing."""

    def __init__(self, folder, stack):
        self._folder, self._stack, self._templates, self._count = folder, stack, {}, 0

    def new(self, name, project="stored", linker="node-modules"):
        """Nothing is installed in it yet."""
        self._count += 1
        root = self._folder / str(self._count) / "project"
        if name in (PNPM, PNPM_GLOBAL, BUN):
            template, install, store = _peer(name)
        else:
            template = self._template(project, linker, _BACKENDS.get(name))
            install, store = _YARN_INSTALL, None
            self._stack.callback(mounts.end_server, root)
        if name in (FUSE_FIRST, COPY_FIRST):
            install = ["env", f"XDG_CACHE_HOME={root.with_name('cache')}", *install]
        shutil.copytree(template, root)
        # What the last turn wrote would otherwise be written back during this one.
        timed(["sync", "--file-system", root])
        return Checkout(root, install, store)

    def installed(self, *arguments, **options):
        checkout = self.new(*arguments, **options)
        timed(checkout.install, checkout.root)
        return checkout

    def _template(self, *key):
        """What git would check out."""
        if key not in self._templates:
            project, linker, backend = key
            fill_global_cache(project)
            root = self._templates[key] = self._folder / f"template-{len(self._templates)}"
            shutil.copytree(workspace.source_of(project), root)
            (root / ".yarnrc.yml").write_text(f"nodeLinker: {linker}\n")
            if backend:
                timed([workspace.ZIPOVERLAY, "enable", f"--backend={backend}"], root)
        return self._templates[key]


@contextmanager
def checkouts(folder=None):
    with workspace.scratch() as scratch, ExitStack() as stack:
        yield Checkouts(folder or scratch, stack)


@functools.cache
def fill_global_cache(project):
    folder = Path(workspace.environment()["YARN_GLOBAL_FOLDER"], "cache")
    folder.mkdir(parents=True, exist_ok=True)
    for path in workspace.archives(project).values():
        if not (folder / path.name).exists():
            os.link(path, folder / path.name)
    return folder


@functools.cache
def _peer(name):
    """A project with the peer's lockfile, the command that installs it, and the peer's store."""

    def commands(folder):
        store, programs = folder / "store", _peer_programs()
        if name == BUN:
            return ["env", f"BUN_INSTALL_CACHE_DIR={store}", programs / "bun", "install"], store
        return [programs / "pnpm", "install", f"--store-dir={store}"], store

    def build(folder):
        root = shutil.copytree(
            workspace.SOURCE, folder / "project", ignore=shutil.ignore_patterns("yarn.lock")
        )
        (root / "package.json").write_text(json.dumps(_pinned_manifest(), indent=2))
        if name != BUN:
            is_global = json.dumps(name == PNPM_GLOBAL)
            (root / "pnpm-workspace.yaml").write_text(f"enableGlobalVirtualStore: {is_global}\n")
        online = workspace.environment() | {"npm_config_registry": workspace.registry()}
        subprocess.run(commands(folder)[0], cwd=root, env=online, stdout=2, check=True)
        shutil.rmtree(root / "node_modules")

    recipe = f"{workspace.project_recipe()} {_PEERS}"
    folder = workspace.prepared(re.sub(r"\W+", "-", f"peer-{name}"), build, recipe)
    install, store = commands(folder)
    return folder / "project", [*install, "--frozen-lockfile"], store


def _pinned_manifest():
    """For the peers, which cannot read the lockfile: its versions of the direct dependencies."""
    wanted = json.loads((workspace.SOURCE / "package.json").read_bytes())["dependencies"]
    lockfile = (workspace.SOURCE / "yarn.lock").read_text()
    pinned = {}
    for name, versions in wanted.items():
        descriptor = re.escape(f"{name}@npm:{versions}")
        pinned[name] = re.search(rf'[" ]{descriptor}[",].*\n  version: (.+)', lockfile)[1]
    return {"name": "app", "private": True, "dependencies": pinned}


def _peer_programs():
    def install(folder):
        command = ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *_PEERS]
        subprocess.run(command, env=workspace.environment(), stdout=2, check=True)

    return workspace.prepared("peers", install, str(_PEERS)) / "node_modules/.bin"
