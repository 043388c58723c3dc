"""Git's filter for a redirected manifest: git stores the original, and checks it out redirected.

It is set in `.git/info/attributes` and the local config, which are never committed. Those two are
edited as text, so that it also protects a repository that a container without git shares with its
host. Linked worktrees share both files, so each project's filter has a name of its own.
"""

import hashlib
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

from zipoverlay import system
from zipoverlay.git.repository import ask

# Longer than git holds a file's lock. One that outlasts this was left by a crash.
_LOCK_SECONDS = 1


class CleanFilter:
    def __init__(self, folder: Path, top: Path, git_folder: Path) -> None:
        self._top = top
        #: The project's folder, from where git runs a filter.
        self.inside = inside = folder.relative_to(top).as_posix()
        self._own = git_folder
        common = git_folder
        if pointer := _read(git_folder / "commondir").strip():
            common = (git_folder / os.fsdecode(pointer)).resolve()  # It must outlive `git_folder`.
        self.config, self._attributes = common / "config", common / "info" / "attributes"
        # The same in a copy of the repository, which can then take the filter away.
        place = f"{'' if common == git_folder else git_folder.name}/{inside}"
        self._name = b"zipoverlay-" + hashlib.sha256(os.fsencode(place)).hexdigest()[:12].encode()

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        """The filter for a project's folder; None outside a repository."""
        for top in (folder, *folder.parents):
            git_folder = top / ".git"
            if os.path.isfile(git_folder):
                pointer = git_folder.read_bytes().strip().removeprefix(b"gitdir: ")
                git_folder = top / os.fsdecode(pointer)
            if os.path.isfile(git_folder / "HEAD"):
                return cls(folder, top, git_folder)
        return None

    def is_installed(self, files: Sequence[Path], smudge: str) -> bool:
        config = _read(self.config)
        has_commands = self._name in config and _quoted(smudge)[1:-1] in config
        return has_commands and self._rules(files) in _read(self._attributes)

    def has_traces(self) -> bool:
        """Whether any of the filter is set, as after an interrupted `install` or `remove`."""
        return any(self._name in _read(path) for path in (self.config, self._attributes))

    def install(self, files: Sequence[Path], clean: str, smudge: str) -> None:
        """A filter that the files have already, such as LFS, stays between these and git."""
        self.remove()
        if earlier := _commands_of(files[0]):
            clean = f"{clean} | {earlier.get('clean', 'cat')}"
            smudge = f"{earlier.get('smudge', 'cat')} | {smudge}"
        section = b'[filter "%b"]\n\tclean = %b\n\tsmudge = %b\n'
        _append(self.config, section % (self._name, _quoted(clean), _quoted(smudge)))
        _append(self._attributes, self._rules(files))

    def remove(self) -> None:
        _delete(self._attributes, rb"(?m)^.* filter=%b\r?\n" % self._name)
        _delete(self.config, rb'(?m)^\[filter "%b"\]\r?\n(?:[ \t].*\n)*' % self._name)

    def remove_if_orphaned(self) -> None:
        """The filter of a linked worktree is in files that outlive `git worktree remove`."""
        is_going = self._top.exists() and not (self._top / ".git").exists()
        if (is_going or not self._own.exists()) and self.has_traces():
            self.remove()

    def is_pending_index(self, index: Path) -> bool:
        """Whether a hook's GIT_INDEX_FILE is the one that will replace this repository's index."""
        return os.path.realpath(index) == os.path.realpath(self._own / "index.lock")

    def refresh_index(self, file: Path, index: Path | None = None) -> bool:
        """Have git note a tracked file's new size, if that stages nothing. False if git is busy.

        Git takes a file of another size for changed, without asking the filter.
        """
        return not self.is_as_staged(file, index) or self.note_size(file, index)

    def is_as_staged(self, file: Path, index: Path | None = None) -> bool:
        git = partial(ask, file.parent, index=index)
        listed = git("--literal-pathspecs", "ls-files", "-v", "--stage", "--", file.name)
        fields = (listed or b"").split()
        # `H` is a file with no flag such as assume-unchanged, and stage 0 one with no conflict.
        if fields[:1] != [b"H"] or fields[3] != b"0":
            return False
        return (git("hash-object", "--", file.name) or b"").strip() == fields[2]

    def note_size(self, file: Path, index: Path | None = None) -> bool:
        """The second half of `refresh_index`, for a file that has just been found as staged."""
        update = "-c", "core.fileMode=false", "update-index", "--", file.name
        return ask(file.parent, *update, index=index) is not None

    def _rules(self, files: Sequence[Path]) -> bytes:
        return b"".join(
            b"%b filter=%b\n" % (_pattern(file.relative_to(self._top)), self._name)
            for file in files
            if file.is_relative_to(self._top)
        )


def _commands_of(file: Path) -> dict[str, str]:
    """The clean and smudge commands of the filter that a file has now."""
    answer = ask(file.parent, "check-attr", "-z", "filter", "--", file.name) or b"\0\0"
    name = os.fsdecode(answer.split(b"\0")[2])
    if name in ("", "unspecified", "unset", "set"):
        return {}
    found = {key: ask(file.parent, "config", f"filter.{name}.{key}") for key in ("clean", "smudge")}
    return {key: os.fsdecode(text).strip() for key, text in found.items() if text and text.strip()}


def _read(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    return b""


def _pattern(path: Path) -> bytes:
    """A pattern for one file that needs no quotes, which JGit would take for part of the name."""
    escaped = re.sub(r"([\\*?\[])", r"\\\1", path.as_posix())
    return os.fsencode("/" + re.sub(r"[ \t\r\n]", "[[:space:]]", escaped))


def _quoted(text: str) -> bytes:
    """A value in git's config, with C's escapes."""
    return b'"%b"' % os.fsencode(re.sub(r'(["\\])', r"\\\1", text).replace("\n", "\\n"))


def _append(path: Path, lines: bytes) -> None:
    if not path.exists():
        path.parent.mkdir(system.user_mode(0o777), exist_ok=True)
        path.touch(system.user_mode(0o666))
    _edit(path, lambda old: old if lines in old else _with_final_newline(old) + lines)


def _with_final_newline(text: bytes) -> bytes:
    return text if text[-1:] in (b"", b"\n") else text + b"\n"


def _delete(path: Path, pattern: bytes) -> None:
    with suppress(FileNotFoundError):
        if _edit(path, lambda old: re.sub(pattern, b"", old)) and not path.stat().st_size:
            path.unlink()


def _edit(path: Path, change: Callable[[bytes], bytes]) -> bool:
    """Repeat a change until git is not about to replace the file with what it read before.

    Taking git's lock would be simpler, but a kill would then leave it to block `git config`.
    """
    lock, deadline = Path(f"{path}.lock"), time.monotonic() + _LOCK_SECONDS
    changed = False
    while system.wait_until(lambda: not lock.exists(), deadline):
        if not system.rewrite(path, change):
            return changed
        changed = True
    return system.rewrite(path, change) or changed
