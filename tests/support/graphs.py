"""Made-up dependency graphs, as values and as real Yarn projects."""

import posixpath
from dataclasses import replace
from random import Random

from zipoverlay.yarn.graph import Graph, Package
from zipoverlay.yarn.locator import Locator

ROOT = "/home/app"


def locator_of(text):
    """`a@1` is from the registry and `a@1#x` a peer variant of it. Any other is as Yarn has it."""
    name, reference = Locator.parse(text)
    reference, _, variant = reference.partition("#")
    if reference.isdigit():
        reference = f"npm:{reference}.0.0"
    return Locator(name, f"virtual:{variant}#{reference}" if variant else reference)


def graph_of(table, root=ROOT, **fields):
    """A graph from a table like `{"app@workspace:.": "a@1 alias=a@2 ^peer@1 ^unmet"}`.

    An instance that has no row has no dependencies. `fields` replace those of the graph.
    """
    packages = {}
    rows = list(table.items())
    for text, row in rows:
        locator = locator_of(text)
        if locator in packages:
            continue
        dependencies, peers = {locator.name: locator}, set()
        for word in row.split():
            alias, _, target = word.removeprefix("^").rpartition("=")
            unmet = "@" not in target[1:]
            name = alias or (target if unmet else locator_of(target).name)
            dependencies[name] = None if unmet else locator_of(target)
            rows += [] if unmet else [(target, "")]
            peers |= {name} if word.startswith("^") else set()
        packages[locator] = _package(root, locator, dependencies, frozenset(peers))
    workspaces = tuple(key for key in packages if key.reference.startswith("workspace:"))
    graph = Graph(
        packages=packages,
        workspaces=workspaces,
        top_level=next(packages[w] for w in workspaces if w.reference == "workspace:."),
        fallback_enabled=True,
        fallback_pool={},
        fallback_excluded=frozenset(workspaces),
    )
    return replace(graph, **fields)


def _package(root, locator, dependencies, peers):
    protocol, _, path = locator.physical.reference.partition(":")
    archive = folder = None
    if protocol == "npm":
        archive, folder = f"{locator.physical.slug}.zip", f"node_modules/{locator.name}"
        path = f".yarn/cache/{archive}/{folder}"
    return Package(
        locator=locator,
        location=posixpath.normpath(f"{root}/{path}"),
        archive=archive and archive.encode(),
        folder=folder and folder.encode(),
        link_type="HARD" if archive else "SOFT",
        dependencies=dependencies,
        peers=peers,
        discard_from_lookup=protocol == "link",
    )


def random_table(seed):
    """A table for `graph_of` with cycles, aliases, scopes, peers and workspaces."""
    random = Random(seed)
    names = [random.choice(["", "", "@s/"]) + f"p{n}" for n in range(random.randint(2, 12))]
    paths = random.sample(["a", "a/b", "a/x/c", "d/e", "../o", "../o/i", "../../f"], seed % 5)
    members = [f"w{n}@workspace:{path}" for n, path in enumerate(paths)]
    instances = [f"{name}@{n}" for name in names for n in range(1, random.choice([2, 2, 3, 4]))]
    instances += [f"{text}#{n}" for n, text in enumerate(instances + members) if n % 4 == 3]
    instances += ["door@portal:../door"]

    def row(owner, most):
        words = []
        for target in random.choices(instances + members, k=random.randint(0, most)):
            peer = "^" if "#" in owner and random.random() < 0.6 else ""
            if peer and random.random() < 0.3:
                words.append(f"^{random.choice(names)}")
            else:
                words.append(peer + random.choice([""] * 9 + ["alias="]) + target)
        return " ".join(words)

    table = {owner: row(owner, 6) for owner in ["app@workspace:.", *members]}
    return table | {owner: row(owner, 3) for owner in instances}


def publish_random_project(registry, seed):
    """Publish packages that depend on each other at random. Returns a package.json and files."""
    random = Random(seed)
    names = [random.choice(["", "", "@s/"]) + f"r{seed}-{n}" for n in range(10)]

    def fields(own, most):
        chosen = random.sample(names, random.randint(1, most))
        peers = [name for name in chosen if name != own and random.random() < 0.25]
        wanted = {name: f"{random.choice('112')}.0.0" for name in chosen if name not in peers}
        if random.random() < 0.2:
            wanted["alias"] = f"npm:{random.choice(names)}@{random.choice('12')}.0.0"
        return {"dependencies": wanted, "peerDependencies": dict.fromkeys(peers, "*")}

    for name in names:
        for version in ("1.0.0", "2.0.0"):
            registry.publish(name, version, **fields(name, 3))
    paths = {"one": "one", "two": "one/two", "three": "packages/three"}
    members = {name: {"name": name, "version": "1.0.0", **fields(name, 5)} for name in paths}
    top = {"name": "top", "version": "1.0.0", "workspaces": [*paths.values()], **fields("top", 6)}
    for manifest in (top, *members.values()):
        if (other := random.choice(list(paths))) != manifest["name"]:
            manifest["dependencies"][other] = "workspace:*"
    return top, {f"{paths[name]}/package.json": members[name] for name in paths}
