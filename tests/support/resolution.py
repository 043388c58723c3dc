"""Compares what plain Node finds in a project's `node_modules` with what Plug'n'Play gives."""

import json
from dataclasses import dataclass

from zipoverlay.yarn.redirection import restore

# Runs under PnP. For each instance: its package.json's identity, and what its names resolve to.
_ASK_PNP = r"""
const fs = require("fs"), pnp = require(process.argv[1]);
pnp.setup();
const key = ({ name, reference }) => `${name}@${reference}`;
const instances = {}, queue = pnp.getDependencyTreeRoots().slice();
for (const locator of queue) {
  if (key(locator) in instances) continue;
  const { packageLocation: folder, discardFromLookup } = pnp.getPackageInformation(locator);
  const file = folder + "package.json";
  const { name, version } = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, "utf8")) : {};
  const edges = {};
  instances[key(locator)] = { folder, identity: `${name}@${version}`, edges };
  // The files of a link: package belong to the package around them.
  const owner = discardFromLookup ? pnp.findPackageLocator(folder) : locator;
  if (!owner) continue;
  for (const [name, reference] of pnp.getPackageInformation(owner).packageDependencies) {
    const target = reference && pnp.getLocator(name, reference);
    if (discardFromLookup && target && key(target) === key(owner)) continue;
    const given = target && pnp.resolveToUnqualified(name + "/", folder);
    const location = target && pnp.getPackageInformation(target).packageLocation;
    if (given !== location) throw new Error(`PnP gives ${given} in place of ${location}`);
    edges[name] = target && fs.existsSync(location) ? key(target) : null;
    if (edges[name]) queue.push(target);
  }
}
console.log(JSON.stringify({ roots: pnp.getDependencyTreeRoots().map(key), instances }));
"""

_WALK = r"""
const fs = require("fs"), path = require("path"), { createRequire } = require("module");
if (process.versions.pnp) throw new Error("this is not plain Node");
const { roots, instances, selfReferences } = JSON.parse(fs.readFileSync(0, "utf8"));

function find(from, name) {
  const { resolve } = createRequire(from + "/index.js"), request = name + "/package.json";
  try {
    return path.dirname(resolve(request));
  } catch {
    // The package's `exports` hide its package.json, or it has none.
    const folder = resolve.paths(request).map((p) => path.join(p, name)).find(fs.existsSync);
    return folder && fs.realpathSync(folder);
  }
}

function identify(folder) {
  const file = folder + "/package.json";
  const { name, version } = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, "utf8")) : {};
  return `${name}@${version}`;
}

const report = { edges: 0, wrong: [], accidents: [], places: {} };
const queue = roots.map((key) => [key, fs.realpathSync(instances[key].folder), true]);
for (const [key, from, isWorkspace] of queue) {
  const places = (report.places[key] ??= []);
  if (places.includes(from)) continue;
  places.push(from);
  for (const [name, target] of Object.entries(instances[key].edges)) {
    if (isWorkspace && target === key && !selfReferences) continue;
    const found = find(from, name), identity = found ? identify(found) : "nothing";
    const finding = `${name} from ${from} gives ${identity}`;
    if (target === null) {
      if (found) report.accidents.push(finding);
      continue;
    }
    report.edges++;
    if (identity === instances[target].identity) queue.push([target, found]);
    else report.wrong.push(`${finding}, not ${instances[target].identity}`);
  }
}
console.log(JSON.stringify(report));
"""


@dataclass
class Resolution:
    edges: int
    """How many were followed. Those of an instance count once for each of its copies."""
    wrong: list[str]
    accidents: list[str]
    """Unmet peers and packages of other platforms whose name resolves nevertheless."""
    places: dict[str, list[str]]
    """The real paths at which each instance was met, by `name@reference`."""


def check_resolution(project, *, self_references=True):
    """Assert that every edge leads to the name and version that PnP gives, and report the walk.

    `project` is a `YarnProject` whose `node_modules` are in place. An unpacked hoisted layout needs
    `self_references=False`, since its workspaces do not find themselves by name.
    """
    plain = {"NODE_OPTIONS": "", "NODE_PATH": ""}
    # A mount points the project's own manifest at the very tree that is to be judged.
    stock = project.root / ".stock.pnp.cjs"
    stock.write_bytes(restore((project.root / ".pnp.cjs").read_bytes()))
    try:
        table = json.loads(project.run("node", "-e", _ASK_PNP, str(stock), env=plain).stdout)
    finally:
        stock.unlink()
    question = json.dumps({**table, "selfReferences": self_references})
    walk = project.run("node", "-e", _WALK, input=question, env=plain)
    resolution = Resolution(**json.loads(walk.stdout))
    assert not resolution.wrong, "\n".join(resolution.wrong)
    assert resolution.edges > 0
    return resolution
