"""`diff`: how packages differ from their zips."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from zipoverlay import vfs
from zipoverlay.commands.checkout import Checkout, open_checkout
from zipoverlay.commands.wording import counted
from zipoverlay.errors import warn
from zipoverlay.packages.edits import Edits, Replaced, is_selected
from zipoverlay.packages.workset import NoBase
from zipoverlay.patching.gitdiff import FileDiff, compare


def diff(overlay: str | None, spec: str | None, paths: Sequence[str]) -> Iterator[FileDiff]:
    """Each changed file of one package or, without `spec`, of all. Read each before the next."""
    with open_checkout(overlay) as checkout:
        unshown = built = 0
        named = spec is not None and checkout.any_edits(checkout.find_any(spec), fetch=True)
        for edits in [named] if named else _everything(checkout):
            package = edits.package
            selection = [checkout.path_in(edits, each) for each in paths]
            prefix = f"{package.label}/" if spec is None else ""
            changes = [each for each in edits.changes if is_selected(each.path, selection)]
            if selection and not changes:
                names = ", ".join(map(package.relative, selection))
                warn(f"{package.label} has no changes in {names}")
            for change in changes:
                if change.path in edits.build_output and edits.generated(change, selection):
                    built += spec is not None
                    continue
                name = os.fsencode(prefix + package.relative(change.path))
                with suppress(FileNotFoundError):  # It has vanished since it was listed.
                    diffs = [] if change.is_directory else _sections(edits, change, name)
                    unshown += not diffs
                    yield from diffs
    if built:
        warn(
            f"not shown: {counted(built, 'file')} that the package's build may have made; "
            "give one as a PATH to see it"
        )
    if unshown:
        warn(
            f"not shown: {counted(unshown, 'change')} to empty folders, permissions or "
            "special files; see `zipoverlay status`"
        )


def _everything(checkout: Checkout) -> Iterator[Edits]:
    stored = set(vfs.stored_archives(checkout.tree))
    for package in sorted(checkout.in_use, key=lambda each: each.label):
        try:
            with suppress(NoBase, FileNotFoundError):  # The cache lacks its zip.
                if package.unplugged or package.archive in stored:
                    yield checkout.edits(package)
        except Replaced as error:
            warn(str(error))


def _sections(edits: Edits, change: vfs.EntryChange, name: bytes) -> list[FileDiff]:
    """A file's change as git shows it.

    There is nothing to show of a special file, or of permissions other than the executable bit. A
    file that became a symlink, or the reverse, is deleted and added.
    """
    old, new = edits.sides(change)
    _ = new and new.id  # All of it is read now, while the caller expects that it may be gone.
    if old and new and not change.content_changed:
        return [FileDiff(name, old, new, [])] if old.mode != new.mode else []
    changes_type = old and new and old.is_link != new.is_link
    pairs = [(old, None), (None, new)] if changes_type else [(old, new)]
    return [FileDiff(name, *pair, compare(*pair)) for pair in pairs if any(pair)]
