"""What `reapply` and `patch` remember of a package, in the folder of its changes.

Notes go when that folder does, so resetting a package also forgets what was carried into it.
Changes are named by `Edits.id_of`. Damaged notes count as none, which loses no change.
"""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from zipoverlay import system, vfs
from zipoverlay.packages.edits import Blob, Edits, blob_at, digest, is_folder, is_selected
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.yarn.project import state_folder

ConflictKind = Literal["text", "binary", "deleted-upstream", "deleted-here", "obstructed"]
CONFLICTS: dict[ConflictKind, str] = {
    "text": "both changed the same lines",
    "binary": "both changed it, and it is not text; this is the new version's",
    "deleted-upstream": "you changed it, and the new version does not have it",
    "deleted-here": "you deleted it, and the new version changed it",
    "obstructed": "you added it, and the new version has something in its way",
}


@dataclass(frozen=True, slots=True)
class Conflict:
    """A change that `reapply` could not merge by itself."""

    path: str
    """From the package's folder."""
    kind: ConflictKind
    source: str
    """The name of the zip, or of the patch file, that the change came from."""
    change: str
    labels: list[str] = field(hash=False)
    """What follows the first and the last marker of a `text` conflict."""
    state: str
    """The `state_of` the file as `reapply` left it."""


@dataclass
class Notes:
    carried: list[str] = field(default_factory=list)
    """The changes of other versions that `reapply` has dealt with here."""
    carried_at: int = 0
    """When it last did, in nanoseconds."""
    origins: dict[str, str] = field(default_factory=dict)
    """For each change here that is all `reapply`'s work, the change that it was made from."""
    writing: dict[str, str] = field(default_factory=dict)
    """During a `reapply`, the state that each change will give its file."""
    conflicts: list[Conflict] = field(default_factory=list)
    patch_file: str = ""
    """What `patch` last wrote, from the project's root."""
    patch_digest: str = ""
    patched: list[str] = field(default_factory=list)
    """The changes that are in that file."""
    unwanted: list[str] = field(default_factory=list)
    """Those that it left out as generated files."""


def read_notes(package: PackageRef) -> Notes:
    try:
        with open(system.open_for_reading(vfs.notes_path(package.storage)), "rb") as file:
            stored = json.load(file)
        fields = {
            name: stored[name]
            for name, default in vars(Notes()).items()
            if isinstance(stored.get(name), type(default))
        }
        conflicts = [Conflict(**each) for each in fields.pop("conflicts", ())]
        return Notes(**fields, conflicts=conflicts)
    except (OSError, ValueError, TypeError, AttributeError):
        return Notes()


def write_notes(tree: vfs.Tree, package: PackageRef, notes: Notes) -> None:
    data = json.dumps(asdict(notes)).encode()
    if package.unplugged is None:
        vfs.write_notes(tree, package.archive, data)
    else:
        if not package.has_own_parent:
            state_folder(Path(package.storage).parents[3])
        os.makedirs(os.path.dirname(path := vfs.notes_path(package.storage)), exist_ok=True)
        with system.atomic_replace(path) as file:
            file.write(data)


def state_of(blob: Blob | None) -> str:
    """Tells one content of a file from another, and from its absence."""
    if blob is None or is_folder(blob):
        return "absent"
    return digest(blob.chunks() if blob.text is None else [blob.text])


def unresolved(edits: Edits, selection: Sequence[bytes] = ()) -> list[Conflict]:
    """A conflict is resolved once its markers are gone or, if it has none, its file has changed."""
    conflicts = read_notes(edits.package).conflicts
    changes = {change.path: change for change in edits.changes} if conflicts else {}

    def remains(conflict: Conflict) -> bool:
        path = edits.package.inner(conflict.path)
        blob = edits.sides(changes[path])[1] if path in changes else blob_at(edits.zip, path)
        try:
            if conflict.kind != "text":
                return state_of(blob) == conflict.state
            labels = b"|".join(re.escape(label.encode()) for label in conflict.labels)
            marker = re.compile(rb"^(?:<{7}|>{7}) (?:%b)\s*$" % labels, re.MULTILINE)
            return bool(blob and marker.search(b"".join(blob.chunks())))
        except FileNotFoundError:
            return False

    selected = (c for c in conflicts if is_selected(edits.package.inner(c.path), selection))
    return list(filter(remains, selected))


def clear_conflicts(tree: vfs.Tree, edits: Edits, selection: Sequence[bytes]) -> list[str]:
    """Returns their paths. A conflict with markers stays for as long as those do."""
    notes = read_notes(edits.package)
    cleared = [each for each in unresolved(edits, selection) if each.kind != "text"]
    if cleared and not tree.read_only:
        notes.conflicts = [each for each in notes.conflicts if each not in cleared]
        write_notes(tree, edits.package, notes)
    return [each.path for each in cleared]
