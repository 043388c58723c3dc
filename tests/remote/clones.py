"""Projects that have a manifest and no cache."""

import os
import re
import shutil

from zipoverlay import OverlayFS

PLAIN = b"module.exports = 'plain@1.0.0';\n"


def move_cache(project):
    """Returns where the cache is now."""
    return shutil.move(project.cache, project.root.with_name("served"))


def zip_name(folder, package="plain"):
    return min(folder.glob(f"{package.replace('/', '-')}-npm-*.zip")).name


def cached(project):
    """All that is in the cache but Yarn's .gitignore."""
    names = os.listdir(project.cache) if project.cache.exists() else []
    return sorted(set(names) - {".gitignore"})


def read(project, remote, package="plain", **options):
    with OverlayFS.for_project(project.root, remote=remote, **options) as fs:
        return (fs.package(package) / "index.js").read_bytes()


def in_view(project, folder, package="plain"):
    stem = zip_name(folder, package).removesuffix(".zip")
    return project.root / ".yarn/view/.packages" / stem / "node_modules" / package


def edit_checksums(project, replacement):
    """`replacement` takes the place of each checksum's line. Its group 1 is the digest."""
    path = project.root / "yarn.lock"
    path.write_text(re.sub(r"  checksum: (?:\w+/)?(\w+)\n", replacement, path.read_text()))
