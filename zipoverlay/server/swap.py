"""The redirect that works everywhere: the manifest is rewritten on disk, and later restored."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.git.filter import CleanFilter
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.redirection import CLEAN_FILTER, is_redirected, restore

#: Gives the redirected form of one of a project's files, and has the view follow it.
Redirector = Callable[[Path, bytes], bytes]

# A rebase writes the manifest again and again, and would take our change for the user's. So the
# swap waits for a pause in git's work, but not for a lock that an editor keeps or a crash has left.
_GIT_PAUSE_SECONDS = 0.3
_LONGEST_WAIT_SECONDS = 5
_INDEX_TIMEOUT_SECONDS = 1
_INDEX_RETRY_SECONDS = 0.05


class Swap:
    """Keeps a project's manifest redirected while Yarn and git replace it."""

    name = "swap"

    def __init__(self, project: Project, redirect: Redirector) -> None:
        self._root = project.root
        self._redirect = redirect
        self._filter: CleanFilter | None = None
        self._files: tuple[Path, ...] = ()
        #: The files as we left them, and as the last `poll` found them.
        self._swapped = self._polled = self._versions()
        self._waiting_since: float | None = None
        self._unindexed: set[Path] = set()
        self.sync()
        for file in project.pnp_files:
            found = _read(file)  # Yarn or git may have replaced it since, which `poll` sees to.
            if is_redirected(found) and found != redirect(file, restore(found)):
                raise ZipOverlayError(
                    f"{project.root} is in use in another container, with another --node-modules "
                    "or another zipoverlay: use the same, or wait until that has ended"
                )

    def sync(self) -> None:
        """Redirect whatever has been written since the last time, now."""
        if self._files and self._versions() == self._swapped:
            return
        files = Project(self._root).pnp_files
        self._protect(files)
        self._files = files
        for file in reversed(files):  # The data file first, since the view follows that one.
            try:
                if not _rewrite(self._filter, file, partial(self._swap, file)):
                    self._unindexed.add(file)
            except FileNotFoundError:
                pass
            except OSError as error:
                remedy = "free some space" if error.errno == errno.ENOSPC else "make it writable"
                raise ZipOverlayError(
                    f"cannot rewrite {file.name} in {file.parent} ({error.strerror}): {remedy}"
                ) from None
        self._swapped, self._waiting_since = self._versions(), None
        # A write since the rewrite must not pass for ours.
        if not all(map(_is_swapped, files)):
            self._swapped = []
        self._refresh_index()

    def poll(self) -> None:
        """Call this often. It redirects a new manifest once its writer has finished."""
        versions, earlier = self._versions(), self._polled
        self._polled = versions
        if versions == self._swapped:
            if self._unindexed and self._is_git_idle():
                self._refresh_index()
        elif versions != earlier:
            self._waiting_since = time.monotonic()
        elif self._waiting_since is not None and (
            self._is_git_idle() or time.monotonic() - self._waiting_since > _LONGEST_WAIT_SECONDS
        ):
            self.sync()

    def protect(self) -> None:
        """Set git's filter in a repository that is newer than the swap."""
        self._protect(self._files)

    def is_whole(self) -> bool:
        """Always: `poll` makes up for whatever happens to the files."""
        return True

    def lift(self) -> None:
        """Nothing: another container may rely on the swap. See `restore_project`."""

    def _swap(self, file: Path, data: bytes) -> bytes:
        redirected = self._redirect(file, restore(data))
        # Another container's server may have been quicker, and two must not take turns.
        return data if is_redirected(data) else redirected

    def _protect(self, files: tuple[Path, ...]) -> None:
        """Before any swap, so that git cannot record it."""
        self._filter = CleanFilter.of(self._root)
        known = not self._files or files == self._files
        if self._filter is None or (known and self._filter.is_installed()):
            return
        try:
            self._filter.install(files, CLEAN_FILTER)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # Git will work again, unprotected.
                raise ZipOverlayError(
                    f"cannot set git's filter in {self._root} ({error.strerror}): free some space"
                ) from None
            warn(
                f"warning: cannot set git's filter ({error.strerror}), so do not commit "
                f"{files[-1].name} while it is mounted"
            )

    def _versions(self) -> list[tuple[int, ...] | None]:
        return [_version(file) for file in self._files]

    def _is_git_idle(self) -> bool:
        return not self._filter or self._filter.seconds_since_git_worked() > _GIT_PAUSE_SECONDS

    def _refresh_index(self) -> None:
        self._unindexed = _refresh_index(self._filter, self._unindexed)


def is_left_over(project: Project) -> bool:
    git = CleanFilter.of(project.root)
    return any(map(_is_swapped, project.pnp_files)) or bool(git and git.has_traces())


def restore_project(project: Project) -> None:
    """Undo a swap, whoever made it. Call this only if no server uses the project."""
    for file in project.pnp_files:
        system.remove_unfinished_rewrite(file)
    if not is_left_over(project):
        return
    git = CleanFilter.of(project.root)
    swapped = list(filter(_is_swapped, project.pnp_files))
    unindexed = {*project.pnp_files} - {file for file in swapped if _rewrite(git, file, restore)}
    if git is not None:
        # A lock that has outlasted one wait must not hold up every later command.
        deadline = time.monotonic() + (_INDEX_TIMEOUT_SECONDS if swapped else 0)
        while (unindexed := _refresh_index(git, unindexed)) and time.monotonic() < deadline:
            time.sleep(_INDEX_RETRY_SECONDS)
        if not unindexed:  # Otherwise the filter stays, and tells the next command to try again.
            git.remove()


def refresh_hook_index(project: Project, index: Path) -> None:
    """`git commit -a` keeps the index locked while its hook works on the next one.

    Call this only while the hook waits, since nothing else keeps git from using that file.
    """
    git = CleanFilter.of(project.root)
    if git is not None and git.is_pending_index(index):
        for file in project.pnp_files:
            git.refresh_index(file, index)


def git_settings_version(root: Path) -> object:
    """Changes when a repository is made, and with the project's own ignore rules."""
    git = CleanFilter.of(root)
    return git and (_version(git.config), _version(root / ".gitignore"))


def _rewrite(git: CleanFilter | None, file: Path, change: Callable[[bytes], bytes]) -> bool:
    """Swap or restore a file. False if git was too busy to note its new size.

    Until it has, git takes the file for modified. So the slow comparison comes before the write.
    """
    as_staged = False

    def compare_and_change(data: bytes) -> bytes:
        nonlocal as_staged
        changed = change(data)
        as_staged = git is not None and changed != data and git.is_as_staged(file)
        return changed

    system.rewrite(file, compare_and_change)
    return git is None or not as_staged or git.note_size(file)


def _refresh_index(git: CleanFilter | None, files: Iterable[Path]) -> set[Path]:
    """Returns the files for which git was too busy."""
    return {file for file in files if git is not None and not git.refresh_index(file)}


def _is_swapped(file: Path) -> bool:
    return is_redirected(_read(file))


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""


def _version(file: Path) -> tuple[int, ...] | None:
    try:
        return system.file_version(os.stat(file))
    except OSError:
        return None
