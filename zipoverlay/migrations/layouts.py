"""What the layouts of 0.1.0 and 0.2.0 stored in a project.

Both kept their trees in the view, with links to them in each `node_modules`. What tools wrote
beside the packages went to layers without a zip. 0.2.0 also moved tools' real folders into `.yarn`
for the `hoisted` layout, and the view into `node_modules` for `pnpm`. 0.1.0 unpacked where it could
not mount; see `unpacked`.
"""

import itertools
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from zipoverlay import system
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.entries import TOOLS_LAYER
from zipoverlay.yarn.project import Project

_UNPACKED = os.path.join("node_modules", ".zipoverlay-unpacked")
_PARKED = "parked-"


def clear(project: Project) -> None:
    """Remove what a killed server left, and put parked folders back. No server may be running."""
    _move_view_back(project)
    for kind in ("virtual", "node_modules"):
        if os.path.isdir(record := project.view.parent / f".{kind}-links"):
            _remove_links(project, record)
            for parked in record.glob(f"{_PARKED}*-"):
                workspace = unquote(parked.name[len(_PARKED) : -1], errors="surrogateescape")
                _merge(parked, project.root / workspace / "node_modules")
            system.remove_tree(str(record))
    # 0.1.0 kept its record in the runtime folder, and always linked the root.
    if _leads_into_view(project, project.root / "node_modules"):
        for workspace in reversed(_workspaces(project)):
            if _leads_into_view(project, base := project.root / workspace / "node_modules"):
                system.remove_file(str(base))


def tools_layer(overlay: str, workspace: str) -> Path:
    """Where the overlay may have what tools wrote beside the packages of a workspace."""
    from zipoverlay.layouts.places import folder_name

    suffix = "" if workspace == "." else f"-{folder_name(workspace, workspace)}"
    return Path(overlay, TOOLS_LAYER.decode() + suffix)


def move_tools_folders(project: Project, overlay: str) -> None:
    """Move what tools wrote beside the packages, such as `.prisma`, to the real `node_modules`.

    What lay beside an instance in the store goes to the top, where every layout's search finds it.
    """
    if not any(Path(overlay).glob(f"{TOOLS_LAYER.decode()}*")):
        return
    from zipoverlay.layouts.tool_folders import package_names
    from zipoverlay.yarn.graph import read_graph

    packages = package_names(read_graph(project.read_manifest()))
    for workspace in _workspaces(project):
        layer = tools_layer(overlay, workspace)
        _move_tools(layer, project.root / workspace / "node_modules", packages)
        if not any(p.is_file() for p in layer.rglob("*") if layer / ".zipoverlay" not in p.parents):
            shutil.rmtree(layer, ignore_errors=True)


def leave_plug_n_play(root: Path) -> None:
    """Before the first install on another linker, which empties the root's `node_modules`.

    Tools' folders wait in the overlay for `move_tools_folders`.
    """
    project = Project(root, linker="pnp")
    if not project.manifest_path.exists():
        return
    sync_unpacked_to_overlay(project, str(project.overlay), clear=True)
    if store := projects.view_store(str(project.view)):
        from zipoverlay.copy import passes

        passes.drop(store)
    _move_tools(root / "node_modules", tools_layer(str(project.overlay), "."), None)


def sync_unpacked_to_overlay(project: Project, overlay: str, *, clear: bool) -> None:
    """Save in the overlay what was written to the `node_modules` that 0.1.0 unpacked.

    With `clear`, its packages are then deleted.
    """
    # A link there is a mount's.
    if os.path.islink(project.root / "node_modules") or not os.path.isdir(project.root / _UNPACKED):
        return
    from zipoverlay.copy.sources import CopySource
    from zipoverlay.copy.store import SET_ASIDE_SUFFIX
    from zipoverlay.migrations import unpacked

    manifest, aside = project.read_manifest(), f"{project.view}{SET_ASIDE_SUFFIX}"

    def candidates(name: str) -> Iterator[tuple[CopySource, bytes]]:
        for archive, steps in manifest.homes.items():
            if (home := b"/".join(steps)) == b"node_modules/" + os.fsencode(name):
                yield CopySource(os.fsdecode(archive), manifest.archives[archive]), home

    # The root's last, since it tells that there is still something to do.
    for workspace in reversed(_workspaces(project)):
        folder = os.path.normpath(project.root / workspace / "node_modules")
        unpacked.sync_unpacked_to_overlay(
            folder, aside, os.path.abspath(overlay), candidates, clear=clear
        )


def _move_view_back(project: Project) -> None:
    inner = project.root / "node_modules" / ".zipoverlay"
    if system.link_destination(str(project.view)) == str(inner):
        system.remove_file(str(project.view))
    if not system.is_link(inner.parent) and os.path.isdir(inner):
        project.view.parent.mkdir(exist_ok=True)
        os.rename(inner, project.view)


def _remove_links(project: Project, record: Path) -> None:
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        for relative, names in json.loads((record / "links.json").read_bytes())["links"].items():
            base = Path(os.path.normpath(project.root / relative))
            if system.is_link(base):
                shown = Path(system.link_destination(str(base)) or base)
                system.remove_file(str(base))
                _move_tools(shown, base, None)  # Written to a copy that no server watched.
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


def _move_tools(source: Path, target: Path, packages: set[str] | None) -> None:
    """From one `node_modules` to another. Where the `packages` are not known, only dot names."""
    from zipoverlay.layouts.tool_folders import in_stores, tool_names

    for folder in (*in_stores(source), source):
        for name in tool_names(folder, packages or set()):
            if packages is not None or name.startswith("."):
                _merge(folder / name, target / name)


def _merge(source: Path, target: Path) -> None:
    """Move a file or folder into another. If a file's name is taken there, both are kept."""
    if source.is_dir() and target.is_dir() and not any(map(system.is_link, (source, target))):
        for path in list(source.iterdir()):
            _merge(path, target / path.name)
        source.rmdir()
    else:
        target.parent.mkdir(0o777 & ~system.user_umask(), parents=True, exist_ok=True)
        names = itertools.chain([str(target)], (f"{target}~{n}" for n in itertools.count(1)))
        shutil.move(source, next(name for name in names if not os.path.lexists(name)))


def _leads_into_view(project: Project, path: Path) -> bool:
    target = system.link_destination(str(path))
    return target is not None and Path(target).is_relative_to(project.view)


def _workspaces(project: Project) -> list[str]:
    from zipoverlay.layouts.places import workspace_paths
    from zipoverlay.yarn.graph import read_graph

    with suppress(ZipOverlayError):
        return list(workspace_paths(read_graph(project.read_manifest())))
    return ["."]
