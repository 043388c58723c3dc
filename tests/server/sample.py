"""A small project with one of everything, installed once and copied for each test."""

import functools
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.mounts import (
    ZIPOVERLAY,
    check_log,
    eventually,
    mounted_below,
    of_threads,
    server_pid,
    settle,
)
from tests.support.needs import fit_backend
from tests.support.registry import Registry
from tests.support.yarn import YarnProject, create_project
from zipoverlay.server import client, control, mounts

SAYS = "require('plain')"
_WRITER = """
const fs = require('fs');
fs.mkdirSync(__dirname + '/.cache', {recursive: true});
fs.writeFileSync(__dirname + '/.cache/note', 'written');
"""


def publish(registry):
    registry.publish("plain", files={
        "index.js": "module.exports = 'plain@1.0.0';\n",
        "write.js": _WRITER,
        "lib/a.txt": "a\n",
        "lib/b.txt": "b\n",
    })  # fmt: skip
    registry.publish("@scope/modern", type="module", files={"index.js": "export default 'esm';\n"})
    registry.publish("host", "1.0.0")
    registry.publish("host", "2.0.0")
    registry.publish(
        "plugin",
        peerDependencies={"host": "*"},
        files={"index.js": "module.exports = require('host');\n"},
    )
    registry.publish("extra")


def install(root, registry, **options):
    """Each workspace gives `plugin` another `host`, so `plugin` has two virtual paths."""
    publish(registry)
    dependencies = {"plain": "1.0.0", "@scope/modern": "1.0.0", "plugin": "1.0.0", "host": "1.0.0"}
    files = {
        "app/package.json": {"name": "app", "dependencies": {"plugin": "1.0.0", "host": "2.0.0"}}
    }
    package_json = {"name": "sample", "workspaces": ["app"], "dependencies": dependencies}
    return create_project(root, package_json, files, registry=registry, **options)


@functools.cache
def _template(base):
    with Registry() as registry:
        return install(base / "sample" / "project", registry)


def copy(tmp_path, name="project"):
    template, root = _template(tmp_path.parent), tmp_path / name
    shutil.copytree(template.root, root, symlinks=True)
    # A mirror of its own, because a test may publish other content under the same name.
    env = {**template.env, "YARN_GLOBAL_FOLDER": str(tmp_path / "global")}
    env["XDG_STATE_HOME"] = os.environ["XDG_STATE_HOME"]  # Not that of the template's test.
    return YarnProject(root, root / ".yarn" / "cache", env)


@contextmanager
def unmounting(project):
    """Ends the project's mount after the block. A bug in its server fails the test."""
    log = Path(control.log_path(str(view(project))))
    log.unlink(missing_ok=True)
    try:
        yield project
    finally:
        client.unmount(str(view(project)), force=True)
        for mount in mounted_below(project.root):
            mounts.remove(mount.source)
    if log.exists():
        check_log(view(project))


def view(project):
    return project.root / ".yarn" / "view"


def overlay(project):
    return project.root / ".yarn" / "overlay"


def package(project, name="plain"):
    """A package's folder in the view."""
    return view(project) / ".packages" / project.zip_of(name).stem / "node_modules" / name


def edit(project):
    """Make `plain` say "edited", through a view that is up."""
    (package(project) / "index.js").write_text("module.exports = 'edited';\n")


def state(project):
    """What the project's server says of itself; None if there is none."""
    return client.describe(str(view(project)))


def cli(project, *arguments, **options):
    return project.run(ZIPOVERLAY, *arguments, **{"timeout": 60, **options})


def node(project, expression, **options):
    """What Node prints for `expression`, with the loader that `yarn node` would give it."""
    loader = project.root / ".pnp.cjs"
    return project.run("node", "-r", loader, "-p", expression, **options).stdout.strip()


def git(project, *arguments, **options):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return project.run("git", *identity, *arguments, **options)


def commit(project, message):
    git(project, "add", "-A")
    git(project, "commit", "-qm", message)


def git_files(project):
    """The files of git's own that its filter is set in."""
    paths = project.root / ".git/config", project.root / ".git/info/attributes"
    return [path.read_bytes() if path.exists() else None for path in paths]


def without_us(project):
    """The project's environment, with a PATH that does not lead to zipoverlay."""
    folders = project.env["PATH"].split(os.pathsep)
    kept = [folder for folder in folders if not shutil.which("zipoverlay", path=folder)]
    return {**project.env, "PATH": os.pathsep.join(kept)}


@contextmanager
def started(project, *arguments, **options):
    """`zipoverlay` with pipes of text, killed after the block if it is still there."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [ZIPOVERLAY, *map(os.fspath, arguments)]
    with subprocess.Popen(
        command,
        cwd=project.root,
        env=fit_backend(command, project.env),
        text=True,
        **pipes,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def waiting_run(project, *options, then="true"):
    """A `run` whose command has started, and goes on when its stdin closes."""
    with started(project, "run", *options, "--", "sh", "-c", f"echo; cat; {then}") as process:
        assert process.stdout.readline() == "\n", process.stderr.read()
        yield process


@contextmanager
def holding(path):
    """Keeps a mount busy, in a way that needs no server to end."""
    fd = os.open(path, os.O_PATH)
    try:
        yield
    finally:
        os.close(fd)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def children(pid):
    return [int(child) for text in of_threads(pid, "children") for child in text.split()]


def kill_with_guardian(mountpoint):
    server = server_pid(mountpoint)
    for pid in (*children(server), server):
        with suppress(ProcessLookupError):  # A save of the history ends by itself.
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: not is_running(pid))  # noqa: B023
    eventually(lambda: client.describe(str(mountpoint)) is None)


def wait_until_idle(project):
    """Before a recursive delete, which fails if a copy's server writes its records meanwhile."""
    if state(project)["backend"] == "copy":
        cli(project, "status")
        eventually(lambda: state(project)["requests"].get("passes"))
        settle(project.root)


def snapshot(folder):
    """Every path below `folder`, with what a change to it would alter."""
    return {
        path: (found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino)
        for path in folder.rglob("*")
        for found in [path.lstat()]
    }
