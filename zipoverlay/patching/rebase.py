"""Working out what one version's changes do to another version. Nothing here writes.

base, edited
    A file as the old version published it, and as its user left it.
published, current
    The same two for the version that the changes go to. It may have changes of its own.
"""

from __future__ import annotations

import posixpath
import stat
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from zipoverlay import vfs
from zipoverlay.packages.edits import Edits
from zipoverlay.packages.notes import Conflict, ConflictKind, state_of
from zipoverlay.patching.diffs import blob_at, versions
from zipoverlay.patching.gitdiff import Blob
from zipoverlay.patching.linediff import find_edits
from zipoverlay.patching.merge import merge_text, shared_edits

Action = Literal[
    "merged", "added", "deleted", "adopted", "present", "dropped", "conflict", "waiting", "left"
]

_NEW_FOLDER = Blob.of(b"", stat.S_IFDIR | 0o755)
_MOST_MOVE_CANDIDATES = 20
_LEAST_SIMILARITY = 0.5  # As for git.


class Change(NamedTuple):
    """One path's change. A directory is an empty `Blob` with a directory's mode."""

    id: str
    path: bytes
    base: Blob | None
    edited: Blob | None
    is_excerpt: bool = False
    """Whether the two hold only the lines that a patch quotes."""


@dataclass(frozen=True)
class ChangeSet:
    """The changes of one layer, or of one patch file."""

    name: str
    label: str
    changes: list[Change]
    old_paths: Container[bytes] = ()
    """The old version's files, as far as they are known."""
    removed_folders: Container[bytes] = ()


class Outcome(NamedTuple):
    action: Action
    path: bytes
    note: str = ""


class Step(NamedTuple):
    """A write or, with no blob, a removal."""

    path: bytes
    expected: str
    """The `state_of` the file before it."""
    blob: Blob | None


@dataclass
class MergePlan:
    outcomes: list[Outcome] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    results: dict[str, str] = field(default_factory=dict)
    """For each change that is dealt with, the state that it gives its file, if it writes one."""
    origins: dict[bytes, str] = field(default_factory=dict)
    """The paths that will differ from the zip by one cleanly merged change, and its id."""


class Target:
    """The version that changes go to, as it will be once the plans made so far are carried out."""

    def __init__(
        self, edits: Edits, conflicts: Iterable[Conflict], interrupted: dict[str, str]
    ) -> None:
        """`interrupted` has the `results` of a plan that was carried out only in part."""
        self.zip, self._package = edits.zip, edits.package
        self._label = f"{edits.package.name}@{edits.package.version or 'new'}"
        self._conflicted = {self._package.inner(each.path): each for each in conflicts}
        self._interrupted = interrupted
        self._changed: dict[bytes, Blob | None] = {}
        self._names = {path: set(names) for path, names in self.zip.directories.items()}
        for change in edits.changes:
            self._put(change.path, blobs_of(edits, change)[1])
        for folder in sorted(self._names, reverse=True):
            if folder and not self._names[folder] and not edits.has_directory(folder):
                self._put(folder, None)
        self._plan, self._source = MergePlan(), ChangeSet("", "", [])
        self._by_size: dict[int, list[bytes]] | None = None

    def current(self, path: bytes) -> Blob | None:
        if path in self._changed:
            return self._changed[path]
        return _NEW_FOLDER if path in self._names else blob_at(self.zip, path)

    def files(self) -> Iterator[tuple[bytes, Blob]]:
        """Those that the version published."""
        for folder, names in self.zip.directories.items():
            for path in (folder + b"/" + name for name in names):
                if blob := blob_at(self.zip, path):
                    yield path, blob

    def merge(self, source: ChangeSet) -> MergePlan:
        self._plan, self._source = MergePlan(), source
        # Deletions make room for the rest. A folder's mode comes last, as it may shut us out.
        for change in sorted(source.changes, key=_merge_order):
            self._carry(change)
        self._plan.outcomes.sort(key=lambda outcome: outcome.path)
        return self._plan

    def _carry(self, change: Change) -> None:
        plan, path = self._plan, self._destination(change)
        before, earlier = self.current(path), self._conflicted.get(path)
        if self._interrupted.get(change.id) == _state(before):
            outcome = Outcome("merged" if earlier is None else "conflict", path)
            plan.results[change.id] = _state(before)
        elif earlier is not None and earlier.change != change.id:
            outcome = Outcome("waiting", path, "resolve its conflict, then run reapply again")
        else:
            plan.results[change.id] = ""
            outcome = self._merge(change, path, before)
            if change.edited is None:
                self._remove_emptied(path)
        if path != change.path:
            moved = f"was {self._package.relative(change.path)}"
            outcome = outcome._replace(note="; ".join(filter(None, (moved, outcome.note))))
        plan.outcomes.append(outcome)

    def _merge(self, change: Change, path: bytes, current: Blob | None) -> Outcome:
        base, edited = change.base, change.edited
        if _is_folder(edited or base):
            return self._merge_folder(change, current)
        if edited is None:
            if current is None or _is_folder(current):
                return self._unchanged(path)
            if not _same_content(base, current):
                return self._conflict(change, path, "deleted-here")
            self._write(change, path, None)
            return Outcome("deleted", path)
        if current is None or _is_folder(current):
            if base is not None and _same_content(base, edited):
                return Outcome("dropped", path, "only its mode changed, and the file is gone")
            has_room = current is None and self._has_room(path) and not change.is_excerpt
            if has_room:
                self._write(change, path, edited)
            if base is not None:
                return self._conflict(change, path, "deleted-upstream")
            return (
                Outcome("added", path) if has_room else self._conflict(change, path, "obstructed")
            )
        return self._merge_file(change, path, edited, current)

    def _merge_file(self, change: Change, path: bytes, edited: Blob, current: Blob) -> Outcome:
        base, note, is_clean = change.base, "", True
        mode = current.st_mode if base and base.st_mode == edited.st_mode else edited.st_mode
        if _same_content(base, edited) or _same_content(edited, current):
            result = current
        elif _same_content(base, current):
            result = edited
        else:
            texts = [blob.text if not blob.is_link else None for blob in (current, edited)]
            old = b"" if base is None else None if base.is_link else base.text
            if old is None or texts[0] is None or texts[1] is None:
                return self._conflict(change, path, "binary")
            text, is_clean = merge_text(old, texts[0], texts[1], self._labels())
            result = current if text == texts[0] else Blob.of(text)
            if path not in self._changed and (shared := shared_edits(old, texts[0], texts[1])):
                note = f"the new version has {shared} of its changes already"
        if stat.S_IFMT(mode) != stat.S_IFMT(result.st_mode):
            mode = result.st_mode
        if result is current and mode == current.st_mode:
            return self._unchanged(path)
        self._write(change, path, replace(result, st_mode=mode))
        return Outcome("merged", path, note) if is_clean else self._conflict(change, path, "text")

    def _merge_folder(self, change: Change, current: Blob | None) -> Outcome:
        path, edited = change.path, change.edited
        if edited is None:
            if not _is_folder(current) or self._names[path]:
                return self._unchanged(path)
            self._write(change, path, None)
            return Outcome("deleted", path)
        if current is None and change.base is not None:
            return Outcome("dropped", path, "only its mode changed, and the folder is gone")
        if not (_is_folder(current) or (current is None and self._has_room(path))):
            return self._conflict(change, path, "obstructed")
        if current is not None and (change.base is None or current.st_mode == edited.st_mode):
            return self._unchanged(path)
        self._write(change, path, edited)
        return Outcome("merged" if current else "added", path)

    def _unchanged(self, path: bytes) -> Outcome:
        if path in self._changed:
            return Outcome("present", path, "you have this change here already")
        return Outcome("adopted", path, "the new version has this change already")

    def _conflict(self, change: Change, path: bytes, kind: ConflictKind) -> Outcome:
        name, state = self._package.relative(path), _state(self.current(path))
        conflict = Conflict(name, kind, self._source.name, change.id, list(self._labels()), state)
        self._conflicted[path] = conflict
        self._plan.conflicts.append(conflict)
        self._plan.origins.pop(path, None)
        return Outcome("conflict", path)

    def _labels(self) -> tuple[str, str]:
        return self._label, f"your changes ({self._source.label})"

    def _write(self, change: Change, path: bytes, blob: Blob | None) -> None:
        plan = self._plan
        if path not in self._changed:
            plan.origins[path] = change.id
        plan.results[change.id] = "" if blob is None or _is_folder(blob) else _state(blob)
        plan.steps.append(Step(path, _state(self.current(path)), blob))
        self._put(path, blob)

    def _remove_emptied(self, path: bytes) -> None:
        """The folders above a deleted entry go if they went in the old version, and are empty."""
        while (path := posixpath.dirname(path)) in self._source.removed_folders:
            if self._names.get(path) == set():
                self._plan.steps.append(Step(path, _state(None), None))
                self._put(path, None)

    def _put(self, path: bytes, blob: Blob | None) -> None:
        self._changed[path] = blob
        parent, _, name = path.rpartition(b"/")
        if _is_folder(blob):
            self._names.setdefault(path, set())
        else:
            self._names.pop(path, None)
        if blob is None:
            self._names.get(parent, set()).discard(name)
        elif path:
            if parent not in self._names:
                self._put(parent, _NEW_FOLDER)
            self._names[parent].add(name)

    def _has_room(self, path: bytes) -> bool:
        while (path := posixpath.dirname(path)) not in self._names:
            if self.current(path) is not None:
                return False
        return True

    def _destination(self, change: Change) -> bytes:
        """Where the new version has the file. It follows a move to one best match only."""
        base, path = change.base, change.path
        if base is None or _is_folder(base) or not base.size or blob_at(self.zip, path):
            return path
        if self._by_size is None:
            self._by_size = defaultdict(list)
            for each, blob in self.files():
                self._by_size[blob.size].append(each)

        def new(paths: Iterable[bytes]) -> list[bytes]:
            return [each for each in paths if each not in self._source.old_paths]

        same = new(self._by_size.get(base.size, ()))
        found = [each for each in same if _same_content(base, blob_at(self.zip, each))]
        scores: dict[bytes, float] = {each: _shared_names(path, each) for each in found}
        if not found and not change.is_excerpt and change.edited is not None:
            every = (each for paths in self._by_size.values() for each in paths)
            named = new(each for each in every if _stem(each) == _stem(path))
            for each in named if len(named) <= _MOST_MOVE_CANDIDATES else ():
                if (score := _similarity(base, blob_at(self.zip, each))) >= _LEAST_SIMILARITY:
                    scores[each] = score
        best = [each for each, score in scores.items() if score == max(scores.values())]
        return best[0] if len(best) == 1 else path


def blobs_of(edits: Edits, change: vfs.EntryChange) -> tuple[Blob | None, Blob | None]:
    """Like `versions`, with directories."""
    old, new = versions(edits, change)
    return (
        Blob.of(b"", change.old_mode) if stat.S_ISDIR(change.old_mode) else old,
        Blob.of(b"", change.new_mode) if stat.S_ISDIR(change.new_mode) else new,
    )


def _merge_order(change: Change) -> tuple[int, int, bytes]:
    if change.edited is None:
        return 0, 0, change.path
    return (2, -len(change.path), b"") if _is_folder(change.edited) else (1, 0, change.path)


def _state(blob: Blob | None) -> str:
    if blob is None or _is_folder(blob):
        return state_of(None)
    return state_of(blob.chunks() if blob.text is None else [blob.text])


def _is_folder(blob: Blob | None) -> bool:
    return blob is not None and stat.S_ISDIR(blob.st_mode)


def _same_content(one: Blob | None, other: Blob | None) -> bool:
    if one is None or other is None:
        return False
    return (one.is_link, one.size) == (other.is_link, other.size) and one.id == other.id


def _stem(path: bytes) -> bytes:
    return posixpath.splitext(posixpath.basename(path))[0]


def _shared_names(one: bytes, other: bytes) -> int:
    """How many names two paths end in alike."""
    return len(posixpath.commonprefix([one.split(b"/")[::-1], other.split(b"/")[::-1]]))


def _similarity(one: Blob, other: Blob | None) -> float:
    """The share of the larger file's bytes that are in both."""
    if other is None or one.lines is None or other.lines is None:
        return 0
    edits = find_edits(one.lines, other.lines)
    lost = sum(len(line) for edit in edits for line in one.lines[edit.old_start : edit.old_end])
    return (one.size - lost) / max(one.size, other.size)
