"""A copy-on-write overlay that makes Yarn's zipped packages ordinary writable folders."""

__version__ = "0.1.0"
