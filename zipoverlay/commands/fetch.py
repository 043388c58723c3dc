"""Downloading a project's zips from a remote ahead of time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from zipoverlay.commands.project import (
    Progress,
    count_present,
    find_project,
    no_progress,
    open_tree,
)
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.catalog import REMOTE, find_remote
from zipoverlay.packages.lookup import Packages

if TYPE_CHECKING:
    from zipoverlay.remote.address import Remote
    from zipoverlay.remote.batch import Fetched
    from zipoverlay.yarn.project import Project

__all__ = ["FetchResult", "Fetched", "fetch", "fetch_all"]


class FetchResult(NamedTuple):
    fetched: Fetched
    present: int
    """How many of the manifest's zips are in the cache now."""
    total: int


def fetch(
    specs: Sequence[str],
    location: str | None,
    *,
    allow_unverified: bool = False,
    progress: Progress = no_progress,
    on_download: Callable[[Fetched], None] = lambda fetched: None,
) -> FetchResult:
    """With no `specs`, every missing zip. `location` defaults to the environment's remote."""
    from zipoverlay.remote.batch import fetch_missing

    project, remote = find_project(), find_remote(location, allow_unverified or None)
    if remote is None:
        raise ZipOverlayError(f"there is no remote to fetch from: pass --remote or set {REMOTE}")
    manifest = project.read_manifest()
    if not manifest.is_complete:
        raise project.incomplete()
    paths = None
    if specs:
        with open_tree(manifest, str(project.overlay), read_only=True, remote=remote) as tree:
            packages = Packages(tree)
            chosen = {packages.find(spec).archive for spec in specs}
        paths = [path for name, path in manifest.archives.items() if name in chosen]
    fetched = fetch_missing(
        remote, manifest, paths, for_install=not specs, progress=progress, on_download=on_download
    )
    return FetchResult(fetched, count_present(manifest), len(manifest.archives))


def fetch_all(
    project: Project, remote: Remote, progress: Progress, on_download: Callable[[Fetched], None]
) -> Fetched:
    """Every zip that the manifest names."""
    from zipoverlay.remote.batch import fetch_missing

    return fetch_missing(
        remote, project.read_manifest(), progress=progress, on_download=on_download
    )
