"""A package's changes as lines for people, with large trees folded."""

import posixpath
import stat
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from zipoverlay import system
from zipoverlay.commands.wording import Line, counted, format_size
from zipoverlay.packages.changes import FileChange, PackageChanges
from zipoverlay.packages.notes import CONFLICTS, Conflict

# A tree that came or went as a whole says little file by file. Among the zip's own files each name
# counts, until there are so many that only a tool can have made them.
_MOST_IN_NEW_TREE = 3
_MOST_IN_ONE_FOLDER = 20

_COLOURS = {"added": "green", "modified": "yellow", "deleted": "red"}


def heading(package: PackageChanges) -> str:
    """Starts with what to type for the package."""
    shows_version = package.version and f"@{package.version}" not in package.label
    name = f"{package.label} ({package.version})" if shows_version else package.label
    counts = Counter(file.kind for file in package.files)
    totals = [f"{counts[kind]:,} {kind}" for kind in sorted(counts)]
    if package.conflicts:
        totals.append(counted(len(package.conflicts), "conflict"))
    if package.size:
        totals.append(format_size(package.size))
    return f"{name}: {', '.join(totals)}" if totals else name


def lines(changes: PackageChanges, *, fold: bool = True) -> Iterator[Line]:
    yield from conflict_lines(changes.conflicts)
    conflicted = {each.path for each in changes.conflicts}
    files = [file for file in changes.files if file.path not in conflicted]
    folds = _folds(files) if fold else {}
    groups: defaultdict[tuple[str, str, bool], list[FileChange]] = defaultdict(list)
    for file in files:
        groups[folds.get(file, file.path), file.kind, file in folds].append(file)
    for (path, kind, folded), group in groups.items():
        if folded:
            total = format_size(sum(file.size for file in group))
            # No wider than its files: `reset` may be listing only a part of the tree.
            folder = posixpath.commonpath([posixpath.dirname(file.path) for file in group])
            shown, note = f"{folder or path}/", f"{counted(len(group), 'file')}, {total}"
        else:
            shown, note = path + "/" * (group[0].type == "directory"), _note(group[0])
        yield row(kind, shown, note, _COLOURS.get(kind))


def row(word: str, path: str, note: str, colour: str | None) -> Line:
    return Line(f"  {word:9} {path}{f'  ({note})' if note else ''}", colour)


def conflict_lines(conflicts: Sequence[Conflict]) -> Iterator[Line]:
    return (row("conflict", each.path, CONFLICTS[each.kind], "red") for each in conflicts)


def how_to_resolve(label: str, conflicts: Sequence[Conflict]) -> Iterator[str]:
    label = system.quote(label)
    if any(each.kind == "text" for each in conflicts):
        yield "To resolve a conflict, edit the file until its markers are gone."
    if any(each.kind != "text" for each in conflicts):
        yield (
            "To resolve a conflict that has no markers, change the file, or keep it as it is with "
            f"`zipoverlay reapply {label} --resolved PATH`."
        )
    yield f"`zipoverlay reset {label} PATH` takes the new version's side."


def _folds(files: Sequence[FileChange]) -> dict[FileChange, str]:
    """The folder whose line stands for each folded file."""
    in_trees = Counter((file.tree, file.kind) for file in files)
    folds = {
        file: file.tree
        for file in files
        if file.tree is not None and in_trees[file.tree, file.kind] > _MOST_IN_NEW_TREE
    }
    tops = {f: f.path.partition("/")[0] for f in files if f not in folds and "/" in f.path}
    in_tops = Counter((top, file.kind) for file, top in tops.items())
    return folds | {f: top for f, top in tops.items() if in_tops[top, f.kind] > _MOST_IN_ONE_FOLDER}


def _note(file: FileChange) -> str:
    notes = []
    if file.type == "file" and file.content_changed:
        notes.append(format_size(file.size))
    elif file.type in ("symlink", "special"):
        notes.append(str(file.type))
    if file.kind == "modified" and stat.S_IFMT(file.old_mode) == stat.S_IFMT(file.new_mode):
        if file.old_mode != file.new_mode:
            notes.append(f"mode {stat.S_IMODE(file.old_mode):o} -> {stat.S_IMODE(file.new_mode):o}")
    elif file.kind == "modified":
        notes.append("was a symlink" if stat.S_ISLNK(file.old_mode) else "was a file")
    return ", ".join(notes)
