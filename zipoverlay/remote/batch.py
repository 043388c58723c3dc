"""Downloading many zips at once, for `fetch` and for whatever needs them all before it starts."""

import os
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import as_completed
from contextlib import closing
from dataclasses import dataclass, field

from zipoverlay.remote.address import Remote
from zipoverlay.remote.download import FetchError
from zipoverlay.remote.fetcher import PARALLEL, Fetcher
from zipoverlay.remote.unzipped import install_only_zips
from zipoverlay.yarn.manifest import Manifest


@dataclass(slots=True)
class Fetched:
    """The outcome of `fetch_missing`."""

    sizes: list[int] = field(default_factory=list)
    """The size of each zip that this call put into the cache."""
    given_up: int = 0
    """How many downloads were not waited for."""
    problems: list[str] = field(default_factory=list)
    """A line for each download that failed."""
    left_for_install: set[str] = field(default_factory=set)
    """The packages that `yarn install` must get from the registry."""


def fetch_missing(
    remote: Remote,
    manifest: Manifest,
    paths: Collection[str] | None = None,
    *,
    for_install: bool = False,
    progress: Callable[[range, str], Iterable[int]] = lambda steps, label: steps,
) -> Fetched:
    """Download those of `paths` that the cache lacks. The default is all that the manifest names.

    `for_install` adds the zips that only Yarn needs. It can get those from the registry, so it is
    no failure if the remote lacks one, or if one has no checksum. After several failures that are
    the remote's and not a zip's, the rest is given up.
    """
    fetched, general_failures = Fetched(), 0
    with closing(Fetcher(remote, manifest.root)) as fetcher:
        extra = install_only_zips(manifest) if for_install else {}
        downloads = {}
        for path in (*(manifest.archives.values() if paths is None else paths), *extra):
            if os.path.exists(path):
                continue
            if path in extra and not (extra[path].checksum or remote.allow_unverified):
                fetched.left_for_install.add(extra[path].resolution.name)
            else:
                downloads[fetcher.start(path)] = path

        finished = as_completed(downloads)
        for number in progress(range(len(downloads)), "Fetching"):
            try:
                if size := (download := next(finished)).result():
                    fetched.sizes.append(size)
            except FetchError as error:
                if error.absent and (entry := extra.get(downloads[download])):
                    fetched.left_for_install.add(entry.resolution.name)
                else:
                    fetched.problems.append(str(error))
                    general_failures += error.general
            if general_failures >= PARALLEL:
                fetched.given_up = len(downloads) - number - 1
                break
    fetched.problems.sort()
    return fetched
