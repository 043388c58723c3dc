"""Which zips a program will probably ask for next.

Node loads one package at a time, so each zip that it waits for costs a round trip. But a package
that is loaded goes on to load most of what it depends on, and the manifest says what that is.
"""

from collections import defaultdict, deque

from zipoverlay.yarn.graph import Package, read_graph
from zipoverlay.yarn.manifest import Manifest


class Forecast:
    """For one version of the manifest. Making one parses all of it."""

    def __init__(self, manifest: Manifest) -> None:
        self._paths = manifest.archives
        self._graph = read_graph(manifest)
        #: A zip with peers has several instances, and it is not known which one is being loaded.
        self._instances: dict[str, list[Package]] = defaultdict(list)
        for package in self._graph.packages.values():
            if package.archive in self._paths:
                self._instances[self._paths[package.archive]].append(package)

    def after(self, path: str) -> list[str]:
        """The paths of all the zips that the one at `path` depends on, the nearest first."""
        queue = deque(self._instances.get(path, ()))
        seen = {package.locator for package in queue}
        found: dict[str, None] = {}
        while queue:
            package = queue.popleft()
            for locator in package.dependencies.values():
                needed = self._graph.packages.get(locator) if locator else None
                if needed and needed.locator not in seen and _is_likely(package, needed):
                    seen.add(needed.locator)
                    queue.append(needed)
                    if needed.archive in self._paths:
                        found[self._paths[needed.archive]] = None
        found.pop(path, None)
        return list(found)


def _is_likely(package: Package, needed: Package) -> bool:
    """Only a compiler reads types, and a workspace that serves as a peer leads to everything."""
    if needed.name.startswith("@types/"):
        return package.name.startswith("@types/")
    return needed.archive is not None or needed.link_type == "HARD"
