"""The folders that Yarn's settings name."""

import os
import sys
from pathlib import Path

from zipoverlay.yarn.settings import read_setting


def patch_folder(root: Path) -> Path:
    return _setting(root, "patchFolder") or root / ".yarn" / "patches"


def unplugged_folder(root: Path) -> Path:
    return _setting(root, "pnpUnpluggedFolder") or root / ".yarn" / "unplugged"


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
    setting = read_setting(root, name)
    return setting.path if setting else None
