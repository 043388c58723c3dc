"""The packages that the manifest does not read from a zip, and that no mount can fetch."""

import os

from zipoverlay.remote.checksums import lock_entries
from zipoverlay.yarn import lockfile
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.lockfile import LockEntry
from zipoverlay.yarn.manifest import Manifest


def missing_unplugged(manifest: Manifest) -> list[str]:
    """The names of the unplugged packages that belong on this machine, and have no folder."""
    packages = read_graph(manifest).packages.values()
    missing = {package.locator.physical for package in packages if not package.installed}
    if not missing:
        return []
    # The manifest also has a folder for every other platform's packages.
    entries = lockfile.read_lockfile(manifest.root / "yarn.lock")
    missing -= {entry.resolution for entry in entries if not entry.fits_this_machine}
    return sorted({locator.name for locator in missing})


def install_only_zips(manifest: Manifest) -> dict[str, LockEntry]:
    """The zips that only `yarn install` reads, by path: those that it unplugs or patches."""
    names, entries = manifest.archives, lock_entries(manifest.root)
    keys = [lockfile.zip_suffix(name) for name in names if not lockfile.checksum_in_name(name)]
    keys += [entry.cache_key for entry in entries.values() if entry.cache_key]
    if not names or not keys:
        return {}
    folder, by_checksum = manifest.cache_folder, any(map(lockfile.checksum_in_name, names))
    named = set(map(lockfile.zip_prefix, names))
    return {
        f"{folder}/{os.fsdecode(lockfile.zip_name(entry, keys[0], by_checksum=by_checksum))}": entry
        for prefix, entry in entries.items()
        # Yarn records a checksum only for what it fetches on every platform.
        if prefix not in named and (entry.checksum or entry.fits_this_machine)
    }
