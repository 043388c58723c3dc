"""Yarn's settings, as Yarn resolves them.

Below a Yarn command, the plugin has passed on Yarn's own values. Elsewhere they are worked out as
in Yarn's `Configuration.find`, which spares starting Yarn: a `YARN_` variable comes first, then
the nearest settings file, then the one in the home folder.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.variables import expand, parse_dotenv

#: Holds a JSON object: `root`, the project's folder, and each setting under Yarn's name for it.
RESOLVED_VARIABLE = "ZIPOVERLAY_YARN_SETTINGS"

_FILE_NAME = ".yarnrc.yml"
_OTHER_LINKERS = ("node-modules", "pnpm")
_RESETS = ("reset", "hardReset")


class Setting(NamedTuple):
    value: str
    base: Path
    """The folder from which a relative path starts."""

    @property
    def path(self) -> Path:
        """Node spells a path in UTF-8, whatever the locale."""
        spelt = os.fsdecode(self.value.encode(errors="surrogateescape"))
        return Path(os.path.abspath(self.base / spelt))


def read_setting(root: Path, name: str) -> Setting | None:
    """A setting that is one text, such as `patchFolder`. None if Yarn's default applies."""
    if (resolved := _resolved_by_yarn(root, name)) is not None:
        return Setting(resolved, root)
    for value, source, base in _definitions(root, name):
        where = f"{name} in {source}"
        if not isinstance(value, str):
            raise ZipOverlayError(f"{where} is not a name or a path; correct it")
        environment = _environment(root) if "$" in value else {}
        return Setting(expand(value, environment, where), base)
    return None


def read_linker(root: Path) -> str:
    """The `nodeLinker` in force at `root`. A value that we do not know counts as `pnp`."""
    if RESOLVED_VARIABLE not in os.environ and not _variable_for("nodeLinker"):
        # Importing the YAML parser would take longer than all the rest of finding a project.
        texts = b"".join(_read_files(root).values())
        if not any(word.encode() in texts for word in (*_OTHER_LINKERS, "${")):
            return "pnp"
    linker = read_setting(root, "nodeLinker")
    return linker.value if linker and linker.value in _OTHER_LINKERS else "pnp"


def settings_file(folder: Path) -> Path:
    variable = _variable_for("rcFilename")
    return folder / (os.environ[variable] if variable else _FILE_NAME)


def _resolved_by_yarn(root: Path, name: str) -> str | None:
    """A script may work on another project than the one in which Yarn started it."""
    if RESOLVED_VARIABLE not in os.environ:
        return None
    import json

    with suppress(OSError, ValueError, LookupError, TypeError):
        resolved = json.loads(os.environ[RESOLVED_VARIABLE])
        if isinstance(value := resolved[name], str) and os.path.samefile(resolved["root"], root):
            return value
    return None


def _variable_for(name: str) -> str | None:
    """The environment variable that holds a setting. Yarn takes its name in any case."""
    wanted = "YARN_" + re.sub("([A-Z])", r"_\1", name).upper()
    return next((each for each in reversed(list(os.environ)) if each.upper() == wanted), None)


def _definitions(root: Path, name: str) -> Iterator[tuple[object, str, Path]]:
    """Each unexpanded value of a setting, with its source and base. The one that wins is first."""
    if variable := _variable_for(name):
        yield os.environ[variable], variable, Path()
        return
    for path, text in _read_files(root).items():
        if name.encode() not in text and b"onConflict" not in text:
            continue
        from zipoverlay.yarn.syml import parse_mapping

        settings = parse_mapping(text, path, remedy="correct it")
        value, merging = settings.get(name), None
        if isinstance(value, dict) and "onConflict" in value:
            merging, value = value["onConflict"], value.get("value")
        if value is not None:
            yield value, str(path), path.parent
        if merging in _RESETS or settings.get("onConflict") in _RESETS:
            return


def _read_files(root: Path) -> dict[Path, bytes]:
    """Each settings file that applies at `root`, the one that wins first."""
    texts = {}
    in_home = Path(os.path.expanduser("~"), _FILE_NAME)
    for path in (*map(settings_file, (root, *root.parents)), in_home):
        with suppress(OSError):
            texts[path] = path.read_bytes()
    return texts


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
