"""Whether an export may go where it was asked to."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from zipoverlay.errors import ZipOverlayError
from zipoverlay.export.marks import format_of, is_export
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.project import Project, real_path

_OTHER_ARCHIVES = (".tar", ".tar.bz2", ".tar.xz", ".tar.zst", ".tbz2", ".txz", ".7z", ".gz")


def locate_destination(given: str) -> Path:
    """An absolute path. If its last step is a link, that link is meant and not its target."""
    if not given:
        raise ZipOverlayError("DEST is empty; name a folder, a .zip, a .tar.gz or an .erofs")
    path = Path(given)
    found = real_path(path) if path.name in ("", "..") else real_path(path.parent) / path.name
    if found.name.lower().endswith(_OTHER_ARCHIVES) and not format_of(bytes(found)):
        raise ZipOverlayError(
            f"cannot write an archive like {given}; end DEST in .zip or .tar.gz, or in .erofs"
        )
    return found


def is_free(path: Path) -> bool:
    """Whether nothing is there, or an empty folder."""
    if path.is_symlink():
        return False
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def require_free(path: Path) -> None:
    if not is_free(path):
        raise ZipOverlayError(f"{path} exists; choose another DEST, or pass --force to replace it")


def require_usable(
    path: Path, project: Project, graph: Graph, stores: Collection[str], *, force: bool
) -> None:
    """`stores` are the folders in which packages are kept."""
    workspaces = [Path(graph.packages[workspace].location) for workspace in graph.workspaces]
    sources = [Path(p.location) for p in graph.packages.values() if p.archive is None]
    managed = [project.root / ".yarn", project.root / ".git", *map(Path, stores)]
    managed += [workspace / "node_modules" for workspace in workspaces]

    for folder in managed:
        if path.is_relative_to(folder) or _is_within(path, [folder]):
            raise ZipOverlayError(
                f"{path} is part of {folder}, not a place for exports; choose another DEST"
            )
    if os.path.lexists(path) and not path.is_symlink():
        for kept in (*sources, *managed, Path.home()):
            if _is_within(Path(os.path.realpath(kept)), [path]):
                raise ZipOverlayError(
                    f"an export to {path} would replace {kept}; choose another DEST"
                )
    if os.path.ismount(path):
        raise ZipOverlayError(
            f"{path} is a mount point, which cannot be replaced in one step; export to a path in it"
        )
    if obstacle := next((p for p in path.parents if p.exists() and not p.is_dir()), None):
        raise ZipOverlayError(f"{obstacle} is not a folder; choose another DEST")
    if not is_free(path) and _is_within(path.parent, sources) and not _is_replaceable(path):
        raise ZipOverlayError(
            f"{path} is part of the project and no earlier export, so --force does not replace it; "
            "choose another DEST, or delete it yourself"
        )
    if not force:
        require_free(path)


def _is_replaceable(path: Path) -> bool:
    return is_export(bytes(path)) or (format_of(bytes(path)) is not None and path.is_file())


def _is_within(path: Path, folders: Iterable[Path]) -> bool:
    """By identity, since a bind mount or a disk that ignores case gives a folder other names."""
    around = {_identity(each) for each in (path, *path.parents)} - {None}
    return any(_identity(Path(os.path.realpath(folder))) in around for folder in folders)


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        found = path.lstat()
        return found.st_dev, found.st_ino
    return None
