"""The copy of the plugin that `enable` puts into a project.

It is the files of `plugin/` in one, with the version that wrote it, and a last line that records
what `enable` changed. That record is committed with it, so `disable` is exact in every clone.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from zipoverlay import __version__
from zipoverlay.node import PLUGIN, bundle
from zipoverlay.yarn.project import PLUGIN_PATH

PATH = PLUGIN_PATH

_VERSION = re.compile(r'^const VERSION = "(.*)";$', re.MULTILINE)
_HEAD = b"""// The Yarn plugin of zipoverlay. Commit this file; `zipoverlay enable` updates it.
/* eslint-disable */
// prettier-ignore
{ (() => {
"use strict";
const VERSION = "%b";
"""
# As in Yarn's own plugins, the code is one statement, which a project's formatter leaves alone.
_TAIL = b"})(); }\n"
_RECORD = "\n// For `zipoverlay disable`: "


class Changes(NamedTuple):
    """What `enable` did beyond adding the plugin's own entry."""

    made_file: bool = False
    """.yarnrc.yml did not exist."""
    made_list: bool = True
    """It had no `plugins`."""
    made_field: bool = False
    """package.json had no `"zipoverlay"`."""
    settings: dict[str, list[Any]] = {}  # noqa: RUF012 (never changed)
    """For each setting in that field: the value that it was given, then the one it had, if any."""
    ignore_rules: str = ""
    """The text that it appended to a .gitignore, with LF for its line ends."""
    made_gitignore: bool = False


class InstalledPlugin(NamedTuple):
    code: str
    version: str
    changes: Changes

    @classmethod
    def new(cls, changes: Changes) -> Self:
        return cls(_code(), __version__, changes)

    @classmethod
    def read(cls, root: Path) -> Self | None:
        try:
            text = (root / PATH).read_text(encoding="utf-8-sig", errors="replace")
        except (FileNotFoundError, NotADirectoryError):
            return None
        code, _, record = text.partition(_RECORD)
        version, changes = _VERSION.search(code), Changes()
        with suppress(ValueError, TypeError):
            changes = Changes(**json.loads(record))
        return cls(code, version[1] if version else "0", changes)

    @property
    def is_current(self) -> bool:
        """A release that leaves the plugin's code alone does not outdate it."""
        return _VERSION.sub("", self.code, count=1) == _VERSION.sub("", _code(), count=1)

    @property
    def is_newer(self) -> bool:
        """Whether a later zipoverlay than this one wrote it."""
        theirs, ours = (re.findall(r"\d{1,9}", each)[:3] for each in (self.version, __version__))
        return list(map(int, theirs)) > list(map(int, ours))

    def encode(self) -> bytes:
        return f"{self.code}{_RECORD}{json.dumps(self.changes._asdict())}\n".encode()


def _code() -> str:
    modules, main = bundle(PLUGIN)
    head = _HEAD % __version__.encode()
    return (head + modules + main.replace(b'require("./', b'load("./') + _TAIL).decode()
