"""Editing a project's packages, and reading back what Yarn and git make of the result."""

import dataclasses
import os
import shutil
import stat
import subprocess
import zipfile
from contextlib import contextmanager

from tests.support.mounts import ZIPOVERLAY
from zipoverlay import OverlayFS
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.project import Project


def zipoverlay(project, *arguments, **options):
    return project.run(ZIPOVERLAY, *arguments, **options)


def resolve(project, route):
    """The package that `route`, such as `app>dep`, leads to from the top or from a workspace."""
    graph = read_graph(Project(project.root).read_manifest())
    first, *rest = route.split(">")
    workspaces = {each.name: each for each in graph.workspaces}
    package = graph.packages[workspaces.get(first) or graph.top_level.dependencies[first]]
    for name in rest:
        package = graph.packages[package.dependencies[name]]
    return package


def _folder(project, route):
    package = resolve(project, route)
    return os.fsdecode(package.archive + b"/" + package.folder)


@contextmanager
def edit(project, route, files):
    """Write a package's `files`, or delete those given as None. Yields for further changes."""
    folder = _folder(project, route)
    with OverlayFS.for_project(project.root) as fs:
        for name in (name for name, data in files.items() if data is None):
            fs.unlink(f"{folder}/{name}", missing_ok=True)
        for name, data in files.items():
            if data is not None:
                path = f"{folder}/{name}"
                if fs.exists(path) and stat.S_ISDIR(fs.stat(path).st_mode):
                    fs.rmdir(path)
                fs.makedirs(os.path.dirname(path), exist_ok=True)
                fs.write_bytes(path, data)
                if data.startswith(b"#!"):
                    fs.chmod(path, 0o755)
        yield fs, folder


def files_of(project, route):
    """Each file in a package's zip: its bytes, and whether it is executable."""
    archive, _, inner = _folder(project, route).partition("/")
    with zipfile.ZipFile(project.cache / archive) as opened:
        return {
            info.filename.removeprefix(inner + "/"): (
                opened.read(info),
                bool(info.external_attr >> 16 & stat.S_IXUSR),
            )
            for info in opened.infolist()
            if not info.is_dir()
        }


def shown_files(project, route):
    """The same through the overlay. A symlink is its target, as text."""
    folder = _folder(project, route)
    with OverlayFS.for_project(project.root) as fs:
        return _files(fs, folder, fs.read_bytes)


def _files(fs, top, read):
    found = {}
    for folder, _, names in fs.walk(top):
        for path in (os.path.join(folder, name) for name in names):
            mode = fs.lstat(path).st_mode
            found[os.path.relpath(path, top)] = (
                fs.readlink(path) if stat.S_ISLNK(mode) else (read(path), bool(mode & stat.S_IXUSR))
            )
    return found


def clone(project, name="clone"):
    """A copy of what would be committed: no cache, manifest or overlay."""
    root = project.root.with_name(name)
    ignored = shutil.ignore_patterns("cache", "overlay", "view", ".pnp.*", "*.gz", ".git")
    shutil.copytree(project.root, root, ignore=ignored)
    return dataclasses.replace(project, root=root, cache=root / ".yarn/cache")


def clone_and_install(project, name="clone"):
    cloned = clone(project, name)
    assert "YN0066" not in cloned.yarn("install").stdout, "an optional patch failed"
    return cloned


def git_apply(folder, files, patch):
    """What `git apply` makes of `files`. Both are as `files_of` gives them."""
    for name, (data, executable) in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        path.chmod(0o755 if executable else 0o644)
    git(folder, "apply", "--whitespace=nowarn", input=patch).check_returncode()
    return _files(os, folder, lambda path: (folder / path).read_bytes())


def git(folder, *arguments, input=b""):
    """Run git with no settings, and in no repository."""
    env = {
        "PATH": os.environ["PATH"],
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
    }
    command = ["git", *arguments]
    return subprocess.run(command, cwd=folder, env=env, input=input, stdout=subprocess.PIPE)


def left_out(stderr):
    """The heading above each name that `patch` lists as left out."""
    found, heading = {}, ""
    for line in stderr.splitlines():
        if not line.startswith("  "):
            heading = line
        elif "left out (" in heading:
            found[line[2:]] = heading
    return found


def random_pair(rng):
    """Two versions of a file, of lines so few and so alike that hunks fit in many places."""
    words = [b"", b"}", b"} ", b"a", b"-- a", b"@@", b"\\", b"\xc3\xa9", b"\xef\xbb\xbf", b"\t"]
    words = rng.sample(words, rng.randint(1, 4)) + [
        b"%d" % n for n in range(rng.choice([0, 0, 30]))
    ]
    old = rng.choices(words, k=rng.choice([0, 1, 2, 8, 40, 150]))
    if rng.random() < 0.5:
        old = [b"start", *old[: rng.randint(1, 4)] * rng.randint(5, 40)]
    words.append(b"new")
    new = list(old)
    for _ in range(rng.randint(1, 6)):
        at = rng.randint(0, len(new))
        new[at : at + rng.choice([0, 1, 5])] = rng.choices(words, k=rng.choice([0, 1, 7]))
    pair = [b"\n".join(lines) + rng.choice([b"\n", b"\n", b""]) for lines in (old, new)]
    return tuple(None if rng.random() < 0.05 else data for data in pair)
