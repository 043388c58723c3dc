"""The public surface, and the direction of imports. A change here is a change of the contract."""

import ast
import inspect
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import zipoverlay
from zipoverlay import OverlayFS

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
    "errors",
]

TEXT = "encoding=None, errors=None, newline=None"
REMOTE = "remote=None, allow_unverified=None"
SIGNATURES = {
    "__init__": "(cache, overlay=None, *, read_only=False)",
    "for_project": f"(path='.', *, overlay=None, read_only=False, {REMOTE})",
    "close": "()",
    "package": "(name)",
    "changes": "()",
    "open": f"(file, mode='r', buffering=-1, {TEXT})",
    "read_bytes": "(path)",
    "read_text": f"(path, {TEXT})",
    "write_bytes": "(path, data)",
    "write_text": f"(path, data, {TEXT})",
    "stat": "(path, *, follow_symlinks=True)",
    "lstat": "(path)",
    "exists": "(path, *, follow_symlinks=True)",
    "listdir": "(path='.')",
    "scandir": "(path='.')",
    "walk": "(top='.', topdown=True, onerror=None, followlinks=False)",
    "mkdir": "(path, mode=511)",
    "makedirs": "(name, mode=511, exist_ok=False)",
    "unlink": "(path, missing_ok=False)",
    "remove": "(path, missing_ok=False)",
    "rmdir": "(path)",
    "rename": "(src, dst)",
    "replace": "(src, dst)",
    "link": "(src, dst, *, follow_symlinks=False)",
    "symlink": "(src, dst, target_is_directory=False)",
    "readlink": "(path)",
    "chmod": "(path, mode, *, follow_symlinks=True)",
    "utime": "(path, times=None, *, ns=None, follow_symlinks=True)",
    "truncate": "(path, length)",
}


def test_public_names():
    classes = ["FileChange", "OverlayFS", "PackageChanges", "PackagePath", "ZipOverlayError"]
    assert sorted(zipoverlay.__all__) == [*classes, "__version__"]
    assert [getattr(zipoverlay, name).__name__ for name in classes] == classes
    assert {name for name in dir(zipoverlay) if name[0] != "_"} - set(LAYERS) == set(classes)


def test_signatures():
    def signature(name):
        parameters = inspect.signature(getattr(OverlayFS, name)).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
        return str(inspect.Signature(bare))

    public = ["__init__", *(name for name in dir(OverlayFS) if name[0] != "_")]
    assert {name: signature(name) for name in public} == SIGNATURES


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
