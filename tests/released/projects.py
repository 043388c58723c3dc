"""The stored project, and ways to run zipoverlay in it that every version understands."""

import os
import subprocess
import tarfile
from pathlib import Path

from tests.support.yarn import create_project

DATA = Path(__file__).with_name("data")

_NO_FUSE = '[ ! -e /dev/fuse ] || mount --bind /dev/null /dev/fuse && exec "$@"'


def extract(name, folder):
    with tarfile.open(DATA / name) as tar:
        tar.extraction_filter = getattr(tarfile, "fully_trusted_filter", None)
        tar.extractall(folder)


def install(root, name="project.tar.gz"):
    project = create_project(root, {}, install=False)
    extract(name, root)
    project.yarn("install", "--immutable", env={"YARN_ENABLE_NETWORK": "0"})
    return project


def copy(installed, root):
    root.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-a", installed.root, root], check=True)
    return type(installed)(root, root / ".yarn/cache", installed.env)


def cli(project, *words, **options):
    return project.run("zipoverlay", *words, **options)


def without_fuse(project, *words, **options):
    """Run zipoverlay as in a plain container."""
    if (
        not os.access("/dev/fuse", os.W_OK)
        or os.stat("/dev/fuse").st_rdev == os.stat(os.devnull).st_rdev
    ):
        return cli(project, *words, **options)
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    return project.run(*unshare, "sh", "-c", _NO_FUSE, "sh", "zipoverlay", *words, **options)
