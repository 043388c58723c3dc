"""Yarn's settings, as Yarn resolves them.

Below a Yarn command, the plugin has passed on Yarn's own values. Elsewhere they are worked out as
in Yarn's `Configuration.find`, which spares starting Yarn: a `YARN_` variable comes first, then
the nearest settings file, then the one in the home folder.
"""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.syml import parse_mapping
from zipoverlay.yarn.variables import expand, parse_dotenv

#: Holds a JSON object: `root`, the project's folder, and each setting under Yarn's name for it.
RESOLVED_VARIABLE = "ZIPOVERLAY_YARN_SETTINGS"

_FILE_NAME = ".yarnrc.yml"
_RESETS = ("reset", "hardReset")


def read_linker(root: Path) -> str:
    """The `nodeLinker` in force at `root`. A value that we do not know counts as `pnp`."""
    linker, _ = _read(root, "nodeLinker")
    return linker if linker in ("node-modules", "pnpm") else "pnp"


def patch_folder(root: Path) -> Path:
    return _folder(root, "patchFolder") or root / ".yarn" / "patches"


def unplugged_folder(root: Path) -> Path:
    return _folder(root, "pnpUnpluggedFolder") or root / ".yarn" / "unplugged"


def local_cache(root: Path) -> Path:
    return _folder(root, "cacheFolder") or root / ".yarn" / "cache"


def global_cache(root: Path) -> Path:
    """Behind a local cache it is the mirror, from which an upgrade deletes nothing."""
    if (folder := _folder(root, "globalFolder")) is None:
        home = Path(os.path.expanduser("~"))
        if sys.platform == "win32":
            folder = Path(os.environ.get("LOCALAPPDATA") or home / "AppData/Local", "Yarn/Berry")
        elif data := os.environ.get("XDG_DATA_HOME"):
            folder = Path(data, "yarn/berry")
        else:
            folder = home / ".yarn/berry"
    return folder / "cache"


def settings_file(folder: Path) -> Path:
    variable = _variable_for("rcFilename")
    return folder / (os.environ[variable] if variable else _FILE_NAME)


def _folder(root: Path, name: str) -> Path | None:
    value, base = _read(root, name)
    # Node spells a path in UTF-8, whatever the locale.
    spelt = os.fsdecode(value.encode(errors="surrogateescape"))
    return Path(os.path.abspath(base / spelt)) if value else None


def _read(root: Path, name: str) -> tuple[str, Path]:
    """A setting that is one text, empty for Yarn's default, and where a path in it starts."""
    # A script may work on another project than the one in which Yarn started it.
    with suppress(OSError, ValueError, LookupError, TypeError):
        resolved = json.loads(os.environ[RESOLVED_VARIABLE])
        if isinstance(resolved[name], str) and os.path.samefile(resolved["root"], root):
            return resolved[name], root
    for value, source, base in _definitions(root, name):
        where = f"{name} in {source}"
        if not isinstance(value, str):
            raise ZipOverlayError(f"{where} is not a name or a path; correct it")
        return expand(value, _environment(root) if "$" in value else {}, where), base
    return "", root


def _variable_for(name: str) -> str | None:
    """The environment variable that holds a setting. Yarn takes its name in any case."""
    wanted = "YARN_" + re.sub("([A-Z])", r"_\1", name).upper()
    return next((each for each in reversed(list(os.environ)) if each.upper() == wanted), None)


def _definitions(root: Path, name: str) -> Iterator[tuple[object, str, Path]]:
    """Each unexpanded value of a setting, with its source and base. The one that wins is first."""
    if variable := _variable_for(name):
        yield os.environ[variable], variable, Path()
        return
    in_home = Path(os.path.expanduser("~"), _FILE_NAME)
    for path in dict.fromkeys((*map(settings_file, (root, *root.parents)), in_home)):
        try:
            text = path.read_bytes()
        except OSError:
            continue
        if name.encode() not in text and b"onConflict" not in text:
            continue
        # Importing the YAML parser would take longer than all the rest of finding a project.
        if word := re.search(rb"(?m)^%b: +([\"']?)([\w-]+)\1 *\r?$" % name.encode(), text):
            yield word[2].decode(), str(path), path.parent
            return
        settings = parse_mapping(text, path, remedy="correct it")
        value, merging = settings.get(name), None
        if isinstance(value, dict) and "onConflict" in value:
            merging, value = value["onConflict"], value.get("value")
        if value is not None:
            yield value, str(path), path.parent
        if merging in _RESETS or settings.get("onConflict") in _RESETS:
            return


def _environment(root: Path) -> dict[str, str]:
    """The process's variables, overridden by those of `injectEnvironmentFiles`."""
    environment = dict(os.environ)
    for file in _environment_files(root):
        try:
            data = Path(file.removesuffix("?")).read_bytes()
        except OSError as error:
            if file.endswith("?"):
                continue
            raise ZipOverlayError(
                f"cannot read {file} ({error.strerror}), which injectEnvironmentFiles names; "
                "create it, or end its name there in `?`"
            ) from error
        for name, value in parse_dotenv(data).items():
            environment[name] = expand(value, environment, f"{name} in {file.removesuffix('?')}")
    return environment


def _environment_files(root: Path) -> list[str]:
    """The lists of all settings files are joined, the nearest last. `?` marks an optional file."""
    lists = []
    for value, source, base in _definitions(root, "injectEnvironmentFiles"):
        names = value if isinstance(value, list) else str(value).split(",")
        where = f"injectEnvironmentFiles in {source}"
        # Yarn 4.18 expands these names before it has read any variable, so defaults apply.
        lists.append([str(base / expand(str(name), {}, where)) for name in names])
    if not lists:
        return [str(root / ".env.yarn?")]
    return [file for files in reversed(lists) for file in files]
