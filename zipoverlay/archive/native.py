"""libarchive, which is imported on first need and which a machine may lack."""

from types import ModuleType


def find_libarchive() -> ModuleType | None:
    try:
        import libarchive
    # libarchive-c loads the shared library as it is imported, and fails in any of these ways.
    except (ImportError, OSError, AttributeError, TypeError):
        return None
    # It also logs the damage that we report, which Python would print if nobody listened.
    logger = libarchive.ffi.logger
    if not logger.handlers:
        from logging import NullHandler

        logger.addHandler(NullHandler())
    module: ModuleType = libarchive
    return module
