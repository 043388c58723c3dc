"""Pointing the Plug'n'Play manifest at the view, on disk, and restoring it."""

import errno
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.git.filter import CleanFilter
from zipoverlay.git.repository import is_ignored
from zipoverlay.node.manifest import Tree, redirect
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project, state_path
from zipoverlay.yarn.redirection import CLEAN_FILTER, is_redirected, restore

# In the state folder, for as long as the manifest is to name the view. It tells the manifest's
# code how to start zipoverlay, since an editor's PATH may not lead there.
_PROGRAM = "program.json"
_INDEX_TIMEOUT_SECONDS = 1
_INDEX_RETRY_SECONDS = 0.05


def apply(
    project: Project, known: Manifest | None = None, tree: Tree | None = None, *, replace: bool
) -> None:
    """Redirect the manifest: to the view, or to a lent `tree`.

    Another redirect stays unless `replace` is set, or two servers would rewrite it for ever.
    """

    def change(data: bytes) -> bytes:
        stays = is_redirected(data) and not replace
        return data if stays else redirect(restore(data), project.root, tree, known)

    git = protect(project)
    project.write_record(_PROGRAM, _program() if tree is None else None)
    _rewrite_all(git, reversed(project.pnp_files), change)


def take_back(project: Project) -> None:
    """Undo a redirect, whoever made it. Call this only if no server uses the project."""
    project.write_record(_PROGRAM, None)
    for file in project.pnp_files:
        system.remove_unfinished_rewrite(file)
    git = CleanFilter.of(project.root)
    if not (is_applied(project) or (git and git.has_traces())):
        return
    # If git was busy the filter stays, and tells the next command to try again.
    if _rewrite_all(git, project.pnp_files, restore, always_index=True) and git is not None:
        git.remove()


def is_applied(project: Project) -> bool:
    return any(map(is_in, project.pnp_files))


def is_in(file: Path) -> bool:
    with suppress(OSError):
        return is_redirected(file.read_bytes())
    return False


def filtered(root: Path, data: bytes) -> bytes:
    """A manifest that git or Yarn is about to write, as it must be on disk."""
    with suppress(ZipOverlayError):  # Whoever needs the view says what is wrong.
        if (state_path(root) / _PROGRAM).exists():
            return redirect(restore(data), root)
    return data


def protect(project: Project) -> CleanFilter | None:
    """Set git's filter, so that git cannot record a redirect. None if it would not anyway."""
    git = CleanFilter.of(project.root)
    if git is None:
        return None
    smudge = _smudge_command(git.inside)
    if git.is_installed(project.pnp_files, smudge):
        return git
    if all(map(is_ignored, project.pnp_files)):
        return None
    try:
        git.install(project.pnp_files, CLEAN_FILTER, smudge)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # Git will work again, unprotected.
            raise ZipOverlayError(
                f"cannot set git's filter in {project.root} ({error.strerror}): free some space"
            ) from None
        warn(
            f"warning: cannot set git's filter ({error.strerror}), so git may record the "
            f"redirect in {project.manifest_path.name}"
        )
    return git


def refresh_hook_index(project: Project) -> None:
    """In a hook of `git commit -a`, the index is locked and the hook works on the next one."""
    index, git = os.environ.get("GIT_INDEX_FILE"), CleanFilter.of(project.root)
    if index and git is not None and git.is_pending_index(pending := Path(index).absolute()):
        for file in project.pnp_files:
            git.refresh_index(file, pending)


def _program() -> list[str]:
    is_frozen = getattr(sys, "frozen", False)
    return [sys.executable] if is_frozen else [sys.executable, "-P", "-m", "zipoverlay"]


def _smudge_command(inside: str) -> str:
    """Has a checkout write the manifest redirected, so that no Node can start without the edits.

    Linked worktrees share the filter, and `git archive` runs it too. Only a checkout locks the
    index.
    """
    record, program = f"{inside}/.yarn/zipoverlay/{_PROGRAM}", _program()
    program[0] = system.with_slashes(program[0])
    command = (
        f"if [ -f {shlex.quote(record)} ] && [ -x {shlex.quote(program[0])} ] && "
        '[ -e "$(git rev-parse --git-path index.lock)" ]; '
        f"then {shlex.join([*program, 'redirect', '--', inside])}; else cat; fi"
    )
    return command.replace("%", "%%")


def _rewrite_all(
    git: CleanFilter | None,
    files: Iterable[Path],
    change: Callable[[bytes], bytes],
    *,
    always_index: bool = False,
) -> bool:
    """False if git was too busy to note a new size. Until it has, it takes a file for modified."""
    unindexed, was_changed = [], False
    for file in files:
        try:
            changed, is_indexed = _rewrite(git, file, change)
        except FileNotFoundError:
            continue
        except OSError as error:
            remedy = "free some space" if error.errno == errno.ENOSPC else "make it writable"
            raise ZipOverlayError(
                f"cannot rewrite {file.name} in {file.parent} ({error.strerror}): {remedy}"
            ) from None
        was_changed |= changed
        if not is_indexed or (always_index and not changed):
            unindexed.append(file)
    # A lock that has outlasted one wait must not hold up every later command.
    deadline = time.monotonic() + (_INDEX_TIMEOUT_SECONDS if was_changed else 0)
    while git and (unindexed := [file for file in unindexed if not git.refresh_index(file)]):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_INDEX_RETRY_SECONDS)
    return True


def _rewrite(
    git: CleanFilter | None, file: Path, change: Callable[[bytes], bytes]
) -> tuple[bool, bool]:
    """Whether it changed, and whether git knows. The slow comparison comes before the write."""
    as_staged = False

    def compare_and_change(data: bytes) -> bytes:
        nonlocal as_staged
        changed = change(data)
        as_staged = git is not None and changed != data and git.is_as_staged(file)
        return changed

    changed = system.rewrite(file, compare_and_change)
    return changed, git is None or not as_staged or git.note_size(file)
