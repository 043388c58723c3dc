"""Which instances a layout must hold, and what each of them must be able to find."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

from zipoverlay.yarn.graph import Graph, Package
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.packagejson import parse_package_json

#: What each name must resolve to. None stands for a name that should resolve to nothing.
Needs: TypeAlias = Mapping[str, Locator | None]

# Names come from other people's package.json files and become paths. A leading dot would also
# let a package take the place of `.bin` or `.instances`.
_NAME = re.compile(r"(?:@[^/\\\0]{1,254}/)?[^/\\\0.@][^/\\\0]{0,254}")
_UNSAFE = re.compile(r"[^A-Za-z0-9@+._-]|^[.-]")
_READABLE_LENGTH = 80


def workspace_paths(graph: Graph) -> dict[str, Locator]:
    """The workspaces by their path from the root, each after those that lie around it."""
    root = graph.top_level.location
    paths = {posixpath.relpath(graph.packages[w].location, root): w for w in graph.workspaces}
    return {path: paths[path] for path in sorted(paths, key=lambda p: (p != ".", p.split("/")))}


@lru_cache(maxsize=1 << 14)
def is_package_name(name: str) -> bool:
    """Whether `name` can be a folder, or a scope and a folder, in `node_modules`."""
    return _NAME.fullmatch(name) is not None


def stays_in_place(graph: Graph, locator: Locator) -> bool:
    """Whether a layout that may have links should link to this package's own folder.

    A `link:` package there finds what the workspace around it finds, as in PnP. One platform's
    binaries, unplugged and with no dependencies, are often half of a project's bytes.
    """
    package = graph.packages[locator]
    if package.archive is not None or package.discard_from_lookup:
        return package.archive is None
    if package.link_type != "HARD" or package.dependencies.keys() - {package.name}:
        return False
    try:
        fields = parse_package_json(Path(package.location, "package.json").read_bytes())
        return "cpu" in fields and Path(package.location).is_relative_to(graph.top_level.location)
    except (OSError, ValueError, TypeError):
        return False


def gather(graph: Graph, starts: Iterable[Locator]) -> dict[Locator, Needs]:
    """The needs of `starts` and of all that they lead to, in an order that the graph fixes."""
    needs: dict[Locator, Needs] = {}
    queue = list(starts)
    for locator in queue:
        if locator in needs:
            continue
        package = graph.packages[locator]
        declared = (
            _inherited(graph, package) if package.discard_from_lookup else package.dependencies
        )
        needs[locator] = usable(graph, declared)
        queue.extend(filter(None, needs[locator].values()))
    return needs


def usable(graph: Graph, declared: Needs) -> Needs:
    """`declared` in order, with None for what is not installed and without impossible names."""
    packages = graph.packages
    return {
        name: target if target and target in packages and packages[target].installed else None
        for name, target in sorted(declared.items())
        if is_package_name(name)
    }


def _inherited(graph: Graph, link: Package) -> Needs:
    """What a `link:` package may require: PnP counts it as part of the package around it."""

    def rank(package: Package) -> tuple[object, ...]:
        # The physical package behind virtual ones has their location but no dependencies.
        is_workspace = package.locator in graph.workspaces
        return len(package.location), is_workspace, len(package.dependencies), package.locator

    around = [
        package
        for package in graph.packages.values()
        if f"{link.location}/".startswith(package.location.rstrip("/") + "/")
        and not package.discard_from_lookup
    ]
    if (owner := max(around, key=rank, default=None)) is None:
        return {}
    return {name: target for name, target in owner.dependencies.items() if target != owner.locator}


def reachable(graph: Graph, workspace: Locator, dropped: Callable[[Package], Set[str]]) -> Graph:
    """The graph with `workspace` as its top level and only workspace, less the `dropped` names.

    A peer that a dependent provides stays, even if the package also lists it for development.
    The workspace's reference to itself goes, or its files would be in its tree a second time.
    What is not installed becomes None, like an unmet peer.
    """
    packages: dict[Locator, Package] = {}
    queue = [workspace]
    for locator in queue:
        if locator in packages:
            continue
        package = graph.packages[locator]
        unwanted = set(dropped(package)) - (package.peers if locator.is_virtual else set())
        kept = {
            name: target
            for name, target in usable(graph, package.dependencies).items()
            if name not in unwanted and not locator == target == workspace
        }
        packages[locator] = replace(package, dependencies=kept)
        queue.extend(filter(None, kept.values()))
    others = {graph.packages[other].location for other in graph.workspaces if other != workspace}
    return Graph(
        packages=packages,
        workspaces=(workspace,),
        top_level=packages[workspace],
        fallback_enabled=graph.fallback_enabled,
        fallback_pool={
            n: target for n, target in graph.fallback_pool.items() if target in packages
        },
        fallback_excluded=graph.fallback_excluded.intersection(packages),
        other_workspaces=graph.other_workspaces | others,
    )


def flat(graph: Graph) -> Mapping[Locator, str]:
    """A folder name for each installed instance that a workspace leads to, workspaces included."""
    return {locator: instance_name(locator) for locator in gather(graph, graph.workspaces)}


def instance_name(locator: Locator) -> str:
    """Such as `@babel+core@7.26.0-5f0c1d2e3a4b`. It depends on nothing but the locator."""
    version = locator.version or locator.physical.reference.partition(":")[0]
    return folder_name(f"{locator.name}@{version}", str(locator))


def folder_name(readable: str, identity: str) -> str:
    """A short ASCII name that stays distinct for each `identity`, even where case is ignored."""
    digest = hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()[:12]
    return f"{_UNSAFE.sub('_', readable.replace('/', '+'))[:_READABLE_LENGTH]}-{digest}"
