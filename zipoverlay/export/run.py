"""The steps of an export, from checking its destination to moving the result there."""

import errno
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.export.archives import load_libarchive, write_archive
from zipoverlay.export.collisions import find_case_collisions
from zipoverlay.export.contents import Contents, list_contents, stores
from zipoverlay.export.destination import locate_destination, require_usable
from zipoverlay.export.folders import write_folder
from zipoverlay.export.images import find_mkfs, require_storable, write_image
from zipoverlay.export.marks import format_of
from zipoverlay.export.packagemap import MAP
from zipoverlay.export.screening import SecretScreen
from zipoverlay.export.selection import find_workspace, select
from zipoverlay.export.staging import staged
from zipoverlay.vfs import Tree
from zipoverlay.view import Member
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.project import Project, real_path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_Progress = Callable[[Sequence[Member]], Iterable[Member]]


@dataclass(frozen=True, slots=True)
class ExportOptions:
    workspace: str | None = None
    production: bool = False
    package_map: bool = False
    force: bool = False
    include: Sequence[str] = ()
    """Patterns for the secrets that are to go in."""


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
    secrets: list[tuple[str, str]]
    """Likewise, for those that stayed behind as secrets."""
    unused_patterns: list[str]
    """Those of `include` that matched no secret."""
    duplicates: dict[str, Sequence[str]]
    """The places of each package that needed more than one."""
    case_collisions: list[tuple[str, str]]
    """The pairs of paths that a disk which ignores case cannot hold. Of an image, none."""
    package_map: str | None
    """Its path in the export, if there is one."""
    replaced_current_folder: bool


def run_export(
    project: Project, tree: Tree, destination: str, options: ExportOptions, progress: _Progress
) -> Exported:
    """The end of `destination`'s name decides the form. It changes only once all is written."""
    here, force = real_path("."), options.force
    path = locate_destination(destination)
    whole = read_graph(project.read_manifest())
    workspace = find_workspace(whole, options.workspace, here)
    part = select(whole, workspace, production=options.production)
    require_usable(path, project, whole, stores(project, tree, whole), force=force)
    if (kind := format_of(bytes(path))) == "erofs":
        find_mkfs()
    elif kind:
        load_libarchive()
    with _explaining_errors(path):
        screen = SecretScreen(whole, options.include)
        contents = list_contents(
            project, tree, whole, part, str(path), screen, package_map=options.package_map
        )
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
    names = (name for name, _ in contents.members)
    return Exported(
        destination=path,
        workspace=part.top_level.name,
        packages=len(part.packages) - 1,
        files=len(sizes),
        size=sum(sizes),
        left_out=contents.left_out,
        secrets=screen.withheld,
        unused_patterns=screen.unused_patterns(),
        duplicates=dict(contents.duplicates),
        case_collisions=[] if kind == "erofs" else find_case_collisions(names),
        package_map=f"node_modules/{MAP}" if options.package_map else None,
        replaced_current_folder=here.is_relative_to(path),
    )


def _shown(contents: Contents, progress: _Progress) -> Generator[Member, None, None]:
    """Closing it takes the bar away before an error is printed."""
    yield from progress(contents.members)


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
