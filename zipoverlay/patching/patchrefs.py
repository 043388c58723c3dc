"""The `patch:` protocol: where a package's patch file goes, and the range that asks for it."""

import os
import re
from itertools import count
from pathlib import Path
from urllib.parse import parse_qs, unquote

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.settings import read_settings_files
from zipoverlay.yarn.syml import parse_mapping

_PATCH = re.compile(r"patch:(?P<source>[^#]*)#(?P<paths>.*?)(?:::(?P<parameters>.*))?", re.DOTALL)
_BUILTIN = re.compile(r"(?:optional!|~)?builtin<compat/[^>]+>")
_VARIABLE = re.compile(r"\$\{(?P<name>\w+)(?:(?P<colon>:?)-(?P<default>[^}]*))?\}")


def without_builtin(locator: Locator) -> Locator:
    """The package that a user's patch applies to: Yarn wraps its built-in one around that."""
    parts = _PATCH.fullmatch(locator.reference)
    if parts and _BUILTIN.fullmatch(unquote(parts["paths"])):
        return Locator.parse(unquote(parts["source"]))
    return locator


def patch_path(root: Path, graph: Graph, base: Locator) -> Path:
    """Yarn's name for a patch on `base`, unless an installed package rests on that file."""
    folder = _patch_folder(root)
    in_use = {path for locator in graph.packages for path in _patch_files(root, graph, locator)}
    names = (f"{base.slug}{f'-{n}' if n > 1 else ''}.patch" for n in count(1))
    return next(folder / name for name in names if os.path.realpath(folder / name) not in in_use)


def patch_range(root: Path, base: Locator, patch: Path, *, modern: bool) -> str:
    """`modern` is for Yarn 4, which has `~/` for the project's root."""
    relative = os.path.relpath(patch, root)
    if "&" in relative or (modern and "!" in relative):
        raise ZipOverlayError(
            f"Yarn cannot refer to {relative}, because of the & or ! in it; change `patchFolder`"
        )
    return f"patch:{_encode(str(base))}#{_encode(('~/' if modern else './') + relative)}"


def _encode(text: str) -> str:
    return text.replace("%", "%25").replace(":", "%3A").replace("#", "%23")


def _patch_files(root: Path, graph: Graph, locator: Locator) -> list[str]:
    files = []
    while parts := _PATCH.fullmatch(locator.reference):
        owners = parse_qs(parts["parameters"] or "").get("locator")
        owner = graph.packages.get(Locator.parse(owners[0])) if owners else None
        for flagged in unquote(parts["paths"]).split("&"):
            path = flagged.rpartition("!")[2]
            folder = owner.location if owner and not path.startswith("~/") else root
            files.append(os.path.realpath(os.path.join(folder, re.sub("^~/?", "", path))))
        locator = Locator.parse(unquote(parts["source"]))
    return files


def _patch_folder(root: Path) -> Path:
    if value := os.environ.get("YARN_PATCH_FOLDER"):
        return Path(os.path.abspath(value))
    for path, text in read_settings_files(root).items():
        settings = parse_mapping(text, path, remedy="correct it") if b"patchFolder" in text else {}
        if "patchFolder" in settings:
            return Path(os.path.normpath(path.parent / _expand(settings["patchFolder"], path)))
    return root / ".yarn" / "patches"


def _expand(value: object, source: Path) -> str:
    def substitute(variable: re.Match[str]) -> str:
        found = os.environ.get(variable["name"])
        if found or (found is not None and not variable["colon"]):
            return found
        if variable["default"] is None:
            raise ZipOverlayError(f"patchFolder in {source} needs ${variable['name']}; set it")
        return variable["default"]

    if not isinstance(value, str):
        raise ZipOverlayError(f"patchFolder in {source} is not a path; correct it")
    return _VARIABLE.sub(substitute, value)
