"""What the layouts of 0.1.0 and 0.2.0 stored in a project.

Both kept their trees in the view, with links to them in each `node_modules`. What tools wrote
beside the packages went to layers without a zip. 0.2.0 also moved tools' real folders into `.yarn`
for the `hoisted` layout, and the view into `node_modules` for `pnpm`. 0.1.0 unpacked where it could
not mount; see `unpacked`.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from zipoverlay import system
from zipoverlay.yarn.project import Project

_UNPACKED_MARK = ".zipoverlay-unpacked"
_PARKED = "parked-"


def clear(project: Project) -> None:
    """Remove what a killed server left, and put parked folders back. No server may be running."""
    _move_view_back(project)
    records = [project.view.with_name(f".{kind}-links") for kind in ("virtual", "node_modules")]
    # 0.1.0 kept its record in the runtime folder, and always linked the root.
    is_linked = _leads_into_view(project, project.root / "node_modules")
    if not (is_linked or any(map(os.path.isdir, records))):
        return
    from zipoverlay.layouts import tool_folders

    for record in filter(os.path.isdir, records):
        for shown, base in _remove_links(project, record):
            tool_folders.move(shown, base)  # Written to a copy that no server watched.
        for parked in record.glob(f"{_PARKED}*-"):
            workspace = unquote(parked.name[len(_PARKED) : -1], errors="surrogateescape")
            tool_folders.merge(parked, project.root / workspace / "node_modules")
        system.remove_tree(str(record))
    for workspace in reversed(tool_folders.workspaces_and_packages(project)[0]):
        if _leads_into_view(project, base := project.root / workspace / "node_modules"):
            system.remove_file(str(base))


def sync_unpacked_to_overlay(project: Project, overlay: str, *, clear: bool) -> None:
    """Save in the overlay what was written to the `node_modules` that 0.1.0 unpacked.

    With `clear`, its packages are then deleted.
    """
    base = project.root / "node_modules"
    if not os.path.islink(base) and os.path.isdir(base / _UNPACKED_MARK):  # A link is a mount's.
        from zipoverlay.migrations import unpacked

        unpacked.sync_to_overlay(project, os.path.abspath(overlay), _UNPACKED_MARK, clear=clear)


def _move_view_back(project: Project) -> None:
    inner = project.root / "node_modules" / ".zipoverlay"
    if system.link_destination(str(project.view)) == str(inner):
        system.remove_file(str(project.view))
    if not system.is_link(inner.parent) and os.path.isdir(inner):
        project.view.parent.mkdir(exist_ok=True)
        os.rename(inner, project.view)


def _remove_links(project: Project, record: Path) -> Iterator[tuple[Path, Path]]:
    """For each `node_modules` that was itself a link, yields the link's target and its path."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        for relative, names in json.loads((record / "links.json").read_bytes())["links"].items():
            base = Path(os.path.normpath(project.root / relative))
            if system.is_link(base):
                shown = Path(system.link_destination(str(base)) or base)
                system.remove_file(str(base))
                yield shown, base
                continue
            for path in (base / name for name in names):
                with suppress(OSError):
                    if system.is_link(path):
                        system.remove_file(str(path))
                        for folder in path.parents[: len(path.parts) - len(base.parts) - 1]:
                            folder.rmdir()
            with suppress(OSError):
                if (base / ".gitignore").read_bytes().startswith(b"# zipoverlay"):
                    (base / ".gitignore").unlink()
                base.rmdir()


def _leads_into_view(project: Project, path: Path) -> bool:
    target = system.link_destination(str(path))
    return target is not None and Path(target).is_relative_to(project.view)
