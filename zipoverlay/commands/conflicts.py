"""Declaring the conflicts of `reapply` resolved."""

from collections.abc import Sequence

from zipoverlay.commands.selection import is_selected
from zipoverlay.packages.edits import Edits
from zipoverlay.packages.notes import read_notes, unresolved, write_notes
from zipoverlay.vfs import Tree


def clear_conflicts(tree: Tree, edits: Edits, selection: Sequence[bytes]) -> list[str]:
    """Returns their paths. A conflict with markers stays for as long as those do."""
    notes = read_notes(edits.folder)
    cleared = [
        each
        for each in unresolved(edits, notes)
        if each.kind != "text" and is_selected(edits.package.inner(each.path), selection)
    ]
    if cleared and not tree.read_only:
        notes.conflicts = [each for each in notes.conflicts if each not in cleared]
        write_notes(tree, edits, notes)
    return [each.path for each in cleared]
