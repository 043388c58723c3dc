"""The three-way merge of one version's changes into another, and its conflicts. It only plans.

base, edited
    A file as the old version published it, and as its user left it.
published, current
    The same two for the version that the changes go to. It may have changes of its own.
"""

import posixpath
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from zipoverlay.packages.edits import Blob, Edits, blob_at, is_folder
from zipoverlay.packages.notes import CONFLICTS, Conflict, ConflictKind, state_of
from zipoverlay.patching.gitdiff import find_hunks, merge_text, shared_changes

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


class ChangeSet(NamedTuple):
    """The changes of one layer, patch file or saved state."""

    name: str
    label: str
    changes: list[Change]
    old_file: Callable[[bytes], Blob | None] = lambda path: None
    """The old version's file at a path, as far as it is known."""
    keeps_folder: Callable[[bytes], bool] = lambda path: True
    """Whether a folder is still there, in the old version, once the changes are made."""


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
        self.conflicts = {self._package.inner(each.path): each for each in conflicts}
        self._interrupted = interrupted
        self._changed: dict[bytes, Blob | None] = {}
        self._names = {path: set(names) for path, names in self.zip.directories.items()}
        for change in edits.changes:
            self._put(change.path, edits.sides(change)[1])
        for folder in sorted(self._names, reverse=True):
            if folder and not self._names[folder] and not edits.has_directory(folder):
                self._put(folder, None)

    def current(self, path: bytes) -> Blob | None:
        if path in self._changed:
            return self._changed[path]
        return _NEW_FOLDER if path in self._names else blob_at(self.zip, path)

    @cached_property
    def published(self) -> dict[bytes, Blob]:
        """The files in the version's zip."""
        paths = (top + b"/" + name for top, names in self.zip.directories.items() for name in names)
        return {path: blob for path in paths if (blob := blob_at(self.zip, path))}

    def merge(self, source: ChangeSet) -> MergePlan:
        self._plan, self._source = MergePlan(), source
        ours = f"{self._package.name}@{self._package.version or 'new'}"
        self._labels = ours, f"your changes ({source.label})"
        # Deletions make room for the rest. A folder's mode comes last, as it may shut us out.
        for change in sorted(source.changes, key=_merge_order):
            self._carry(change)
        self._plan.outcomes.sort(key=lambda outcome: outcome.path)
        return self._plan

    def _carry(self, change: Change) -> None:
        plan, path = self._plan, self._destination(change)
        before, earlier = self.current(path), self.conflicts.get(path)
        if self._interrupted.get(change.id) == state_of(before):
            outcome = Outcome("merged", path)
            if earlier is not None:
                outcome = Outcome("conflict", path, CONFLICTS[earlier.kind])
            plan.results[change.id] = state_of(before)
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
        if is_folder(edited or base):
            return self._merge_folder(change, current)
        if edited is None:
            if current is None or is_folder(current):
                return self._unchanged(path)
            if not _same_content(base, current):
                return self._conflict(change, path, "deleted-here")
            self._write(change, path, None)
            return Outcome("deleted", path)
        if current is None or is_folder(current):
            if base is not None and _same_content(base, edited):
                return Outcome("dropped", path, "only its mode changed, and the file is gone")
            if current is None and self._has_room(path) and not change.is_excerpt:
                self._write(change, path, edited)
                if base is None:
                    return Outcome("added", path)
            return self._conflict(change, path, "deleted-upstream" if base else "obstructed")
        return self._merge_file(change, path, edited, current)

    def _merge_file(self, change: Change, path: bytes, edited: Blob, current: Blob) -> Outcome:
        base, note, is_clean = change.base, "", True
        mode = current.st_mode if base and base.st_mode == edited.st_mode else edited.st_mode
        if _same_content(base, edited) or _same_content(edited, current):
            result = current
        elif _same_content(base, current):
            result = edited
        else:
            sides = base or Blob.of(b""), current, edited
            old, ours, theirs = (None if blob.is_link else blob.text for blob in sides)
            if old is None or ours is None or theirs is None:
                return self._conflict(change, path, "binary")
            text, is_clean = merge_text(old, ours, theirs, self._labels)
            result = current if text == ours else Blob.of(text)
            if path not in self._changed and (shared := shared_changes(old, ours, theirs)):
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
            if not is_folder(current) or self._names[path]:
                return self._unchanged(path)
            self._write(change, path, None)
            return Outcome("deleted", path)
        if current is None and change.base is not None:
            return Outcome("dropped", path, "only its mode changed, and the folder is gone")
        if not (is_folder(current) or (current is None and self._has_room(path))):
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
        name, labels = self._package.relative(path), list(self._labels)
        state = state_of(self.current(path))
        self.conflicts[path] = Conflict(name, kind, self._source.name, change.id, labels, state)
        self._plan.origins.pop(path, None)
        return Outcome("conflict", path, CONFLICTS[kind])

    def _write(self, change: Change, path: bytes, blob: Blob | None) -> None:
        plan = self._plan
        if path not in self._changed:
            plan.origins[path] = change.id
        plan.results[change.id] = "" if blob is None or is_folder(blob) else state_of(blob)
        plan.steps.append(Step(path, state_of(self.current(path)), blob))
        self._put(path, blob)

    def _remove_emptied(self, path: bytes) -> None:
        """The folders above a deleted entry go if they went in the old version, and are empty."""
        while (path := posixpath.dirname(path)) and not self._source.keeps_folder(path):
            if self._names.get(path) == set():
                self._plan.steps.append(Step(path, state_of(None), None))
                self._put(path, None)

    def _put(self, path: bytes, blob: Blob | None) -> None:
        self._changed[path] = blob
        parent, _, name = path.rpartition(b"/")
        if is_folder(blob):
            self._names.setdefault(path, set())
        else:
            self._names.pop(path, None)
        if blob is None:
            self._names.get(parent, set()).discard(name)
        elif path:
            while parent not in self._names:
                self._changed[parent], self._names[parent] = _NEW_FOLDER, {name}
                parent, _, name = parent.rpartition(b"/")
            self._names[parent].add(name)

    def _has_room(self, path: bytes) -> bool:
        while (path := posixpath.dirname(path)) not in self._names:
            if self.current(path) is not None:
                return False
        return True

    def _destination(self, change: Change) -> bytes:
        """Where the new version has the file. It follows a move to one best match only."""
        base, path = change.base, change.path
        if base is None or is_folder(base) or not base.size or blob_at(self.zip, path):
            return path
        old_file = self._source.old_file
        scores: dict[bytes, float] = {
            each: _shared_names(path, each)
            for each in self._by_size[base.size]
            if not old_file(each) and _same_content(base, self.published[each])
        }
        if not scores and not change.is_excerpt and change.edited is not None:
            named = [p for p in self.published if _stem(p) == _stem(path) and not old_file(p)]
            for each in named if len(named) <= _MOST_MOVE_CANDIDATES else ():
                if (score := _similarity(base, self.published[each])) >= _LEAST_SIMILARITY:
                    scores[each] = score
        best = [each for each, score in scores.items() if score == max(scores.values())]
        return best[0] if len(best) == 1 else path

    @cached_property
    def _by_size(self) -> dict[int, list[bytes]]:
        paths = defaultdict(list)
        for path, blob in self.published.items():
            paths[blob.size].append(path)
        return paths


def _merge_order(change: Change) -> tuple[int, int, bytes]:
    if change.edited is None:
        return 0, 0, change.path
    return (2, -len(change.path), b"") if is_folder(change.edited) else (1, 0, change.path)


def _same_content(one: Blob | None, other: Blob | None) -> bool:
    if one is None or other is None:
        return False
    return (one.is_link, one.size) == (other.is_link, other.size) and one.id == other.id


def _stem(path: bytes) -> bytes:
    return posixpath.splitext(posixpath.basename(path))[0]


def _shared_names(one: bytes, other: bytes) -> int:
    """How many names two paths end in alike."""
    return len(posixpath.commonprefix([one.split(b"/")[::-1], other.split(b"/")[::-1]]))


def _similarity(one: Blob, other: Blob) -> float:
    """The share of the larger file's bytes that are in both."""
    if one.text is None or other.text is None:
        return 0
    lost = sum(len(line) for hunk in find_hunks(one.text, other.text) for line in hunk.marked(b"-"))
    return (one.size - lost) / max(one.size, other.size)
