"""The steps of an export, from checking its destination to moving the result there."""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.export.contents import Contents, list_contents
from zipoverlay.export.destination import locate_destination, require_usable, staged
from zipoverlay.export.exclusions import format_of
from zipoverlay.export.secrets import SecretScreen
from zipoverlay.export.selection import Scope, select
from zipoverlay.export.writers import NO_ROOM, find_writer
from zipoverlay.vfs import Tree
from zipoverlay.view import Member
from zipoverlay.yarn.project import Project, real_path

_Progress = Callable[[Sequence[Member]], Iterable[Member]]


class ExportOptions(NamedTuple):
    workspace: str | None = None
    production: bool = False
    package_map: bool = False
    force: bool = False
    include: Sequence[str] = ()
    """Patterns for the secrets that are to go in."""


class Exported(NamedTuple):
    scope: Scope
    contents: Contents
    screen: SecretScreen
    case_collisions: list[tuple[str, str]]
    """The pairs of paths that a disk which ignores case cannot hold. Empty for an image."""
    replaced_current_folder: bool


def run_export(
    project: Project, tree: Tree, destination: str, options: ExportOptions, progress: _Progress
) -> Exported:
    """The end of `destination`'s name decides the form. It changes only once all is written."""
    here, path = real_path("."), locate_destination(destination)
    scope = select(project, tree, options.workspace, production=options.production)
    require_usable(path, scope, force=options.force)
    write = find_writer(kind := format_of(bytes(path)))
    try:
        screen = SecretScreen(scope.whole, options.include)
        contents = list_contents(scope, str(path), screen, package_map=options.package_map)
        members = _with_progress(contents.members, progress)
        with staged(path, force=options.force) as new, closing(members):
            write(new, members)
    except ZipOverlayError:
        raise
    except OSError as error:
        if error.errno in NO_ROOM:
            raise ZipOverlayError(
                f"no room for {path} ({error.strerror}); free some space, or choose another DEST"
            ) from error
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        raise ZipOverlayError(
            f"nothing was exported ({where}{error.strerror}); correct that and export again"
        ) from error
    names = [] if kind == "erofs" else [name for name, _ in contents.members]
    return Exported(scope, contents, screen, find_case_collisions(names), here.is_relative_to(path))


def _with_progress(members: list[Member], progress: _Progress) -> Generator[Member, None, None]:
    """Closing it takes the bar away before an error is printed."""
    yield from progress(members)


def find_case_collisions(paths: Iterable[bytes]) -> list[tuple[str, str]]:
    """The pairs in one folder that are one name on a disk that ignores case and Unicode form."""
    first: dict[tuple[bytes, str], bytes] = {}
    found = []
    for path in paths:
        parent, _, name = path.rpartition(b"/")
        if (earlier := first.setdefault((parent, system.fold_name(name)), path)) != path:
            found.append((os.fsdecode(earlier), os.fsdecode(path)))
    return found
