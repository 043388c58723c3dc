"""Reading the `patch:` protocol: `patch:SOURCE#PATH&PATH::PARAMETERS`. SOURCE may be one too."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qs, unquote

from zipoverlay.yarn.locator import Locator

_PATCH = re.compile(r"patch:(?P<source>[^#]*)#(?P<paths>.*?)(?:::(?P<parameters>.*))?", re.DOTALL)
_BUILTIN = re.compile(r"(?:optional!|~)?builtin<compat/[^>]+>")


def without_builtin(locator: Locator) -> Locator:
    """The package that a user's patch applies to: Yarn wraps its built-in one around that."""
    parts = _PATCH.fullmatch(locator.reference)
    if parts and _BUILTIN.fullmatch(unquote(parts["paths"])):
        return Locator.parse(unquote(parts["source"]))
    return locator


def sources(locator: Locator) -> Iterator[Locator]:
    """The packages that a patched one was made from, the published one last."""
    while parts := _PATCH.fullmatch(locator.reference):
        try:
            locator = Locator.parse(unquote(parts["source"]))
        except ValueError:
            return
        yield locator


def unpatched(locator: Locator) -> Locator:
    """The published package under all patches. One with no patch is returned as it is."""
    return [locator, *sources(locator)][-1]


def patch_files(root: Path, locator: Locator) -> list[str]:
    """The real paths of the user's patches in a package, in the order that they apply in."""
    files: list[str] = []
    locator = locator.physical
    for each in reversed([locator, *sources(locator)]):
        if parts := _PATCH.fullmatch(each.reference):
            (owner, *_) = parse_qs(parts["parameters"] or "").get("locator", [""])
            workspace = owner.partition("@workspace:")[2]
            for flagged in unquote(parts["paths"]).split("&"):
                if not _BUILTIN.fullmatch(flagged):
                    path = flagged.rpartition("!")[2]
                    folder = root if path.startswith("~/") else root / workspace
                    files.append(os.path.realpath(folder / re.sub("^~/?", "", path)))
    return files
