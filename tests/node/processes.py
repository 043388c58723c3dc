"""Node, started as Yarn starts it, without the time that Yarn takes."""

from pathlib import Path

from tests.support.yarn import TOOLS

EDGES = Path(__file__).with_name("edges.mjs")
NODES = {20: "node20", 22: "node", 26: "node26"}


def node_path(version):
    """`version` is a key of `NODES`, or one of the `BOUNDARY_NODES` in scripts/setup."""
    return TOOLS / NODES.get(version, f"node{version}") / "node_modules" / ".bin" / "node"


def node_options(root, *, loader):
    """With no `loader`, as the plugin leaves them."""
    options = f'--require "{root / ".pnp.cjs"}"'
    return options + f" --experimental-loader {(root / '.pnp.loader.mjs').as_uri()}" * loader
