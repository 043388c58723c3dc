"""Changes to a package that Yarn patches by itself: typescript, resolve and fsevents.

People edit such a package with Yarn's built-in patch in it, but Yarn applies their patch first and
its own afterwards. If its own then fails, the install goes on without it. So their edits are moved
onto the published file, and must keep clear of what the built-in patch looks for.
"""

from zipoverlay.patching.gitdiff import Blob, compare
from zipoverlay.patching.linediff import CONTEXT, find_edits
from zipoverlay.patching.merge import merge_text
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
    if not (published and published.text and installed and installed.text and edited):
        raise Unpatchable(_COLLISION)
    if edited.text is None:
        raise Unpatchable(_COLLISION)

    builtin = find_edits(published.lines or [], installed.lines or [])
    for edit in find_edits(installed.lines or [], edited.lines or []):
        start, end = edit.old_start - _CLEARANCE, edit.old_end + _CLEARANCE
        if any(each.new_start <= end and start <= each.new_end for each in builtin):
            raise Unpatchable(_COLLISION)
    moved = merge_text(installed.text, published.text, edited.text, ("published", "edited")).text

    # The edits may have added lines that attract one of the built-in hunks.
    if is_utf8(moved) and apply_as_yarn(compare(published, installed) or [], moved) != edited.text:
        raise Unpatchable(_COLLISION)
    return Blob.of(moved, edited.st_mode)
