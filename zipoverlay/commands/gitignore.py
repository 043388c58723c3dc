"""`gitignore`: keeping the overlay and the view out of git."""

from zipoverlay.commands.project import find_project
from zipoverlay.commands.wording import Failure, Line, Notice, Report, near
from zipoverlay.git import ignore


def gitignore(*, show: bool, check: bool) -> Report:
    if show:
        yield from map(Line, ignore.RULES)
        if not check:
            return
    root = find_project(installed=False).root
    file = near(ignore.ignore_file(root))
    rules = " and ".join(ignore.missing_rules(root) if check else ignore.add_rules(root))
    if not rules:
        yield Notice("git already ignores the overlay and the view")
    elif check:
        yield Failure(f"{file} lacks {rules}: run `zipoverlay gitignore`")
    else:
        yield Line(f"Added {rules} to {file}")
