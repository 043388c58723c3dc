"""libarchive, which is imported on first need and which a machine may lack."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

# The npm package brings its own. libarchive-c loads the file that this variable names.
_VARIABLE = "LIBARCHIVE"
_BUNDLED = {"linux": "libarchive.so.13", "darwin": "libarchive.13.dylib", "win32": "archive.dll"}


def find_libarchive() -> ModuleType | None:
    try:
        with _naming_bundled():
            import libarchive
    # libarchive-c loads the shared library as it is imported, and fails in any of these ways.
    except (ImportError, OSError, AttributeError, TypeError):
        return None
    module: ModuleType = libarchive
    return module


@contextmanager
def _naming_bundled() -> Iterator[None]:
    """Only for the moment, so that no child process inherits the variable."""
    bundle = getattr(sys, "_MEIPASS", None)
    if bundle is None or _VARIABLE in os.environ:
        yield
        return
    os.environ[_VARIABLE] = os.path.join(bundle, _BUNDLED[sys.platform])
    try:
        yield
    finally:
        del os.environ[_VARIABLE]
