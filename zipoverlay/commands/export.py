"""One workspace and its dependencies as a folder, archive or image that plain Node can run."""

import errno
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from zipoverlay import system
from zipoverlay.commands.exporting.archives import load_libarchive, write_archive
from zipoverlay.commands.exporting.contents import Contents, list_contents, stores
from zipoverlay.commands.exporting.destination import locate_destination, require_usable
from zipoverlay.commands.exporting.folders import write_folder
from zipoverlay.commands.exporting.images import find_mkfs, require_storable, write_image
from zipoverlay.commands.exporting.marks import format_of
from zipoverlay.commands.exporting.namesakes import find_namesakes
from zipoverlay.commands.exporting.packagemap import MAP
from zipoverlay.commands.exporting.selection import find_workspace, select
from zipoverlay.commands.exporting.staging import staged
from zipoverlay.commands.notices import unapplied_warning
from zipoverlay.commands.project import Progress, no_progress, open_project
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
    namesakes: list[tuple[str, str]]
    """The pairs of paths that a disk which ignores case cannot hold. Of an image, none."""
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
        if warning := unapplied_warning(tree.overlay, project):
            warn(warning)
        path = locate_destination(destination)
        whole = read_graph(project.read_manifest())
        part = select(whole, find_workspace(whole, workspace, here), production=production)
        require_usable(path, project, whole, stores(project, tree, whole), force=force)
        if (kind := format_of(bytes(path))) == "erofs":
            find_mkfs()
        elif kind:
            load_libarchive()
        with _explaining_errors(path):
            contents = list_contents(project, tree, whole, part, str(path), package_map=package_map)
            if kind == "erofs":
                require_storable(contents)
            with staged(path, force=force) as new, closing(_shown(contents, progress)) as members:
                if kind == "erofs":
                    write_image(new, members)
                elif kind:
                    write_archive(new, kind, members)
                else:
                    write_folder(system.encode_path(new), members)
    sizes = [entry.attributes.size for _, entry in contents.members if entry.is_file]
    return Exported(
        destination=path,
        workspace=part.top_level.name,
        packages=len(part.packages) - 1,
        files=len(sizes),
        size=sum(sizes),
        left_out=contents.left_out,
        duplicates={each.label: each.places for each in contents.duplicates},
        namesakes=[] if kind == "erofs" else find_namesakes(name for name, _ in contents.members),
        package_map=f"node_modules/{MAP}" if package_map else None,
        replaced_current_folder=here.is_relative_to(path),
    )


def _shown(contents: Contents, progress: Progress) -> Generator[Member, None, None]:
    """Closing it takes the bar away before an error is printed."""
    yield from progress(contents.members, "Exporting")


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
