"""`mount` and `unmount` of a project."""

import errno
import signal

import pytest

from tests.server import sample
from tests.server.sample import (
    cli,
    holding,
    is_running,
    node,
    overlay,
    package,
    started,
    view,
    waiting_run,
)
from tests.support.mounts import eventually, mounted_below, server_pid


@pytest.fixture
def project(tmp_path):
    with sample.unmounting(sample.copy(tmp_path)) as copied:
        yield copied


@pytest.mark.parametrize(
    ("cwd", "words", "shown"),
    [
        ("", [], ".yarn"),
        ("app", [".yarn/cache"], "../.yarn"),
        (".yarn/cache", ["."], ".."),
        ("..", ["project/.yarn/cache/"], "project/.yarn"),
    ],
)
def test_mount_and_unmount_from_any_folder(project, cwd, words, shown):
    done = cli(project, "mount", *words, cwd=cwd)
    assert f" {shown}/view/.packages\n" in done.stdout
    assert f" {shown}/overlay\n" in done.stdout
    assert done.stderr == ""
    assert (package(project) / "lib/a.txt").read_text() == "a\n"

    assert cli(project, "unmount", *words, cwd=cwd).stderr == ""
    assert mounted_below(project.root) == []


def test_a_mount_outlives_runs_and_one_unmount_ends_it(project):
    with waiting_run(project) as run:
        server = server_pid(view(project))
        cli(project, "mount")
        run.communicate(timeout=60)
    cli(project, "mount")
    cli(project, "run", "true")
    assert server_pid(view(project)) == server
    cli(project, "unmount")
    assert mounted_below(project.root) == []
    assert cli(project, "unmount").stderr == "zipoverlay: .yarn/view is not mounted\n"


@pytest.mark.parametrize("ending", ["unmount", signal.SIGINT, signal.SIGTERM])
def test_in_the_foreground_the_process_is_the_server(project, ending):
    with started(project, "mount", "--foreground") as server:
        assert server.stdout.readline() == "Mounted: the packages are in .yarn/view/.packages\n"
        assert server_pid(view(project)) == server.pid
        with holding(package(project)):
            cli(project, "unmount") if ending == "unmount" else server.send_signal(ending)
            assert server.communicate(timeout=60)[1] == ""
        assert server.returncode == 0
    assert mounted_below(project.root) == []


def test_read_only_shows_changes_and_takes_none(project):
    cli(project, "run", "sh", "-c", "echo changed > .yarn/view/node_modules/plain/lib/a.txt")
    eventually(lambda: not (overlay(project) / ".journal").exists())  # Its server is closing.
    before = sample.snapshot(overlay(project))
    cli(project, "mount", "--read-only")
    assert (package(project) / "lib/a.txt").read_text() == "changed\n"
    with pytest.raises(OSError) as caught:
        (package(project) / "new").touch()
    assert caught.value.errno == errno.EROFS
    assert "read-only" in cli(project, "run", "true").stderr
    assert "Read-only" in cli(project, "mount").stdout
    assert sample.snapshot(overlay(project)) == before


def test_another_overlay_is_used_by_all_who_share_the_mount(project):
    cli(project, "mount", "--overlay", "../changes", cwd="app")
    assert "Changes go to changes\n" in cli(project, "mount").stdout
    cli(project, "run", "node", "-r", "./.pnp.cjs", "-e", "require('plain/write')")
    assert list(project.root.glob("changes/plain-*/node_modules/plain/.cache/note"))
    assert not overlay(project).exists()


def test_options_that_the_running_server_lacks_are_refused(project):
    cli(project, "mount", "--overlay", ".yarn/overlay")
    for words in (
        ["mount", "--read-only"],
        ["mount", "--allow-other"],
        ["mount", "--foreground"],
        ["run", "--overlay", "other", "true"],
    ):
        done = cli(project, *words, check=False)
        assert done.returncode == 1
        assert "mounted already" in done.stderr and "`zipoverlay unmount`" in done.stderr
    assert len(mounted_below(project.root)) == 1


def test_unmount_from_inside_the_view_and_mount_again_from_there(project):
    cli(project, "mount")
    script = 'zipoverlay unmount && ! grep -qF "$0" /proc/mounts && zipoverlay mount'
    project.run("sh", "-c", script, project.root, cwd=package(project))
    assert len(mounted_below(project.root)) == 1


def test_open_files_keep_working_after_unmount(project):
    cli(project, "mount")
    server = server_pid(view(project))
    with open(package(project) / "lib/a.txt", "a") as busy, open(project.root / ".pnp.cjs"):
        cli(project, "unmount")
        assert mounted_below(project.root) == []
        assert ".zip/" in node(project, "require.resolve('plain')")
        cli(project, "mount")
        assert (package(project) / "lib/a.txt").read_text() == "a\n"
        busy.write("late\n")
    eventually(lambda: (package(project) / "lib/a.txt").read_text() == "a\nlate\n")
    eventually(lambda: not is_running(server))
    assert len(mounted_below(project.root)) == 1


def test_unmount_waits_for_runs(project):
    cli(project, "mount")
    with waiting_run(project) as run:
        assert "stays until 1 running command ends" in cli(project, "unmount").stderr
        assert package(project).is_dir()
        run.communicate(timeout=60)
    assert mounted_below(project.root) == []


def test_a_forced_unmount_tells_the_runs(project):
    with waiting_run(project, then="exit 3") as run:
        with holding(package(project)):
            cli(project, "unmount", "--force")
            assert mounted_below(project.root) == []
            assert "the mount has ended" in run.stderr.readline()
        run.communicate(timeout=60)
        assert run.returncode == 3
