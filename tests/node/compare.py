"""`python -m tests.node.compare PROJECT [NODE...]`: the differential test, on any project.

It resolves every edge on stock Yarn, and then in a mount with and without Yarn's ESM loader.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.node.processes import EDGES, NODES, node_options, node_path
from tests.support.mounts import ZIPOVERLAY

# Of the requests around each edge. The edges themselves are all tried.
SHARE = "0.1"


def edges(root, node, *, loader, prefix=()):
    options = node_options(root, loader=loader and (root / ".pnp.loader.mjs").exists())
    return subprocess.run(
        [*prefix, node, "--no-warnings", "--experimental-import-meta-resolve", EDGES, SHARE],
        cwd=root,
        env={**os.environ, "NODE_OPTIONS": options},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout.splitlines()


def main(project, *nodes):
    root, failed = Path(project).resolve(), False
    for node in nodes or map(node_path, NODES):
        expected = edges(root, node, loader=True)
        for loader in (True, False):
            found = edges(root, node, loader=loader, prefix=[ZIPOVERLAY, "run", "--"])
            differing = [pair for pair in zip(expected, found, strict=True) if pair[0] != pair[1]]
            print(f"{node}, {loader=}: {len(differing)} of {len(expected):,} answers differ")
            for stock, ours in differing[:5]:
                print(f"  stock: {stock}\n  ours:  {ours}")
            failed = failed or bool(differing)
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
