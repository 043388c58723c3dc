"""Each scenario is a function from `Settings` to rows, in the order of the report."""

from collections.abc import Callable
from typing import NamedTuple

from bench.scenarios import (
    archives,
    copy,
    crawl,
    enabled,
    image,
    index,
    install,
    library,
    lookup,
    monorepo,
    node,
    remote,
    rename,
    startup,
    trees,
    write,
)


class Scenario(NamedTuple):
    run: Callable
    #: The table of performance.md that it goes into. With None, only `--only` runs it.
    table: str | None
    #: Fewer where a round is slow and the margin wide, to keep a whole run short.
    rounds: int = 3


SCENARIOS = {
    "install": Scenario(install.run, "checkouts"),
    "install-xfs": Scenario(install.clones, "checkouts", 1),
    "monorepo": Scenario(monorepo.run, None, 1),
    "tools": Scenario(install.tools, "checkouts"),
    "idle": Scenario(install.idle, "checkouts", 1),
    "enabled": Scenario(enabled.run, "checkouts"),
    "load": Scenario(node.load, "node", 5),
    "import": Scenario(node.imports, "node", 5),
    "tsc": Scenario(node.tsc, "node"),
    "webpack": Scenario(node.webpack, "node"),
    "eslint": Scenario(node.eslint, "node"),
    "vite": Scenario(node.vite, "node"),
    "vitest": Scenario(node.vitest, "node"),
    "find": Scenario(crawl.find, "mount"),
    "find-names": Scenario(crawl.find_names, None),
    "tar": Scenario(crawl.tar, "mount", 1),
    "startup": Scenario(startup.run, "mount", 2),
    "write": Scenario(write.run, "mount", 2),
    "copy": Scenario(copy.run, "copy", 1),
    "copy-scale": Scenario(copy.scale, None, 1),
    "trees": Scenario(trees.run, "trees", 1),
    "stat": Scenario(library.stat, "library", 1),
    "read": Scenario(library.read, "library", 1),
    "open": Scenario(library.open_large, "library", 1),
    "rename": Scenario(rename.run, "library", 1),
    "lookup": Scenario(lookup.run, "scale", 1),
    "index": Scenario(index.run, "scale", 1),
    "archives": Scenario(archives.run, "scale", 2),
    "remote": Scenario(remote.run, "remote", 2),
    "image": Scenario(image.run, "image", 1),
}

#: What `--only checkouts` runs.
CHECKOUTS = ["install", "install-xfs", "tools", "idle", "enabled", "write"]
