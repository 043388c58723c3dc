"""Whether an export may go where it was asked to, and putting it there in one step."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from zipoverlay import system, vfs
from zipoverlay.errors import ZipOverlayError
from zipoverlay.export.exclusions import STAGING_PREFIX, format_of, is_export
from zipoverlay.export.selection import Scope
from zipoverlay.yarn.project import real_path

_OTHER_ARCHIVES = (".tar", ".tar.bz2", ".tar.xz", ".tar.zst", ".tbz2", ".txz", ".7z", ".gz")
_LOCK_SECONDS = 5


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


def _is_free(path: Path) -> bool:
    """Whether nothing is there, or an empty folder."""
    if path.is_symlink():
        return False
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def _require_free(path: Path) -> None:
    if not _is_free(path):
        raise ZipOverlayError(f"{path} exists; choose another DEST, or pass --force to replace it")


def require_usable(path: Path, scope: Scope, *, force: bool) -> None:
    project, graph = scope.project, scope.whole
    workspaces = [Path(graph.packages[workspace].location) for workspace in graph.workspaces]
    sources = [Path(p.location) for p in graph.packages.values() if p.archive is None]
    managed = [project.root / ".yarn", project.root / ".git", *map(Path, scope.stores)]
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
    if not _is_free(path) and _is_within(path.parent, sources) and not _is_replaceable(path):
        raise ZipOverlayError(
            f"{path} is part of the project and no earlier export, so --force does not replace it; "
            "choose another DEST, or delete it yourself"
        )
    if not force:
        _require_free(path)


@contextmanager
def staged(destination: Path, *, force: bool) -> Iterator[Path]:
    """Yields a path to create. It becomes `destination` if the block ends well."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(destination.parent)
    # Not mkdtemp, whose access list on Windows the result would keep.
    folder = destination.parent / f"{STAGING_PREFIX.decode()}{os.urandom(6).hex()}"
    system.create_folder(folder, 0o700)
    new, old = folder / "new", folder / "old"
    with system.lock(folder, timeout=_LOCK_SECONDS) or nullcontext():
        try:
            yield new
            if not force:
                _require_free(destination)
            # One rename replaces a file by a file, but no folder that has content.
            if os.path.lexists(destination) and (new.is_dir() or destination.is_dir()):
                destination.rename(old)
            system.move(new, destination)
        finally:
            if os.path.lexists(old) and os.path.lexists(new):
                old.rename(destination)
            vfs.erase(str(folder))


def _remove_abandoned(parent: Path) -> None:
    """Delete what killed exports left. A live one locks its folder before it writes anything."""
    for folder in parent.glob(f"{STAGING_PREFIX.decode()}*"):
        with suppress(OSError):
            if any(folder.iterdir()) and (held := system.lock(folder)):
                with held:
                    vfs.erase(str(folder))


def _is_replaceable(path: Path) -> bool:
    return is_export(bytes(path)) or (format_of(bytes(path)) is not None and path.is_file())


def _is_within(path: Path, folders: Iterable[Path]) -> bool:
    """By identity, since a bind mount or a disk that ignores case gives a folder other names."""
    around = {_identity(each) for each in (path, *path.parents)} - {None}
    return any(_identity(Path(os.path.realpath(folder))) in around for folder in folders)


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return system.identity(path.lstat())
    return None
