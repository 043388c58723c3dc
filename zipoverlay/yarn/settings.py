"""The one Yarn setting that cannot be read off the manifest: which linker a project uses."""

import os
from pathlib import Path

from zipoverlay.errors import ZipOverlayError

_OTHER_LINKERS = ("node-modules", "pnpm")


def other_linker(root: Path) -> tuple[str, str] | None:
    """The `nodeLinker` in force at `root` and where it is set, unless it is Plug'n'Play."""
    if linker := os.environ.get("YARN_NODE_LINKER"):
        return (linker, "YARN_NODE_LINKER") if linker in _OTHER_LINKERS else None

    texts = read_settings_files(root)
    # Importing the YAML parser would take longer than all the rest of finding a project.
    if not any(name.encode() in text for text in texts.values() for name in _OTHER_LINKERS):
        return None
    for path, text in texts.items():
        if b"nodeLinker" in text and (linker := _parse_linker(path, text)):
            return (linker, str(path)) if linker in _OTHER_LINKERS else None
    return None


def settings_file(folder: Path) -> Path:
    return folder / os.environ.get("YARN_RC_FILENAME", ".yarnrc.yml")


def read_settings_files(root: Path) -> dict[Path, bytes]:
    """Each settings file that applies at `root`, the one that wins first."""
    texts = {}
    for folder in (root, *root.parents, Path(os.path.expanduser("~"))):
        try:
            texts[settings_file(folder)] = settings_file(folder).read_bytes()
        except OSError:
            continue
    return texts


def _parse_linker(path: Path, text: bytes) -> str | None:
    from zipoverlay.yarn.syml import parse_mapping

    linker = parse_mapping(text, path, remedy="correct it and run `yarn install`").get("nodeLinker")
    if linker is not None and not isinstance(linker, str):
        raise ZipOverlayError(f"nodeLinker in {path} is not a name; set it to `pnp`")
    return linker
