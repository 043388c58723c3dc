"""The project that the tests of unpacking and exporting share, and ways to look at the results."""

import dataclasses
import json
import os
import shutil
import stat

import pytest

from tests.support.registry import Registry
from tests.support.yarn import TOOLS, create_project

NODE_26 = TOOLS / "node26/node_modules/.bin/node"
LARGE = bytes(range(256)) * 9000

# Prints what each declared name loads, from the package in the current folder on down.
EDGES = """
const { createRequire } = require("module");
const edges = {};
function visit(file, route, sections) {
  const load = createRequire(file);
  for (const name of sections.flatMap((section) => Object.keys(load(file)[section] ?? {}))) {
    let found = null;
    try { found = load.resolve(`${name}/package.json`); } catch {}
    const label = found && `${load(found).name}@${load(found).version}`;
    edges[[...route, name].join(">")] = label;
    if (found && route.length < 6) visit(found, [...route, name], INSTALLED);
  }
}
const INSTALLED = ["dependencies", "peerDependencies", "optionalDependencies"];
visit(`${process.cwd()}/package.json`, [], [...INSTALLED, "devDependencies"]);
console.log(JSON.stringify(edges));
"""


def publish(registry):
    for version in ("1.0.0", "2.0.0", "3.0.0"):
        registry.publish("leaf", version)
    registry.publish("plugin", peerDependencies={"leaf": "*"})
    registry.publish("left", dependencies={"leaf": "1.0.0", "plugin": "1.0.0"})
    registry.publish("@scope/right", dependencies={"leaf": "1.0.0"})
    registry.publish("linter")
    registry.publish("foreign", os=["aix"])
    registry.publish(
        "tool",
        files={
            "cli.js": "#!/usr/bin/env node\nconsole.log('tool has', require('leaf'));\n",
            "lib/größe.js": "module.exports = 'größe';\n",
            "large.dat": LARGE,
        },
        bin={"tool": "cli.js"},
        dependencies={"leaf": "2.0.0"},
    )
    registry.publish(
        "built",
        files={"build.js": "require('fs').writeFileSync('index.js', 'module.exports = `built`')"},
        scripts={"postinstall": "node build.js"},
    )


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """Conflicting versions, a peer, an alias, a portal, a built package and three workspaces."""
    top = {
        "name": "app",
        "workspaces": ["packages/*"],
        "dependencies": {
            "leaf": "2.0.0",
            "old": "npm:leaf@1.0.0",
            "lib": "workspace:*",
            "gate": "portal:../gate",
            **dict.fromkeys(["left", "@scope/right", "plugin", "tool", "built"], "1.0.0"),
        },
        "optionalDependencies": {"foreign": "1.0.0"},
        "devDependencies": {"linter": "1.0.0"},
        "dependenciesMeta": {"built": {"built": True}},
    }
    files = {
        "edges.js": EDGES,
        ".gitignore": "dist\n",
        "dist/main.js": "console.log(require('built'), require('lib'));\n",
        "../gate/package.json": {"name": "gate", "dependencies": {"leaf": "3.0.0"}},
        "packages/lib/index.js": "module.exports = `lib with ${require('leaf')}`;\n",
        "packages/lib/package.json": {
            "name": "lib",
            "version": "1.0.0",
            "dependencies": {"leaf": "3.0.0"},
            "devDependencies": {"linter": "1.0.0"},
        },
        "packages/api/edges.js": EDGES,
        "packages/api/package.json": {
            "name": "api",
            "dependencies": {"lib": "workspace:*", "leaf": "1.0.0", "plugin": "1.0.0"},
        },
    }
    with Registry() as registry:
        publish(registry)
        root = tmp_path_factory.mktemp("copies") / "site/app"
        yield create_project(root, top, files, registry=registry)


@pytest.fixture(scope="session")
def pnp_edges(installed):
    """What Plug'n'Play resolves, by workspace."""
    loader = ["node", "-r", installed.root / ".pnp.cjs"]
    return {cwd: edges(installed, cwd, *loader) for cwd in (".", "packages/api")}


@pytest.fixture
def project(installed, tmp_path):
    """A copy to change."""
    shutil.copytree(installed.root.parent, tmp_path / "site", symlinks=True)
    root = tmp_path / "site/app"
    return dataclasses.replace(installed, root=root, cache=root / ".yarn/cache")


def edges(project, folder, *node):
    return json.loads(project.run(*node or ["node"], "edges.js", cwd=folder).stdout)


def snapshot(folder):
    """Each file's bytes and whether it is executable, each link's target, and each folder."""
    found = {}
    for parent, folders, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders + names):
            mode, value = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                value = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    value = file.read(), bool(mode & stat.S_IXUSR)
            found[os.path.relpath(path, folder)] = value
    return found
