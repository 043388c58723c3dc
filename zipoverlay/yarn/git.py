"""What git knows of a project's files."""

import os
from pathlib import Path


def is_tracked(path: Path) -> bool:
    """False also outside a repository, and where git is not installed."""
    if not any(os.path.exists(folder / ".git") for folder in path.parents):
        return False
    import subprocess

    command = ["git", "--literal-pathspecs", "ls-files", "--error-unmatch", "--", path.name]
    try:
        return (
            subprocess.run(command, cwd=path.parent, input=b"", capture_output=True).returncode == 0
        )
    except OSError:
        return False
