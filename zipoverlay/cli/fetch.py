"""`fetch`."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from concurrent.futures import as_completed
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import complete_package, remote_options
from zipoverlay.commands.project import count_present, find_project, open_tree
from zipoverlay.commands.wording import counted, format_size, some_of
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.catalog import REMOTE, find_remote
from zipoverlay.packages.lookup import Packages
from zipoverlay.yarn.manifest import Manifest

if TYPE_CHECKING:
    from zipoverlay.remote.address import Remote

_FAILURES_SHOWN = 10
_PROGRESS_LINES = 10


class Fetched(NamedTuple):
    archives: int
    size: int
    failed: int


@click.command()
@click.argument("specs", metavar="[PKG]...", nargs=-1, shell_complete=complete_package)
@remote_options
def fetch(specs: tuple[str, ...], remote: str | None, allow_unverified: bool) -> None:
    """Download zips from a remote cache ahead of time.

    Without PKG, that is every zip that Yarn's cache lacks, also those that only `yarn install`
    reads. Each is checked against yarn.lock.

    \b
    Examples:
      zipoverlay fetch --remote https://cache.example.com/yarn
      zipoverlay fetch typescript @babel/core
    """
    project, source = find_project(), find_remote(remote, allow_unverified or None)
    if source is None:
        raise ZipOverlayError(f"there is no remote to fetch from: pass --remote or set {REMOTE}")
    manifest = project.read_manifest()
    if not manifest.is_complete:
        raise ZipOverlayError(f"{project.manifest_path} is damaged: run `yarn install`")
    paths: Collection[str] = manifest.archives.values()
    if specs:
        with open_tree(manifest, str(project.overlay), read_only=True, remote=source) as tree:
            packages = Packages(tree)
            chosen = {packages.find(spec).archive for spec in specs}
        paths = [path for name, path in manifest.archives.items() if name in chosen]

    fetched = fetch_all(source, manifest, paths, for_install=not specs)
    output.result(
        f"Fetched {counted(fetched.archives, 'archive')} ({format_size(fetched.size)}); "
        f"{count_present(manifest):,} of {len(manifest.archives):,} present"
    )
    if fetched.failed:
        raise SystemExit(output.FAILED)


def fetch_all(
    remote: Remote, manifest: Manifest, paths: Collection[str], *, for_install: bool = False
) -> Fetched:
    """Download what is missing of `paths`, and report each failure.

    `for_install` adds the zips that only Yarn needs. It can get those from the registry, so it is
    no failure if the remote lacks one, or if one has no checksum.
    """
    from zipoverlay.remote.download import FetchError
    from zipoverlay.remote.fetcher import PARALLEL, Fetcher
    from zipoverlay.remote.unzipped import install_only_zips

    sizes: list[int] = []
    failures: list[FetchError] = []
    with closing(Fetcher(remote, manifest.root)) as fetcher:
        entries = fetcher.downloader.checksums.entries()
        extra = install_only_zips(manifest, entries) if for_install else {}
        missing = [path for path in (*paths, *extra) if not os.path.exists(path)]
        left = {
            path
            for path in extra.keys() & missing
            if not (extra[path].checksum or remote.allow_unverified)
        }
        downloads = {fetcher.start(path): path for path in missing if path not in left}
        finished, total = as_completed(downloads), len(downloads)
        for done in output.progress(range(1, total + 1), "Fetching"):
            download = next(finished)
            try:
                sizes.append(download.result())
            except FetchError as error:
                if error.absent and downloads[download] in extra:
                    left.add(downloads[download])
                else:
                    failures.append(error)
            _log_progress(done, total, sum(sizes))
            if sum(error.general for error in failures) >= PARALLEL:
                break

    for message in sorted(map(str, failures))[:_FAILURES_SHOWN]:
        output.notice(message)
    if unnamed := len(missing) - len(sizes) - len(left) - min(len(failures), _FAILURES_SHOWN):
        output.notice(f"not fetched either: {counted(unnamed, 'other archive')}")
    if left:
        names = some_of(sorted({extra[path].resolution.name for path in left}))
        output.notice(
            f"left for `yarn install`, with no checksum or no copy on the remote: {names}"
        )
    return Fetched(sum(map(bool, sizes)), sum(sizes), len(failures))


def _log_progress(done: int, total: int, size: int) -> None:
    """A CI log can show no bar, and gets a line for each tenth."""
    is_step = done * _PROGRESS_LINES // total > (done - 1) * _PROGRESS_LINES // total
    if is_step and not output.is_terminal(sys.stderr):
        output.remark(f"Fetching: {done:,} of {total:,} ({format_size(size)})")
