"""One workspace and its dependencies as a folder or an archive that plain Node can run."""

import errno
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from zipoverlay.commands.exporting.archives import Format, load_libarchive, write_archive
from zipoverlay.commands.exporting.contents import Contents, list_contents, stores
from zipoverlay.commands.exporting.destination import locate_destination, require_usable
from zipoverlay.commands.exporting.marks import TAR_ENDINGS, ZIP_ENDINGS
from zipoverlay.commands.exporting.packagemap import MAP
from zipoverlay.commands.exporting.selection import find_workspace, select
from zipoverlay.commands.exporting.staging import staged
from zipoverlay.commands.notices import unapplied_warning
from zipoverlay.commands.project import Progress, no_progress, open_project
from zipoverlay.copy.files import write_entry
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.view import Member
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.project import real_path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True, slots=True)
class Exported:
    destination: Path
    workspace: str
    packages: int
    """How many instances went with the workspace."""
    files: int
    size: int
    left_out: list[tuple[str, str]]
    """The path that each would have had, and what it is."""
    duplicates: dict[str, Sequence[str]]
    """The places of each package that needed more than one."""
    package_map: str | None
    """Its path in the export, if there is one."""
    replaced_current_folder: bool


def export(
    destination: str,
    *,
    overlay: str | None = None,
    workspace: str | None = None,
    production: bool = False,
    package_map: bool = False,
    force: bool = False,
    progress: Progress = no_progress,
) -> Exported:
    """The end of `destination`'s name decides the form. It changes only once all is written."""
    here = real_path(".")
    with open_project(overlay) as (project, tree):
        if warning := unapplied_warning(tree.store.root, project):
            warn(warning)
        path = locate_destination(destination)
        whole = read_graph(project.read_manifest())
        part = select(whole, find_workspace(whole, workspace, here), production=production)
        require_usable(path, project, whole, stores(project, tree, whole), force=force)
        if kind := _format(path):
            load_libarchive()
        with _explaining_errors(path):
            contents = list_contents(project, tree, whole, part, str(path), package_map=package_map)
            with staged(path, force=force) as new, closing(_shown(contents, progress)) as members:
                if kind:
                    write_archive(new, kind, members)
                else:
                    _write_folder(bytes(new), members)
    sizes = [entry.attributes.size for _, entry in contents.members if entry.is_file]
    return Exported(
        destination=path,
        workspace=part.top_level.name,
        packages=len(part.packages) - 1,
        files=len(sizes),
        size=sum(sizes),
        left_out=contents.left_out,
        duplicates={each.label: each.places for each in contents.duplicates},
        package_map=f"node_modules/{MAP}" if package_map else None,
        replaced_current_folder=here.is_relative_to(path),
    )


def _format(path: Path) -> Format | None:
    name = bytes(path).lower()
    return "zip" if name.endswith(ZIP_ENDINGS) else "tar.gz" if name.endswith(TAR_ENDINGS) else None


def _shown(contents: Contents, progress: Progress) -> Generator[Member, None, None]:
    """Closing it takes the bar away before an error is printed."""
    yield from progress(contents.members, "Exporting")


def _write_folder(folder: bytes, members: Iterable[Member]) -> None:
    os.mkdir(folder)
    for path, entry in members:
        write_entry(folder + b"/" + path, entry)


@contextmanager
def _explaining_errors(destination: Path) -> Iterator[None]:
    try:
        yield
    except ZipOverlayError:
        raise
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise ZipOverlayError(
                f"no room for {destination} ({error.strerror}); "
                "free some space, or choose another DEST"
            ) from error
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        raise ZipOverlayError(
            f"nothing was exported ({where}{error.strerror}); correct that and export again"
        ) from error
