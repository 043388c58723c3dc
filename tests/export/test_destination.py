"""Where an export may go, and what is there after one that did not finish."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.patches import zipoverlay
from tests.support.sample_monorepo import LARGE, snapshot

# The command line, with a signal to itself as it first reads a zipped file.
SIGNALLED = """
import os, sys
from zipoverlay.archive import Archive
from zipoverlay.cli import main
number, chunks = int(sys.argv.pop(1)), Archive.chunks
def once(*arguments):
    Archive.chunks = chunks
    os.kill(os.getpid(), number)
    return chunks(*arguments)
Archive.chunks = once
main()
"""


def refusal(project, *arguments, **options):
    done = zipoverlay(project, "export", *arguments, check=False, **options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    return done.stderr


@pytest.mark.parametrize("name", ["out", "out.zip"])
def test_an_existing_destination_needs_force_unless_it_is_an_empty_folder(project, name):
    (project.root / name).mkdir()
    zipoverlay(project, "export", name)
    first = snapshot(project.root)
    assert "pass --force" in refusal(project, name)
    zipoverlay(project, "export", "--force", name)
    assert snapshot(project.root) == first


def test_force_replaces_a_link_and_not_its_target(project, tmp_path):
    (tmp_path / "link").symlink_to(project.root)
    before = snapshot(project.root)
    zipoverlay(project, "export", "--force", tmp_path / "link")
    assert snapshot(project.root) == before and not (tmp_path / "link").is_symlink()


def test_force_never_deletes_any_of_the_project(project, tmp_path):
    (tmp_path / "alias").symlink_to(project.root.parent)
    before = snapshot(tmp_path)
    places = [".", "..", tmp_path / "alias/app", "packages", "../gate", "../gate/package.json"]
    for place in [*places, "dist", "yarn.lock", project.zip_of("tool"), "node_modules/a"]:
        assert "choose another DEST" in refusal(project, "--force", place)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([""], "DEST is empty"),
        (["a.tar.xz"], "end DEST in .zip or .tar.gz"),
        (["yarn.lock/a"], "yarn.lock is not a folder"),
        (["-w", "apo", "a"], "no workspace 'apo'; choose one of ap"),
    ],
)
def test_bad_input(installed, arguments, message):
    assert message in refusal(installed, *arguments)


def test_a_missing_libarchive_stops_only_archives(installed, tmp_path):
    env = {"LIBARCHIVE": str(tmp_path / "missing.so")}
    assert "needs libarchive" in refusal(installed, tmp_path / "a.zip", env=env)
    zipoverlay(installed, "export", tmp_path / "a", env=env)
    assert os.listdir(tmp_path) == ["a"]


@pytest.mark.parametrize("name", ["out", "out.tgz"])
def test_a_damaged_or_missing_zip_leaves_the_earlier_export(project, tmp_path, name):
    out, path = tmp_path / "exports" / name, project.zip_of("tool")
    zipoverlay(project, "export", out)
    before = snapshot(out.parent)
    path.write_bytes(path.read_bytes().replace(LARGE[:300], bytes(300), 1))
    assert "large.dat" in refusal(project, "--force", out)
    path.unlink()
    assert "run `yarn install`" in refusal(project, "--force", out)
    assert snapshot(out.parent) == before


@pytest.mark.parametrize("name", ["out", "out.zip"])
def test_running_out_of_room(installed, tmp_path, name):
    done = installed.run(
        "sh", "-c", 'ulimit -f 8; zipoverlay export "$0"', tmp_path / name, check=False
    )
    assert done.returncode == 1 and "no room for" in done.stderr
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["out", "out.zip"])
def test_a_signal_leaves_no_half_result(installed, tmp_path, name):
    def signalled(number):
        command = [sys.executable, "-c", SIGNALLED, str(number), "export", tmp_path / name]
        return installed.run(*command, check=False).returncode

    for number in (signal.SIGINT, signal.SIGTERM):
        assert signalled(number.value) == 128 + number
        assert not os.listdir(tmp_path)
    assert signalled(signal.SIGKILL.value) == -signal.SIGKILL
    assert [left[:22] for left in os.listdir(tmp_path)] == [".zipoverlay-exporting-"]
    zipoverlay(installed, "export", tmp_path / name)
    assert os.listdir(tmp_path) == [name]


def test_an_export_under_way_keeps_its_work_and_replaces_no_newcomer(installed, tmp_path):
    command = [sys.executable, "-c", SIGNALLED, str(signal.SIGSTOP.value), "export", tmp_path / "a"]
    with subprocess.Popen(command, cwd=installed.root, stderr=subprocess.PIPE, text=True) as first:
        try:
            os.waitpid(first.pid, os.WUNTRACED)
            zipoverlay(installed, "export", "-w", "api", tmp_path / "a")
            second = snapshot(tmp_path / "a")
        finally:
            first.send_signal(signal.SIGCONT)
        assert "exists; choose another DEST" in first.stderr.read()
    assert snapshot(tmp_path / "a") == second and os.listdir(tmp_path) == ["a"]
