"""What `--node-modules` does where nothing can be mounted."""

from __future__ import annotations

from zipoverlay.cli import output
from zipoverlay.commands.project import open_tree
from zipoverlay.commands.wording import counted
from zipoverlay.copy.unpack import unpack
from zipoverlay.layouts.duplicates import describe_duplicates
from zipoverlay.server.plan import Plan


def unpack_instead(plan: Plan, reason: Exception, *, overwrite: bool) -> None:
    project, layout = plan.project, plan.options.node_modules
    assert project is not None and layout is not None
    output.notice(f"unpacking node_modules, because it cannot be mounted ({reason})")
    with open_tree(
        project.read_manifest(), plan.overlay, read_only=True, remote=plan.remote
    ) as tree:
        unpacked = unpack(project, tree, layout, force=overwrite, progress=output.progress)
    if unpacked.duplicates:
        output.notice(describe_duplicates(unpacked.duplicates))
    if unpacked.unignored:
        output.notice("warning: git does not ignore the copy: add `node_modules` to .gitignore")
    output.notice(
        f"{counted(unpacked.written, 'package')} written and {unpacked.kept:,} kept; "
        "later writes stay in that copy, and reach neither the overlay nor Yarn"
    )
