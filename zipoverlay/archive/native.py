"""libarchive, which is imported on first need and which a machine may lack."""

from types import ModuleType


def find_libarchive() -> ModuleType | None:
    try:
        import libarchive
    # libarchive-c loads the shared library as it is imported, and fails in any of these ways.
    except (ImportError, OSError, AttributeError, TypeError):
        return None
    module: ModuleType = libarchive
    return module
