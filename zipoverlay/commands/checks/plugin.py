"""Whether the Yarn plugin of an enabled project is there, current, and fit to commit."""

from collections.abc import Iterator
from pathlib import Path

from zipoverlay import __version__
from zipoverlay.commands.checks import Finding
from zipoverlay.commands.enable import enable
from zipoverlay.commands.wording import quoted
from zipoverlay.errors import ZipOverlayError
from zipoverlay.git.repository import is_ignored
from zipoverlay.node.installed import PATH, InstalledPlugin
from zipoverlay.yarn.rcfile import RcFile
from zipoverlay.yarn.settings import settings_file

_TOPIC = "plugin"
_UPDATE = "zipoverlay enable"


def check(root: Path) -> Iterator[Finding]:
    try:
        is_enabled = RcFile(settings_file(root)).has(PATH)
    except ZipOverlayError as error:
        yield Finding("problem", _TOPIC, str(error))
        return
    if not is_enabled:
        yield Finding("ok", _TOPIC, "not enabled, so only `run` and `mount` show the edits")
        return

    plugin = InstalledPlugin.read(root)
    if plugin is None:
        yield Finding("problem", _TOPIC, f"{PATH} is missing, so Yarn fails", _UPDATE, enable)
    elif plugin.is_newer:
        text = f"{PATH} is from zipoverlay {plugin.version}, and this is {__version__}: upgrade"
        yield Finding("warning", _TOPIC, text)
    elif not plugin.is_current:
        yield Finding("warning", _TOPIC, f"{PATH} is out of date", _UPDATE, enable)
    else:
        yield Finding("ok", _TOPIC, "enabled, and up to date")
    if is_ignored(root / PATH):
        text = f"git ignores {PATH}, and Yarn fails in a clone without it"
        yield Finding("problem", _TOPIC, text, f"git add -f {quoted(root / PATH)}")
