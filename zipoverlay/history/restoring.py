"""A state as changes that can be merged into an installed package."""

import os
from collections.abc import Iterator

from zipoverlay.history.store import History, State
from zipoverlay.packages.edits import Blob, Edits, blob_at
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.workset import Workset
from zipoverlay.patching.rebase import Change, ChangeSet, Target


def candidates(history: History, workset: Workset, state: State) -> list[PackageRef]:
    """The packages in use that are most like the one that the state was saved from."""
    namesakes = workset.versions(state.name)
    own = [each for each in namesakes if is_own(state, each)]
    return (
        [each for each in own if each.unplugged == str(history.root / state.place)]
        or own
        or [each for each in namesakes if each.version == state.version]
        or namesakes
    )


def is_own(state: State, package: PackageRef) -> bool:
    """Whether the state is of this package's zip. For an unplugged one, the name is a prefix."""
    return state.archive.startswith(os.fsdecode(package.archive))


def awaits_reapply(state: State, packages: list[PackageRef]) -> bool:
    """Whether an upgrade deleted it with an unplugged folder. `packages` are its `candidates`."""
    is_replaced = bool(packages) and not any(is_own(state, p) and p.unplugged for p in packages)
    return state.fate == "lost" and state.unplugged and is_replaced


def source_of(history: History, state: State, target: Edits) -> ChangeSet:
    package, changes = target.package, []
    takes_base = not state.has_base and is_own(state, package)
    for file in history.files(state):
        path, edited = os.fsencode(file.path), history.get(file.edited)
        if package.unplugged and not path.startswith(package.folder + b"/"):
            continue
        # Without its zip, the deletion of a folder was saved as one path.
        for each in _files_at(target, path) if not (file.base or file.edited) else [path]:
            base = blob_at(target.zip, each) if takes_base else history.get(file.base)
            if not _is_published(target, each, edited):
                key = f"{history.now} {state.number} {each!r}"
                changes.append(Change(key, each, base, edited))
    # A state does not say which folders went, so all go that become empty, but the package's own.
    return ChangeSet(state.archive, state.label, changes, keeps_folder=package.folder.__eq__)


def would_change(history: History, state: State, target: Edits) -> bool:
    """False if the package has all of the state's edits already."""
    merged = Target(target, [], {})
    return bool(merged.merge(source_of(history, state, target)).steps or merged.conflicts)


def _is_published(target: Edits, path: bytes, edited: Blob | None) -> bool:
    """Whether the zip has the edit, as it does once a patch carries it."""
    zipped = blob_at(target.zip, path)
    if zipped is None or edited is None:
        return False
    return (zipped.st_mode, zipped.id) == (edited.st_mode, edited.id)


def _files_at(edits: Edits, path: bytes) -> Iterator[bytes]:
    if path not in edits.zip.directories:
        yield path
    for name in edits.zip.directories.get(path, ()):
        yield from _files_at(edits, path + b"/" + name)
