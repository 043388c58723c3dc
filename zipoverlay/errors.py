"""The errors that every layer shares. This module imports nothing from the package."""

import os


class ZipOverlayError(Exception):
    """A problem that the user can cure. Its message is one line: the cause, then the remedy."""


class StorageError(ZipOverlayError, OSError):
    """A zip or an overlay folder that cannot be used, met in the middle of a file operation."""

    def __str__(self) -> str:
        return str(self.strerror)


def os_error(code: int) -> OSError:
    """The `OSError` subclass that a system call would raise for `code`."""
    return OSError(code, os.strerror(code))
