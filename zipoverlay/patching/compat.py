"""Changes to a package that Yarn patches by itself: typescript, resolve and fsevents.

People edit such a package with Yarn's built-in patch in it, but Yarn applies their patch first and
its own afterwards. If its own then fails, the install goes on without it. So their edits are moved
onto the published file, and must keep clear of what the built-in patch looks for.
"""

from bisect import bisect_left
from itertools import accumulate

from zipoverlay.patching.gitdiff import CONTEXT, Blob, compare
from zipoverlay.patching.linediff import find_edits
from zipoverlay.patching.patchfile import Unpatchable, apply_as_yarn, is_utf8

# The built-in patch is inside Yarn, so its hunks are inferred from their result. The real ones may
# start a few lines off, where lines repeat.
_CLEARANCE = CONTEXT + 5

_COLLISION = "Yarn's built-in patch for this package changes the same lines"


def before_builtin(
    published: Blob | None, installed: Blob | None, edited: Blob | None
) -> Blob | None:
    """What a patch must make of `published` for the built-in patch to turn that into `edited`."""
    if (published and published.id) == (installed and installed.id):
        return edited
    if not (published and installed and edited and published.lines and installed.lines):
        raise Unpatchable(_COLLISION)
    if edited.lines is None:
        raise Unpatchable(_COLLISION)

    builtin = find_edits(published.lines, installed.lines)
    ends = [edit.new_end + _CLEARANCE for edit in builtin]
    growth = (e.new_end - e.new_start - (e.old_end - e.old_start) for e in builtin)
    shifts = list(accumulate(growth, initial=0))
    lines: list[bytes] = []
    done = 0
    for edit in find_edits(installed.lines, edited.lines):
        passed = bisect_left(ends, edit.old_start)
        if passed < len(builtin) and builtin[passed].new_start - _CLEARANCE <= edit.old_end:
            raise Unpatchable(_COLLISION)
        lines += published.lines[done : edit.old_start - shifts[passed]]
        lines += edited.lines[edit.new_start : edit.new_end]
        done = edit.old_end - shifts[passed]
    moved = b"".join(lines + published.lines[done:])

    # The edits may have added lines that attract one of the built-in hunks.
    if is_utf8(moved) and apply_as_yarn(compare(published, installed) or [], moved) != edited.text:
        raise Unpatchable(_COLLISION)
    return Blob.of(moved, edited.st_mode)
