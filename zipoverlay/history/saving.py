"""Bringing a history up to date with a project."""

import os
import stat
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from zipoverlay import system, vfs
from zipoverlay.errors import ZipOverlayError
from zipoverlay.history import store
from zipoverlay.history.stamps import METADATA, stamp
from zipoverlay.history.store import Fate, FileEdit, History, State, on_disk, open_history
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.packages.edits import Blob, Edits, is_cache_name, read_entry
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.workset import NoBase, Workset, read_workset
from zipoverlay.yarn.project import Project, state_path

_SETTLE_SECONDS = 0.1
INSTALL_LOCK = "install.lock"

#: A path in the archive, with the zip's version and the edited one.
_Sides = tuple[bytes, Blob | None, Blob | None]


@contextmanager
def read_project(
    project: Project, overlay: str | None = None, *, read_only: bool = True
) -> Iterator[Workset | None]:
    """None without a whole manifest. No zip is fetched. The default overlay is the project's."""
    manifest, overlay = None, overlay or str(project.overlay)
    with suppress(ZipOverlayError):
        manifest = project.read_manifest()
    if manifest is None or not manifest.is_complete:
        yield None
        return
    with read_workset(ProjectCatalog(manifest), overlay, read_only=read_only) as workset:
        yield workset


def is_installing(root: Path) -> bool:
    with suppress(OSError):
        return system.is_locked(state_path(root) / INSTALL_LOCK, shared=True)
    return False


def save_history(root: Path, workset: Workset | None) -> None:
    with open_history(root) as history:
        update(history, workset)


def update(history: History, workset: Workset | None, *, by_yarn: bool = False) -> set[str]:
    """Returns the places that could not be read.

    `by_yarn` says that Yarn has just linked, so an edit that has left an unplugged folder is lost.
    """
    before = [state for state in history.states if state.fate == "current"]
    seen, unread = set(), set()
    for package in places(workset) if workset else ():
        assert workset is not None
        seen.add(place := place_of(history, package))
        try:
            _update_place(history, workset, package)
        except (ZipOverlayError, OSError):
            unread.add(place)
    for place in history.stamps.keys() - seen:
        del history.stamps[place]
    for state in before:
        # On the other linkers, a package that is not unplugged may have taken its folder.
        is_replaced = workset is not None and state.unplugged and state.place not in seen
        incarnation = (
            0 if is_replaced else _incarnation(history.root / state.place, state.unplugged)
        )
        if state.fate == "current" and not incarnation:
            history.end(state, "superseded")
        if state.fate == "superseded" and (
            incarnation != state.incarnation or (by_yarn and state.unplugged)
        ):
            state.fate = "lost" if _is_lost(history, state) else "superseded"
    return unread


def places(workset: Workset) -> list[PackageRef]:
    return [*workset.stored(), *workset.unplugged, *workset.unlisted_unplugged()]


def place_of(history: History, package: PackageRef) -> str:
    folder = Path(package.unplugged or package.storage)
    is_inside = folder.is_relative_to(history.root)
    return (folder.relative_to(history.root) if is_inside else folder).as_posix()


def keep_dropped(
    history: History,
    workset: Workset,
    package: PackageRef,
    fate: Fate,
    paths: Container[bytes] | None = None,
) -> str | None:
    """Keep a place's edits, or those to `paths`, which are about to be dropped.

    Returns why not all of them could be kept, if so. Hold the history until they are gone, or a
    server could save them again, and then find them lost.
    """
    try:
        if not (package.unplugged or workset.applies(package)):
            vfs.make_accessible(package.storage)
        edits = _compare(workset, package)
        changes = [each for each in edits.changes if not edits.generated(each)] if edits else []
        chosen = [each for each in changes if paths is None or each.path in paths]
        state = _new_state(history, package, edits, chosen)
    except (ZipOverlayError, OSError) as error:
        return str(error)
    if current := history.current(place_of(history, package)):
        history.end(current, "superseded")
    if state is None:
        return None
    applies = package.unplugged is not None or workset.applies(package)
    announced = "" if fate == "lost" else "absent"
    history.add(replace(state, fate=fate, applies=applies, announced=announced))
    history.commit()
    if history.error is not None:
        return f"the history cannot be written: {history.error}"
    return "they are too large for the history" if state.too_large else None


def _update_place(history: History, workset: Workset, package: PackageRef) -> None:
    place = place_of(history, package)
    applies = workset.applies(package)
    # Which edits wait for `reapply` also depends on the package's other versions.
    now = stamp(package.storage, package) if applies else ""
    if now and history.stamps.get(place) == now:
        return
    incarnation = _incarnation(history.root / place, package.unplugged is not None)
    if package.unplugged and not incarnation:
        return
    edits = _compare(workset, package)
    changes = [each for each in edits.changes if not edits.generated(each)] if edits else []
    if edits and not (applies or package.unplugged):
        pending = set(workset.pending(edits))
        changes = [each for each in changes if each in pending]
    state, current = _new_state(history, package, edits, changes), history.current(place)
    if current and state and (current.archive, current.listing) == (state.archive, state.listing):
        current.applies, current.incarnation = applies, incarnation
    else:
        has_lost_files = not _paths(history, current) <= _paths(history, state)
        has_lost_files |= bool(package.unplugged) and any(c.kind == "deleted" for c in changes)
        if has_lost_files and _is_going(history.root / place, bool(package.unplugged), incarnation):
            return  # Half of a delete is no edit.
        if current:
            history.end(current, "superseded")
            # On the other linkers, the next version comes into the same folder.
            if edits and os.fsencode(current.archive) != edits.package.archive:
                current.incarnation = 0
        if state:
            history.add(replace(state, applies=applies, incarnation=incarnation))
    history.stamps[place] = now


def _compare(workset: Workset, package: PackageRef) -> Edits | None:
    """None for a layer whose zip is gone."""
    if package.unplugged or (workset.applies(package) and workset.has_zip(package.archive)):
        return workset.edits(package)
    with suppress(NoBase):
        return workset.unapplied_edits(package)
    return None


def _new_state(
    history: History, package: PackageRef, edits: Edits | None, changes: Iterable[vfs.EntryChange]
) -> State | None:
    """None if there is no edit. The smallest files are the first to get what room there is."""
    if edits is None:
        found = list(_uncompared(package.storage))
    else:
        package = edits.package
        found = [(change.path, *edits.sides(change)) for change in changes]
    place, files, size, too_large = place_of(history, package), [], 0, 0
    others = (s.size for s in history.states if s.fate == "current" and s.place != place)
    room = store.SIZE_LIMIT - sum(others)
    for path, base, edited in sorted(found, key=_size):
        if size + (needed := _size((path, base, edited))) > room:
            too_large += 1
        elif base or edited or edits is None:  # Otherwise a pipe or a socket.
            with suppress(FileNotFoundError):
                files.append(FileEdit(os.fsdecode(path), history.put(base), history.put(edited)))
                size += needed
    if not (files or too_large):
        return None
    return State(
        place,
        package.name,
        package.version,
        os.fsdecode(package.archive),
        history.put_listing(files),
        len(files) + too_large,
        size,
        too_large,
        history.now,
        has_base=edits is not None,
        unplugged=package.unplugged is not None,
    )


def _size(sides: _Sides) -> int:
    return sum(on_disk(blob.size) for blob in sides[1:] if blob)


def _uncompared(folder: str) -> Iterator[_Sides]:
    written = dict(vfs.StoredLayer(folder).files())
    for path, found in written.items():
        mode, full = found.st_mode, system.encode_path(folder) + b"/" + path
        is_cache = any(map(is_cache_name, path.split(b"/")[:-1]))
        if (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and not is_cache:
            yield path, None, Blob(mode, found.st_size, partial(read_entry, full, mode))
    for path in vfs.StoredLayer(folder).deletions() - written.keys():
        yield path, None, None


def _incarnation(folder: Path, unplugged: bool) -> int:
    """A number that differs once the folder has been emptied or made again; 0 if it is gone."""
    if made := system.mtime_ns(folder / ".ready" if unplugged else folder / METADATA / "format"):
        # `find -name node_modules` leaves a layer its metadata.
        return made + (not unplugged and os.path.exists(folder / "node_modules"))
    with suppress(OSError):
        return folder.stat().st_ino if any(folder.iterdir()) else 0
    return 0


def _is_going(folder: Path, unplugged: bool, before: int) -> bool:
    """Whether a delete, as by Yarn or `git clean`, is under way since the incarnation `before`."""
    size = system.tree_size(folder)
    time.sleep(_SETTLE_SECONDS)
    return not 0 < size <= system.tree_size(folder) or _incarnation(folder, unplugged) != before


def _paths(history: History, state: State | None) -> set[str]:
    return {each.path for each in history.files(state)} if state else set()


def _is_lost(history: History, state: State) -> bool:
    """Whether one of its files has no edit any more. A layer that is set aside has only moved."""
    now = (s for s in history.states if s.fate == "current" and s.archive == state.archive)
    return bool(_paths(history, state).difference(*(_paths(history, other) for other in now)))
