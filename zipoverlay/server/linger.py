"""When a server that the Yarn plugin started stays idle, and when it gives way."""

import os
from collections.abc import Mapping
from contextlib import suppress

import zipoverlay
from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.node import is_later_release
from zipoverlay.yarn.preferences import read_preferences
from zipoverlay.yarn.project import Project

LINGER = "ZIPOVERLAY_LINGER"

_DEFAULT_SECONDS = 180
_LONGEST_SECONDS = 24 * 3600


class Linger:
    """Remembers what the server was started under. A new server would follow any change to it."""

    def __init__(self, project: Project) -> None:
        self.seconds = _seconds()
        self._project = project
        self._started_under = self._circumstances()

    def is_outdated(self, version: str, environment: Mapping[str, str | None]) -> bool:
        """`version` and `environment` are those of the plugin that asks for a lease."""
        return (
            is_later_release(version)
            or any(os.environ.get(name, "") != (value or "") for name, value in environment.items())
            or self._circumstances() != self._started_under
        )

    def _circumstances(self) -> object:
        """The project's folder and settings, and the program, which an upgrade replaces."""
        root = self._project.root
        with suppress(OSError, ZipOverlayError):
            program = system.file_version(os.stat(zipoverlay.__file__))
            return system.identity(os.stat(root)), read_preferences(root), program
        return object()


def _seconds() -> float:
    given = os.environ.get(LINGER) or str(_DEFAULT_SECONDS)
    with suppress(ValueError):
        if 0 <= float(given) <= _LONGEST_SECONDS:
            return float(given)
    raise ZipOverlayError(f"{LINGER} is {given}: set it to seconds, from 0 to {_LONGEST_SECONDS}")
