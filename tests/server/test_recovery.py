"""However a server ends, and whatever is deleted under it, the project comes back."""

import os
import signal

import pytest

from tests.server import sample
from tests.server.sample import (
    cli,
    is_running,
    kill_with_guardian,
    node,
    package,
    view,
    waiting_run,
)
from tests.support.mounts import eventually, mounted_below, plain_mount, server_pid, zipoverlay
from zipoverlay import system
from zipoverlay.fuse import mounting
from zipoverlay.server import control


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_server_leaves_stock_yarn_and_the_changes(mounted, number):
    (package(mounted) / "lib/a.txt").write_text("kept")
    address = system.endpoint(control.key_of(str(view(mounted))))
    with sample.holding(package(mounted)):
        os.kill(server_pid(view(mounted)), number)
        eventually(lambda: not mounted_below(mounted.root))
        assert ".zip/" in node(mounted, "require.resolve('plain')")
        eventually(lambda: not os.path.exists(address))
        assert cli(mounted, "run", "cat", package(mounted) / "lib/a.txt").stdout == "kept"


@pytest.mark.needs("fuse")
def test_a_run_hears_that_its_server_died_and_keeps_its_status(project):
    with waiting_run(project, then="exit 5") as run:
        os.kill(server_pid(view(project)), signal.SIGKILL)
        assert "the mount has ended" in run.stderr.readline()
        run.communicate(timeout=60)
        assert run.returncode == 5
    eventually(lambda: not mounted_below(project.root))


@pytest.mark.parametrize("words", [["run", "true"], ["unmount"], ["gc"], ["gitignore"]], ids=str)
def test_any_command_clears_a_mount_whose_guardian_died_too(mounted, words):
    kill_with_guardian(view(mounted))
    assert len(mounted_below(mounted.root)) == 1
    cli(mounted, *words, cwd="app")
    assert mounted_below(mounted.root) == []


def test_a_dead_plain_mount_is_mounted_anew(project):
    with plain_mount(project.cache, project.cache):
        kill_with_guardian(project.cache)
        zipoverlay("mount", project.cache, project.cache)
        assert project.zip_of("plain").is_dir()
        assert len(mounted_below(project.root)) == 1


def test_detaching_a_busy_view_by_hand_restores_the_manifest(mounted):
    with open(package(mounted) / "index.js"):
        mounting.unmount(str(view(mounted)))
        assert ".zip/" in node(mounted, "require.resolve('plain')")
    eventually(lambda: b"zipoverlay" not in (mounted.root / ".pnp.cjs").read_bytes())


GIT_CLEAN = (
    "echo '.pnp.*' > .gitignore && git init -q && "
    "git add .gitignore app package.json yarn.lock .yarnrc.yml && git clean -xfd"
)


@pytest.mark.parametrize("script", [GIT_CLEAN, "rm -rf .yarn"], ids=["git clean", "rm"])
def test_a_project_starts_afresh_without_its_cache_and_overlay(mounted, registry, script):
    sample.publish(registry)
    folder, server = package(mounted), server_pid(view(mounted))
    (folder / "lib/a.txt").write_text("changed")

    mounted.run("sh", "-c", script)
    assert not mounted.cache.exists() and not sample.overlay(mounted).exists()
    mounted.yarn("install", env={"YARN_NPM_REGISTRY_SERVER": registry.url})

    eventually(lambda: not is_running(server))
    cli(mounted, "mount")
    assert (folder / "lib/a.txt").read_text() == "a\n"
    assert node(mounted, "require('plain/write'), require('plugin')") == "host@1.0.0"
    assert list(sample.overlay(mounted).glob("plain-*/node_modules/plain/.cache/note"))
    assert (sample.overlay(mounted) / ".gitignore").exists()


def test_a_signal_ends_a_server_that_is_still_writing_its_copy(project):
    (store := view(project) / ".zipoverlay").mkdir(parents=True)
    words = "mount", "--foreground", "--backend", "copy"
    with system.lock(store), sample.started(project, *words) as server:
        eventually(lambda: sample.children(server.pid))  # Its guardian.
        server.terminate()
        assert server.wait(timeout=60) != 0
    assert cli(project, "run", "cat", package(project) / "lib/a.txt").stdout == "a\n"


def test_a_copy_server_ends_with_its_project(project):
    cli(project, "mount", "--backend", "copy")
    server = server_pid(view(project))
    moved = project.root.rename(project.root.with_name("moved"))
    eventually(lambda: not is_running(server))
    assert not project.root.exists()
    zipoverlay("status", cwd=moved)
    assert b"zipoverlay" not in (moved / ".pnp.cjs").read_bytes()
