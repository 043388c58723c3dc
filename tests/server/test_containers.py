"""Containers, users and checkouts that share a project or a cache never end each other's view."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

import pytest

from tests.server import sample
from tests.server.sample import cli, edit, node, package, state, view, waiting_run
from tests.support.mounts import ZIPOVERLAY, eventually, mounted_below
from tests.support.users import as_ordinary_user

pytestmark = pytest.mark.needs("fuse", "namespaces")
as_root = pytest.mark.skipif(
    os.geteuid() != 0, reason="needs root, to share mounts or be two users"
)

SAYS = """node -r ./.pnp.cjs -p "require('plain')" """


class Container:
    """A shell with mounts, a network and a runtime folder of its own."""

    def __init__(self, shell):
        self._shell = shell

    def do(self, line):
        """The one line that a command prints."""
        print(line, file=self._shell.stdin, flush=True)
        return self._shell.stdout.readline().strip()


@contextmanager
def container(project, **environment):
    """It has the mounts that its host has now, and gets no later ones."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    with (
        tempfile.TemporaryDirectory() as runtime,
        subprocess.Popen(
            ["timeout", "120", "unshare", *user, "--mount", "--net", "sh"],
            cwd=project.root,
            env={**project.env, "ZIPOVERLAY_RUNTIME_DIR": runtime, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as shell,
    ):
        started = Container(shell)
        assert started.do("echo started") == "started"
        yield started


@pytest.mark.parametrize("theirs", ["fuse", "copy"])
def test_a_short_run_in_one_container_leaves_a_long_one_its_view(project, backend, theirs):
    stock = (project.root / ".pnp.cjs").read_bytes()
    with (
        container(project, ZIPOVERLAY_BACKEND=theirs) as other,
        waiting_run(project, then=SAYS) as long,
    ):
        write = f"echo 'module.exports = 1' >'{package(project)}/index.js'"
        assert other.do(f'zipoverlay run sh -c "{write}"; echo $?') == "0"
        assert other.do("zipoverlay gc >/dev/null; echo $?") == "0"
        eventually(lambda: (package(project) / "index.js").read_text() == "module.exports = 1\n")
        assert long.communicate(timeout=60) == ("1\n", "")
    assert (project.root / ".pnp.cjs").read_bytes() == stock


def test_a_container_with_another_layout_cannot_share_the_project(project, backend):
    sample.git(project, "init", "-q")
    with container(project) as other, waiting_run(project, then=SAYS) as long:
        edit(project)
        assert "in use in another container" in other.do("zipoverlay run --node-modules true 2>&1")
        assert long.communicate(timeout=60) == ("edited\n", "")


@as_root
def test_a_container_borrows_its_hosts_mount_and_keeps_it_up(project):
    with waiting_run(project) as host, container(project) as inside:
        edit(project)
        server = state(project)["pid"]
        assert inside.do("zipoverlay run sh -c 'echo inside; exec sh'") == "inside"
        assert host.communicate(timeout=60) == ("", "")
        assert inside.do(SAYS) == "edited"
    eventually(lambda: not sample.is_running(server))


@as_root
def test_a_container_that_took_the_mounts_along_does_not_keep_their_server(project):
    with waiting_run(project) as host, container(project) as inside:
        server = state(project)["pid"]
        host.communicate(timeout=60)
        eventually(lambda: not sample.is_running(server))
        assert inside.do("grep -c zipoverlay .pnp.cjs") == "0"


@as_root
def test_a_container_with_a_copy_shares_an_enabled_project(project):
    with container(project, ZIPOVERLAY_BACKEND="copy") as inside:
        cli(project, "enable")
        cli(project, "start")
        edit(project)
        assert inside.do(f"zipoverlay run {SAYS}") == "edited"
        assert node(project, "require('plain')") == "edited"
        assert inside.do("zipoverlay unmount >/dev/null; echo $?") == "0"
    assert node(project, "require('plain')") == "edited"


@as_root
def test_another_user_is_told_of_a_mount_and_cannot_end_it(mounted):
    edit(mounted)
    script = "zipoverlay run true; echo $?; zipoverlay unmount --force; echo $?"
    done = as_ordinary_user(["sh", "-c", script], cwd=mounted.root, env=mounted.env)
    assert done.stdout == "1\n1\n" and "another user" in done.stderr.splitlines()[0]
    assert node(mounted, "require('plain')") == "edited"


@as_root
@pytest.mark.parametrize("how", [["umount"], [ZIPOVERLAY, "unmount"]], ids=["umount", "unmount"])
@pytest.mark.parametrize("part", [package, view])
def test_unmounting_a_bind_mount_leaves_the_project_its_own(mounted, tmp_path, how, part):
    edit(mounted)
    (bound := tmp_path / "bound").mkdir()
    mounted.run("mount", "--bind", part(mounted), bound)
    mounted.run(*how, bound)
    assert mounted_below(bound) == []
    assert cli(mounted, "run", "sh", "-c", SAYS).stdout == "edited\n"
    assert state(mounted)["kept"]


def test_two_checkouts_that_share_a_cache_have_their_own_views(project, backend, tmp_path):
    other = sample.copy(tmp_path, "other")
    shutil.rmtree(other.cache)
    other.cache.symlink_to(project.cache)
    other.env["ZIPOVERLAY_BACKEND"] = backend
    with waiting_run(project, then=SAYS) as long:
        edit(project)
        assert cli(other, "run", "sh", "-c", SAYS).stdout == "plain@1.0.0\n"
        cli(other, "gc", "--force")
        assert long.communicate(timeout=60) == ("edited\n", "")
