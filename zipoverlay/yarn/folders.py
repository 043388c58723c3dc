"""The folders that Yarn's settings name."""

import os
import re
import sys
from pathlib import Path

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.settings import read_settings_files

_VARIABLE = re.compile(r"\$\{(?P<name>\w+)(?:(?P<colon>:?)-(?P<default>[^}]*))?\}")


def patch_folder(root: Path) -> Path:
    return _setting(root, "patchFolder") or root / ".yarn" / "patches"


def local_cache(root: Path) -> Path:
    return _setting(root, "cacheFolder") or root / ".yarn" / "cache"


def global_cache(root: Path) -> Path:
    """Behind a local cache it is the mirror, from which an upgrade deletes nothing."""
    if (folder := _setting(root, "globalFolder")) is None:
        home = Path(os.path.expanduser("~"))
        if sys.platform == "win32":
            folder = Path(os.environ.get("LOCALAPPDATA") or home / "AppData/Local", "Yarn/Berry")
        elif data := os.environ.get("XDG_DATA_HOME"):
            folder = Path(data, "yarn/berry")
        else:
            folder = home / ".yarn/berry"
    return folder / "cache"


def _setting(root: Path, name: str) -> Path | None:
    if value := os.environ.get("YARN_" + re.sub("([A-Z])", r"_\1", name).upper()):
        return Path(os.path.abspath(value))
    for path, text in read_settings_files(root).items():
        if name.encode() in text:
            from zipoverlay.yarn.syml import parse_mapping

            if name in (settings := parse_mapping(text, path, remedy="correct it")):
                value = _expand(settings[name], f"{name} in {path}")
                return Path(os.path.normpath(path.parent / value))
    return None


def _expand(value: object, source: str) -> str:
    def substitute(variable: re.Match[str]) -> str:
        found = os.environ.get(variable["name"])
        if found or (found is not None and not variable["colon"]):
            return found
        if variable["default"] is None:
            raise ZipOverlayError(f"{source} needs ${variable['name']}; set it")
        return variable["default"]

    if not isinstance(value, str):
        raise ZipOverlayError(f"{source} is not a path; correct it")
    return _VARIABLE.sub(substitute, value)
