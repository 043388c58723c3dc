"""What git knows of a project's files. Outside a repository, or without git, it knows nothing."""

import os
from collections.abc import Collection
from pathlib import Path


def is_tracked(path: Path) -> bool:
    return bool(_ask(path.parent, "--literal-pathspecs", "ls-files", "--", path.name))


def is_ignored(path: Path) -> bool:
    return bool(_ask(path.parent, "check-ignore", "--", path.name))


def unignored(root: Path, paths: Collection[str]) -> list[str]:
    """Those of `paths` that `git add .` would record, relative to `root`."""
    inside = [path for path in paths if Path(path).is_relative_to(root)]
    if not inside:  # With no path, git would list the whole project.
        return []
    arguments = "--literal-pathspecs", "ls-files", "-z", "--others", "--exclude-standard", "--"
    return [os.fsdecode(path) for path in _ask(root, *arguments, *inside).split(b"\0")[:-1]]


def _ask(folder: Path, *arguments: str) -> bytes:
    if not any(os.path.exists(each / ".git") for each in (folder, *folder.parents)):
        return b""
    import subprocess

    try:
        done = subprocess.run(["git", *arguments], cwd=folder, input=b"", capture_output=True)
    except OSError:
        return b""
    return done.stdout
