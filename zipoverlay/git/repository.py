"""What git knows of a project's files. Outside a repository, or without git, it knows nothing."""

import os
from pathlib import Path

from zipoverlay import system

_TIMEOUT_SECONDS = 20
# A hook or an alias has these set for its own command, often relative to another folder.
_REPOSITORY_VARIABLES = frozenset(
    {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"}
)


def find_top(folder: Path) -> Path | None:
    """The top of the innermost work tree around `folder`. It needs neither git nor libgit2."""
    return next((top for top in (folder, *folder.parents) if os.path.exists(top / ".git")), None)


def tracked_paths(top: Path) -> set[Path]:
    """The files that a work tree's index lists, and the folders that hold them."""
    files = {top / os.fsdecode(name) for name in (ask(top, "ls-files", "-z") or b"").split(b"\0")}
    folders = {file.parent for file in files}
    return files.union(folders, *(folder.parents for folder in folders))


def is_tracked(path: Path) -> bool:
    return bool(ask(path.parent, "--literal-pathspecs", "ls-files", "--", path.name))


def is_ignored(path: Path) -> bool:
    """False for a file that git tracks, whatever the rules say."""
    return bool(ask(path.parent, "check-ignore", "--", path.name))


def ask(folder: Path, *arguments: str, index: Path | None = None) -> bytes | None:
    """The output of a git command in `folder`; None if it fails. `index` replaces the usual one."""
    if find_top(folder) is None or (git := system.find_program("git")) is None:
        return None
    import subprocess

    environment = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    if index is not None:
        environment["GIT_INDEX_FILE"] = str(index)
    try:
        done = subprocess.run(
            [git, *arguments],
            cwd=folder,
            env=environment,
            input=b"",
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            umask=system.user_umask(),
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout
