"""A project's own defaults for zipoverlay: the `"zipoverlay"` object in its root package.json."""

import json
from pathlib import Path
from typing import NamedTuple

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.packagejson import PackageJson

FIELD = "zipoverlay"
LAYOUT_KEY, BACKEND_KEY = "nodeModules", "backend"
CHOICES = {
    LAYOUT_KEY: ("isolated", "hoisted", "npm", "pnpm"),
    BACKEND_KEY: ("auto", "fuse", "copy"),
}


class Preferences(NamedTuple):
    """None stands for a setting that the project leaves open. Flags override both."""

    node_modules: str | None = None
    backend: str | None = None


def read_preferences(root: Path) -> Preferences:
    """The settings of the project at `root`."""
    path = root / "package.json"
    if not path.exists():
        return Preferences()
    return parse_preferences(PackageJson(path).get(FIELD), str(path))


def parse_preferences(settings: object, source: str) -> Preferences:
    """Check the value of the `"zipoverlay"` field. `source` names its file in a message."""
    if settings is None:
        return Preferences()
    if not isinstance(settings, dict):
        raise ZipOverlayError(
            f'"{FIELD}" in {source} is {json.dumps(settings)}; '
            f'make it an object, such as {{"{LAYOUT_KEY}": "isolated"}}'
        )
    chosen = {}
    for key, value in settings.items():
        if key not in CHOICES:
            raise ZipOverlayError(
                f'"{FIELD}" in {source} has the unknown setting {json.dumps(key)}; '
                f'the settings are "{LAYOUT_KEY}" and "{BACKEND_KEY}"'
            )
        if key == LAYOUT_KEY and isinstance(value, bool):
            # `true` means what a bare `--node-modules` does.
            value = CHOICES[key][0] if value else None
        if value is not None and value not in CHOICES[key]:
            raise ZipOverlayError(
                f'"{FIELD}.{key}" in {source} is {json.dumps(value)}; '
                f"set it to one of {', '.join(map(json.dumps, CHOICES[key]))}"
            )
        chosen[key] = value
    return Preferences(chosen.get(LAYOUT_KEY), chosen.get(BACKEND_KEY))
