"""One workspace and its dependencies as a folder or an archive that plain Node can run."""

import errno
import os
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from zipoverlay.commands.exporting.archives import Format, load_libarchive, write_archive
from zipoverlay.commands.exporting.contents import Contents, list_contents, stores
from zipoverlay.commands.exporting.destination import locate_destination, require_usable
from zipoverlay.commands.exporting.marks import TAR_ENDINGS, ZIP_ENDINGS
from zipoverlay.commands.exporting.selection import find_workspace, select
from zipoverlay.commands.exporting.staging import staged
from zipoverlay.copy.files import write_entry
from zipoverlay.errors import ZipOverlayError
from zipoverlay.vfs.tree import Tree
from zipoverlay.view import Member, Progress
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.project import Project, real_path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True, slots=True)
class Exported:
    destination: Path
    workspace: str
    packages: int
    """How many instances went with the workspace."""
    contents: Contents


def export(
    project: Project,
    tree: Tree,
    destination: str,
    *,
    workspace: str | None = None,
    production: bool = False,
    package_map: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> Exported:
    """The end of `destination`'s name decides the form. It changes only once all is written."""
    path = locate_destination(destination)
    whole = read_graph(project.read_manifest())
    part = select(whole, find_workspace(whole, workspace, real_path(".")), production=production)
    require_usable(path, project, whole, stores(project, tree, whole), force=force)
    if kind := _format(path):
        load_libarchive()
    try:
        contents = list_contents(project, tree, whole, part, str(path), package_map=package_map)
        with staged(path, force=force) as new, closing(_shown(contents, progress)) as members:
            if kind:
                write_archive(new, kind, members)
            else:
                _write_folder(bytes(new), members)
    except OSError as error:
        if isinstance(error, ZipOverlayError):
            raise
        raise _explained(error, path) from error
    return Exported(path, part.top_level.name, len(part.packages) - 1, contents)


def _format(path: Path) -> Format | None:
    name = bytes(path).lower()
    return "zip" if name.endswith(ZIP_ENDINGS) else "tar.gz" if name.endswith(TAR_ENDINGS) else None


def _shown(contents: Contents, progress: Progress | None) -> Generator[Member, None, None]:
    """Closing it takes the bar away before an error is printed."""
    yield from progress(contents.members, "Exporting") if progress else contents.members


def _write_folder(folder: bytes, members: Iterable[Member]) -> None:
    os.mkdir(folder)
    for path, entry in members:
        write_entry(folder + b"/" + path, entry)


def _explained(error: OSError, destination: Path) -> ZipOverlayError:
    if error.errno in _NO_ROOM:
        return ZipOverlayError(
            f"no room for {destination} ({error.strerror}); free some space, or choose another DEST"
        )
    where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
    return ZipOverlayError(
        f"nothing was exported ({where}{error.strerror}); correct that and export again"
    )
