"""A copy-on-write overlay that makes Yarn's zipped packages ordinary writable folders."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from zipoverlay.errors import ZipOverlayError

if _TYPE_CHECKING:
    from zipoverlay.library.filesystem import OverlayFS
    from zipoverlay.library.path import PackagePath
    from zipoverlay.packages.changes import FileChange, PackageChanges

__all__ = [
    "FileChange",
    "OverlayFS",
    "PackageChanges",
    "PackagePath",
    "ZipOverlayError",
    "__version__",
]

__version__ = "0.3.0"

# Each is imported on first use: the commands start through this module too, and need none of them.
_HOMES = {
    "FileChange": "packages.changes",
    "OverlayFS": "library.filesystem",
    "PackageChanges": "packages.changes",
    "PackagePath": "library.path",
}

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
