"""`fetch`: downloading a project's zips from a remote ahead of time."""

import os
from collections.abc import Sequence

from zipoverlay.commands.checkout import Checkout, Progress
from zipoverlay.commands.project import find_project
from zipoverlay.commands.wording import Failure, Line, Notice, Report, counted, format_size, some_of
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.catalog import REMOTE, find_remote
from zipoverlay.remote.batch import Fetched, fetch_missing
from zipoverlay.server.plan import MountPlan

_PROBLEMS_SHOWN = 10


def fetch(
    specs: Sequence[str], location: str | None, allow_unverified: bool, progress: Progress
) -> Report:
    """With no `specs`, every missing zip. `location` defaults to the environment's remote."""
    project, remote = find_project(), find_remote(location, allow_unverified or None)
    if remote is None:
        raise ZipOverlayError(f"there is no remote to fetch from: pass --remote or set {REMOTE}")
    manifest, paths = project.read_manifest(), None
    if not manifest.is_complete:
        raise project.incomplete()
    if specs:
        with Checkout(project, str(project.overlay)) as checkout:
            chosen = {checkout.find_zipped(spec).archive for spec in specs}
        paths = [path for name, path in manifest.archives.items() if name in chosen]
    fetched = fetch_missing(remote, manifest, paths, for_install=not specs, progress=progress)
    yield from problems(fetched)
    zips = manifest.archives.values()
    yield Line(
        f"Fetched {counted(len(fetched.sizes), 'archive')} ({format_size(sum(fetched.sizes))}); "
        f"{sum(map(os.path.exists, zips)):,} of {len(zips):,} present"
    )


def fetch_all(plan: MountPlan, progress: Progress) -> Report:
    """Every zip that the manifest names, if the plan has a remote."""
    if plan.project is not None and plan.remote is not None:
        manifest = plan.project.read_manifest()
        yield from problems(fetch_missing(plan.remote, manifest, progress=progress))


def problems(fetched: Fetched) -> Report:
    yield from map(Failure, fetched.problems[:_PROBLEMS_SHOWN])
    if others := fetched.given_up + len(fetched.problems[_PROBLEMS_SHOWN:]):
        yield Notice(f"not fetched either: {counted(others, 'other archive')}")
    if names := some_of(sorted(fetched.left_for_install)):
        yield Notice(f"left for `yarn install`, with no checksum or no copy on the remote: {names}")
