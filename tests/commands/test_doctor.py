"""`doctor` finds each fault, and the cure that it prints works."""

import os
import re
import shutil
import sys

import pytest

from tests.server.sample import cli, git, overlay, snapshot
from tests.support.inspecting import change, changed, copied_project, leave_behind  # noqa: F401
from tests.support.mounts import ZIPOVERLAY, mounted_below, zipoverlay
from tests.support.needs import need
from tests.support.users import as_ordinary_user
from zipoverlay.commands.checks import machine
from zipoverlay.fuse import mounting
from zipoverlay.git import ignore as gitignore
from zipoverlay.server import control


@pytest.fixture
def sound(project):
    gitignore.add_rules(project.root)
    change(project, "plain", {"index.js": "edited", "lib/a.txt": None, "lib/b.txt": None})
    return project


def doctor(project, *options):
    need("fuse")  # Or every report has a warning and a cure more.
    return cli(project, "doctor", *options, cwd="app", check=False)


def cures(done):
    return re.findall(r"cure: (.*)", done.stdout)


def books(project):
    return overlay(project) / project.zip_of("plain").name / ".zipoverlay"


def test_a_sound_project_mounted_or_not(sound):
    assert doctor(sound).stdout.endswith("\nNo problems\n")
    cli(sound, "mount")
    done = doctor(sound)
    assert (done.returncode, done.stderr) == (0, "") and done.stdout.endswith("\nNo problems\n")


@pytest.mark.needs("fuse")
def test_with_no_project_as_an_ordinary_user(tmp_path):
    done = as_ordinary_user([ZIPOVERLAY, "doctor"], cwd=tmp_path, owns=[tmp_path])
    assert done.returncode == 0, done.stdout + done.stderr
    assert "mounting: works" in done.stdout and "skipped  project: no Yarn project" in done.stdout


def test_off_linux(sound):
    code = "import sys; from zipoverlay.cli import main; sys.platform = 'freebsd'; main()"
    text = sound.run(sys.executable, "-c", code, "doctor").stdout
    assert "copy, because mounting needs Linux" in text and "is consistent" in text
    assert "/dev/fuse opens" not in text


@pytest.mark.parametrize(
    ("container", "cure"),
    [(None, "sudo modprobe fuse"), ("Docker", "docker run --device /dev/fuse")],
)
def test_a_machine_that_lacks_everything(monkeypatch, tmp_path, container, cure):
    monkeypatch.setattr(mounting, "DEVICE", str(tmp_path / "fuse"))
    monkeypatch.setattr(machine, "_container", lambda: container)
    monkeypatch.setattr(os, "geteuid", lambda: 12345)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ZIPOVERLAY_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "libarchive", None)
    monkeypatch.chdir(tmp_path)
    backend, device, *_ = machine.check()
    assert (backend.text.split(",")[0], device.level) == ("copy", "warning")
    monkeypatch.setenv("ZIPOVERLAY_BACKEND", "fuse")
    _, device, helper, trial, runtime, libarchive = machine.check()
    assert device.level == "problem" and device.cure.startswith(cure)
    assert (helper.level, helper.cure) == ("problem", "sudo apt install fuse3")
    assert (trial.level, runtime.level) == ("skipped", "problem")
    assert (libarchive.level, libarchive.cure) == ("warning", "sudo apt install libarchive13")


@pytest.mark.needs("fuse")
def test_a_container_that_may_not_mount(monkeypatch):
    def refuse(path, *_, **__):
        raise mounting.NoFuseError(f"cannot mount on {path} (Operation not permitted): a guess")

    monkeypatch.setattr(mounting, "mount", refuse)
    monkeypatch.setattr(machine, "_container", lambda: "Podman")
    (trial,) = (each for each in machine.check() if each.topic == "mounting")
    assert trial.text == "not allowed in this Podman container (Operation not permitted)"
    assert "--cap-add SYS_ADMIN" in trial.cure


def test_fix_makes_the_safe_repairs_and_no_others(project):
    change(project, "plain", {"index.js": "edited"})
    leave_behind(project)
    git(project, "init")
    (books(project) / "tmp/leftover").write_text("half")
    project.write({".yarn/overlay/.removing/batch/x.zip/file": "half"})
    work, before = changed(project), snapshot(project.root)
    done = doctor(project)
    assert done.returncode == 1 and done.stdout.endswith("--fix` repairs 3\n")
    assert snapshot(project.root) == before
    done = doctor(project, "--fix")
    assert (done.returncode, done.stdout.count("\nfixed ")) == (0, 3)
    assert cures(doctor(project)) == ["zipoverlay gc"] and changed(project) == work


@pytest.mark.needs("fuse")
def test_a_dead_mount(sound):
    view = sound.root / ".yarn/view"
    view.mkdir()
    source = control.new_source("0" * 16)
    os.close(mounting.mount(str(view), source, read_only=False, allow_other=False))
    done = doctor(sound)
    assert done.returncode == 1 and cures(done) == ["zipoverlay unmount ../.yarn/view"]
    done = doctor(sound, "--fix")
    assert done.returncode == 0 and "is consistent" in done.stdout
    assert not mounted_below(sound.root)


def test_a_tracked_manifest_while_mounted(sound):
    git(sound, "init")
    git(sound, "add", ".pnp.cjs")
    cli(sound, "mount")
    done = doctor(sound)
    assert "git tracks .pnp.cjs" in done.stdout and cures(done) == []


def test_the_cures_for_a_damaged_overlay_work(sound):
    log = books(sound) / "tombstones"
    log.write_bytes(log.read_bytes().replace(b"a.txt", b"a.tx?"))
    change(sound, "plugin", {"index.js": "edited"})
    plugin = overlay(sound) / sound.zip_of("plugin").name
    (plugin / ".zipoverlay/format").write_text("garbage")
    (overlay(sound) / "stray.zip").write_text("a file")
    done = doctor(sound, "--fix")
    assert done.returncode == 1 and done.stdout.endswith("\n3 problems\n")
    assert "1 damaged record" in done.stdout
    sound.run("sh", "-ec", "\n".join(reversed(cures(done))), cwd="app")
    assert doctor(sound).stdout.endswith("\nNo problems\n")
    assert changed(sound) == {"plain": ["index.js", "lib/b.txt"], "plugin": ["index.js"]}


def test_a_newer_format_is_left_alone(sound):
    (books(sound) / "format").write_text("version 99\n")
    (books(sound) / "tmp/unknown").write_text("")
    before = snapshot(overlay(sound))
    assert cures(doctor(sound, "--fix")) == [
        "git pull && pipx install --force .  # in zipoverlay's checkout"
    ]
    assert cli(sound, "reset", "plain", check=False).returncode == 1
    assert snapshot(overlay(sound)) == before


def test_faults_of_the_installation(sound):
    path = sound.zip_of("plain")
    path.write_text("no zip")
    assert cures(doctor(sound)) == [f"rm ../.yarn/cache/{path.name} && yarn install"]
    shutil.rmtree(sound.cache)
    assert "cache lacks 5 of the project's 5 zips" in doctor(sound).stdout
    (sound.root / ".pnp.cjs").unlink()
    done = zipoverlay("doctor", cwd=sound.root, check=False)
    assert done.returncode == 1 and cures(done) == ["yarn install"]
