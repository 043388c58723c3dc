"""The direction of imports."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import zipoverlay

PACKAGE = Path(zipoverlay.__file__).parent
LAYERS = [
    "cli",
    "commands",
    "server",
    "library",
    "fuse",
    "copy",
    "view",
    "patching",
    "packages",
    "layouts",
    "remote",
    "git",
    "yarn",
    "vfs",
    "overlay",
    "archive",
    "system",
    "errors",
]


def imported_layers(path):
    """Also those that are imported late, or only for types."""
    package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_bytes())):
        modules = []
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            modules = [f"{base}.{alias.name}" for alias in node.names]
        for top, name, *_ in (f"{module}.".split(".") for module in modules):
            if top == "zipoverlay" and name != "__version__":
                yield name if name in LAYERS else "library"


def test_imports_point_down_the_layers():
    homes = {"__init__": "library", "__main__": "cli"}
    edges = set()
    for path in PACKAGE.rglob("*.py"):
        top = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        edges |= {(path, homes.get(top, top), target) for target in imported_layers(path)}
    assert {layer for _, layer, _ in edges} == set(LAYERS) - {"errors"}
    assert [edge for edge in edges if LAYERS.index(edge[2]) < LAYERS.index(edge[1])] == []


def test_the_library_loads_nothing_that_needs_linux_or_an_extra():
    script = "import sys; from zipoverlay import *; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "zipoverlay.vfs" in loaded
    assert not loaded & {"zipoverlay.fuse", "zipoverlay.server", "zipoverlay.cli", "fsspec"}
