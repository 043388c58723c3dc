"""Which zips a program will probably ask for next.

Node loads one package at a time, so each zip that it waits for costs a round trip. But a package
that is loaded goes on to load most of what it depends on, and the manifest says what that is.
"""

from zipoverlay.yarn.graph import Graph, Package


def forecast(graph: Graph, paths: dict[bytes, str], path: str) -> list[str]:
    """All the zips that the one at `path` depends on, the nearest first. `paths` is by name."""
    # A zip with peers has several instances, and it is not known which one is being loaded.
    queue = [each for each in graph.packages.values() if paths.get(each.archive or b"") == path]
    seen = {package.locator for package in queue}
    for package in queue:
        for locator in package.dependencies.values():
            needed = graph.packages.get(locator) if locator else None
            if needed and needed.locator not in seen and _is_likely(package, needed):
                seen.add(needed.locator)
                queue.append(needed)
    found = dict.fromkeys(paths.get(package.archive or b"", path) for package in queue)
    return [each for each in found if each != path]


def _is_likely(package: Package, needed: Package) -> bool:
    """Only a compiler reads types, and a workspace that serves as a peer leads to everything."""
    if needed.name.startswith("@types/"):
        return package.name.startswith("@types/")
    return needed.archive is not None or needed.link_type == "HARD"
