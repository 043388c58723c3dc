"""What happens to edits during a `yarn install`. One process calls the three steps in turn.

What differs within the builds' reach when they have ended is theirs, unless it was an edit before.
Until then nothing is recorded as theirs, so a killed install never turns an edit into build output.

Each step reads the overlay. With the copy back end, the caller first syncs the copy to it.
"""

import json
import os
from collections.abc import Collection
from contextlib import ExitStack, suppress

from zipoverlay import system, vfs
from zipoverlay.commands.notices import edit_notices
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.history import saving
from zipoverlay.history.stamps import stamp
from zipoverlay.history.store import History, open_history
from zipoverlay.layouts.instances import gather
from zipoverlay.packages.edits import build_record_path, read_build_record, write_build_record
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.workset import Workset
from zipoverlay.yarn.project import Project, state_folder, state_path

_BEFORE_BUILDS = "before-builds"
_CERTAIN = -1

#: By a package's name, the time in ns at which a script started.
Started = dict[str, int]
#: The user's paths. One that a killed build may have made has its mtime: a new one is a build's.
_Paths = dict[str, int]
#: For each place; None if it could not be read.
_Edited = dict[str, _Paths | None]

_install_lock = ExitStack()


def before_install(project: Project) -> None:
    """Call it before Yarn fetches, while the old zips and unplugged folders still exist."""
    with open_history(project.root) as history, saving.read_project(project) as workset:
        _record_guesses(project, workset)
        saving.update(history, workset)
    with suppress(OSError):
        path = state_folder(project.root) / saving.INSTALL_LOCK
        if lock := system.lock(path, timeout=0.1, create=True):
            _install_lock.enter_context(lock)


def before_builds(project: Project) -> None:
    """Call it once the new manifest and the packages are in place, before any build script."""
    with open_history(project.root) as history, saving.read_project(project) as workset:
        _record_guesses(project, workset)
        unread = saving.update(history, workset, by_yarn=True)
        edited = _edited(history, workset, project.read_record(_BEFORE_BUILDS))
    edited |= dict.fromkeys(unread)
    with suppress(OSError):
        (state_folder(project.root) / _BEFORE_BUILDS).write_text(json.dumps(edited))


def after_builds(project: Project, built: Started) -> list[str]:
    """`built` has the packages whose scripts ran, even if they failed. Returns lines to show."""
    edited = project.read_record(_BEFORE_BUILDS)
    with _install_lock, open_history(project.root) as history, ExitStack() as opened:
        workset = None
        if built or history.states or edited != {}:
            workset = opened.enter_context(saving.read_project(project))
        if built and workset and edited is not None:
            _record_builds(history, workset, built, edited)
        with suppress(OSError):
            project.write_record(_BEFORE_BUILDS, None)
        if workset is None:
            return []
        saving.update(history, workset)
        return edit_notices(history, workset)


def drop_edits(project: Project, archives: Collection[bytes]) -> None:
    """Reset these layers, whose packages the user has deleted. Their edits go to the history."""
    with (
        open_history(project.root) as history,
        saving.read_project(project, read_only=False) as workset,
    ):
        for package in workset.stored() if workset else ():
            assert workset is not None
            if package.archive in archives and not workset.is_set_aside(package):
                if problem := saving.keep_dropped(history, workset, package, "lost"):
                    warn(f"the edits to {package.label} stay in place, because {problem}")
                else:
                    vfs.reset_layer(workset.tree, package.archive)


def _record_guesses(project: Project, workset: Workset | None) -> None:
    """Settle what is build output in the folders that have no record, as new ones have none."""
    if workset is None:
        return
    unplugged = workset.unplugged
    with suppress(OSError):
        in_use = {os.path.basename(each.storage) for each in unplugged}
        for folder in (state_path(project.root) / "unplugged").glob("*"):
            if folder.name not in in_use:  # A package's notes go when its folder does.
                system.remove_tree(str(folder))
    for package in unplugged:
        if not os.path.exists(build_record_path(package.storage)):
            with suppress(ZipOverlayError, OSError):
                edits = workset.edits(package)
                built = (each for each in edits.changes if each.path in edits.build_output)
                state_folder(project.root)
                write_build_record(package.storage, {c.path: edits.id_of(c) for c in built})


def _edited(history: History, workset: Workset | None, killed: _Edited | None) -> _Edited:
    """`killed` is what an install that never ended had noted."""
    edited: _Edited = {}
    for package in saving.places(workset) if workset and history.states else ():
        if state := history.current(place := saving.place_of(history, package)):
            earlier = None if killed is None else killed.get(place, {})
            paths = {
                file.path: _CERTAIN
                if earlier is None or earlier.get(file.path) == _CERTAIN
                else _written(package, file.path)
                for file in history.files(state)
            }
            edited[place] = paths if len(paths) == state.files else None
    return edited


def _reached_at(workset: Workset, built: Started) -> Started:
    """When the first script started that may write to each package.

    A dependency's script reaches its package and all that this depends on. A workspace's, which may
    run patch-package, reaches every package.
    """
    graph, reached = workset.graph, Started()
    assert graph is not None
    for name, started in sorted(built.items(), key=lambda each: each[1], reverse=True):
        own = {each for each in graph.packages if each.name == name}
        found = gather(graph, own) if own.isdisjoint(graph.workspaces) else graph.packages
        reached |= {each.name: started for each in found}
    return reached


def _record_builds(history: History, workset: Workset, built: Started, edited: _Edited) -> None:
    reached = _reached_at(workset, built)
    for package in (each for each in saving.places(workset) if each.name in reached):
        own = edited.get(place := saving.place_of(history, package), {})
        is_untouched = (history.stamps.get(place) or None) == stamp(package.storage, package)
        unreached = range(min(built.values()), reached[package.name] - system.COARSE_TICK_NS)
        if own is not None and not is_untouched:
            with suppress(ZipOverlayError, OSError):
                _record_build(workset, package, own, unreached)


def _record_build(workset: Workset, package: PackageRef, own: _Paths, unreached: range) -> None:
    """What was written at a time in `unreached`, while only other packages built, is an edit."""
    if not (package.unplugged or workset.applies(package)):
        return
    edits = workset.edits(package)
    earlier = read_build_record(package.storage) or {}
    # An edit to a built file stays one, until a build writes what the file had before.
    record = {path: change for path, change in earlier.items() if os.fsdecode(path) in own}
    for change in edits.changes:
        written = _written(package, path := os.fsdecode(change.path))
        is_own = written in unreached or own.get(path) in (_CERTAIN, written)
        if not (is_own or edits.generated_by_name(change)):
            record[change.path] = edits.id_of(change)
    if record != earlier:
        write_build_record(package.storage, record)


def _written(package: PackageRef, path: str) -> int:
    return system.mtime_ns(package.on_disk(os.fsencode(path)), follow=False)
