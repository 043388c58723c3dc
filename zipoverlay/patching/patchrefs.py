"""Where a package's patch file goes, and the `patch:` range that asks for it."""

import os
import re
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.folders import patch_folder
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.patched import patch_files

_PATCH_SOURCE = re.compile(r"(?<=^patch:)[^#]*")


def patch_path(root: Path, graph: Graph, base: Locator) -> Path:
    """Yarn's name for a patch on `base`, unless an installed package rests on that file."""
    folder = patch_folder(root)
    in_use = {path for locator in graph.packages for path in patch_files(root, locator)}
    names = (f"{base.slug}{f'-{n}' if n > 1 else ''}.patch" for n in count(1))
    return next(folder / name for name in names if os.path.realpath(folder / name) not in in_use)


def patch_range(root: Path, base: Locator, patch: Path, *, modern: bool) -> str:
    """`modern` is for Yarn 4, which has `~/` for the project's root."""
    relative = os.path.relpath(patch, root).replace(os.sep, "/")
    if "&" in relative or (modern and "!" in relative):
        raise ZipOverlayError(
            f"Yarn cannot refer to {relative}, because of the & or ! in it; change `patchFolder`"
        )
    return f"patch:{_encode(_descriptor(base))}#{_encode(('~/' if modern else './') + relative)}"


def _descriptor(locator: Locator) -> str:
    """What asks for exactly this package, however deep it lies under patches.

    Yarn cannot resolve an `npm:` range with a binding such as `::__archiveUrl=`. It finds the
    address again from the version.
    """
    reference = locator.reference
    if reference.startswith("npm:"):
        reference = reference.partition("::")[0]
    reference = _PATCH_SOURCE.sub(
        lambda source: _encode(_descriptor(Locator.parse(unquote(source[0])))), reference
    )
    return f"{locator.name}@{reference}"


def _encode(text: str) -> str:
    return text.replace("%", "%25").replace(":", "%3A").replace("#", "%23")
