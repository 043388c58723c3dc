"""A copy-on-write overlay that makes Yarn's zipped packages ordinary writable folders."""

from zipoverlay.errors import ZipOverlayError
from zipoverlay.library.filesystem import OverlayFS

__all__ = ["OverlayFS", "ZipOverlayError", "__version__"]

__version__ = "0.1.0"
