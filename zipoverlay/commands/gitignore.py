"""`gitignore`: keeping the overlay and the view out of git."""

from pathlib import Path
from typing import NamedTuple

from zipoverlay.commands.project import find_project
from zipoverlay.git import ignore
from zipoverlay.git.ignore import RULES

__all__ = ["RULES", "Missing", "gitignore"]


class Missing(NamedTuple):
    file: Path
    rules: list[str]


def gitignore(*, add: bool) -> Missing:
    """The rules that the project lacked. With `add`, it has them now."""
    root = find_project(installed=False).root
    file = ignore.ignore_file(root)
    return Missing(file, ignore.add_rules(root) if add else ignore.missing_rules(root))
