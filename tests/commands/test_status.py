"""`status`, and the warning of `mount` and `run`."""

import json
import shutil
import sys

import pytest

from tests.server import sample
from tests.server.sample import cli, overlay, package, snapshot
from tests.support.inspecting import (
    GONE,
    change,
    changed,
    copied_project,  # noqa: F401
    leave_behind,
    report,
    unapplied_warning,
)
from tests.support.zips import make_zip
from zipoverlay.server.plan import Options, plain_plan, project_plan
from zipoverlay.yarn.project import Project


@pytest.fixture
def warning(project):
    def said():
        text = unapplied_warning(project_plan(Project.find(project.root), Options()))
        return f"zipoverlay: {text}\n" if text else ""

    return said


def test_a_clean_project_stays_untouched(project):
    before = snapshot(project.root)
    done = cli(project, "status", "--exit-code", cwd="app")
    assert done.stdout.startswith("Not mounted") and done.stdout.endswith("\nNo changes\n")
    assert done.stderr == "" and snapshot(project.root) == before


def test_changes_made_through_a_mount_with_trees_folded(project):
    cli(project, "mount")
    folder = package(project)
    (folder / "index.js").write_text("edited")
    (folder / "write.js").chmod(0o755)
    (folder / "lib/a.txt").unlink()
    (folder / "link").symlink_to("index.js")
    (folder / ".cache/deep").mkdir(parents=True)
    for number in range(25):
        (folder / f".cache/deep/{number}").write_text("x" * 100)
        (folder / f"lib/{number}.map").write_text("x")
    done = cli(project, "status", "--exit-code", cwd="app", check=False)
    assert (done.returncode, done.stderr) == (1, "")
    mount, archives, backend, _, heading, *lines = done.stdout.splitlines()
    assert backend.startswith("Back end: ")
    assert (mount, archives) == ("Mounted at ../.yarn/view", "Archives: 5 of 5 present")
    assert heading == "plain (1.0.0): 51 added, 1 deleted, 2 modified, 2.7 kB"
    assert lines == [
        "  added     .cache/deep/  (25 files, 2.5 kB)",
        "  modified  index.js  (6 B)",
        "  added     lib/  (25 files, 25 B)",
        "  deleted   lib/a.txt  (2 B)",
        "  added     link  (symlink)",
        "  modified  write.js  (mode 644 -> 755)",
    ]
    assert ".cache/deep/24 " in cli(project, "status", "-v", cwd=folder / "lib").stdout


def test_json_follows_the_mounted_overlay(project, tmp_path):
    cli(project, "mount", "--overlay", tmp_path / "elsewhere")
    (package(project) / "index.js").write_text("edited")
    found = report(project)
    assert (found["mounted"], found["overlay"]) == (True, str(tmp_path / "elsewhere"))
    assert found["server"]["kept"] and not found["server"]["read_only"]
    (plain,) = found["packages"]
    assert (plain["label"], plain["applies"], plain["size"]) == ("plain", True, 6)
    assert [(file["kind"], file["path"]) for file in plain["files"]] == [("modified", "index.js")]


def test_what_yarn_does_to_changed_packages(project, registry, warning):
    for spec in ("plain", "host", "@scope/modern", "plugin", "host@2.0.0"):
        change(project, spec, {"index.js": "edited"})
    assert warning() == ""
    sample.publish(registry)
    registry.publish("plain", "1.1.0")
    patch = "--- a/new.js\n+++ b/new.js\n@@ -0,0 +1 @@\n+new\n"
    manifest = json.loads((project.root / "package.json").read_text())
    manifest["dependencies"] |= {"plain": "1.1.0", "host": "patch:host@npm%3A1.0.0#./host.patch"}
    del manifest["dependencies"]["@scope/modern"]
    manifest["dependenciesMeta"] = {"plugin": {"unplugged": True}}
    header = "diff --git a/new.js b/new.js\nnew file mode 100644\n"
    project.write({"package.json": manifest, "host.patch": header + patch})
    project.yarn("install", env={"YARN_NPM_REGISTRY_SERVER": registry.url})

    packages = report(project)["packages"]
    assert [(each["name"], each["version"], each["reason"]) for each in packages] == [
        ("host", "2.0.0", None),
        ("@scope/modern", "1.0.0", "removed"),
        ("host", "1.0.0", "patched"),
        ("plain", "1.0.0", "upgraded"),
        ("plugin", "1.0.0", "unplugged"),
    ]
    text = cli(project, "status").stdout.partition("Changes that no longer apply:")[2]
    assert "plain@1.0.0: 1 written, 6 B\n  why: the project now uses plain@1.1.0\n" in text
    assert warning().count("\n") == 1
    assert "and 3 other zips no longer apply: see `zipoverlay status`" in warning()
    assert cli(project, "doctor", check=False).stdout.count("cure: zipoverlay reapply ") == 3
    assert cli(project, "gc", "--dry-run").stdout.count("Would delete") == 4
    cli(project, "reset", packages[2]["label"])
    assert len(changed(project)) == 4 and "host@2.0.0" in changed(project)


def test_a_replaced_zip_is_reported_but_an_emptied_cache_is_no_warning(project, warning):
    change(project, "plain", {"index.js": "edited"})
    path = make_zip(project.zip_of("plain"), {"node_modules/plain/index.js": "other"})
    done = cli(project, "status")
    assert "why: its zip was replaced" in done.stdout and done.stderr == ""
    assert f"changes to {path.name} no longer apply" in warning()
    change(project, "plain", {"index.js": "edited again"})
    assert f"changes to {path.name} no longer apply" in warning()
    shutil.rmtree(overlay(project) / ".stale")
    shutil.rmtree(project.cache)
    assert "run `yarn install`" in cli(project, "status").stdout
    assert warning() == ""


def test_a_conflict_in_the_lockfile_does_not_stop_it(project):
    leave_behind(project)
    project.write({"yarn.lock": "<<<<<<< ours\n"})
    assert [each["reason"] for each in report(project)["packages"]] == ["removed"]


@pytest.mark.parametrize("words", [["mount"], ["run", "true"]], ids=" ".join)
def test_mount_and_run_warn_in_one_line(project, words):
    leave_behind(project)
    line = (
        f"zipoverlay: warning: changes to {GONE} no longer apply: see `zipoverlay status`, "
        "and carry them over with `zipoverlay reapply`\n"
    )
    assert cli(project, *words).stderr == line
    assert cli(project, *words).stderr == line


def test_commands_to_paste_name_an_overlay_that_is_kept_elsewhere(project):
    change(project, "plain", {"index.js": "edited", "logo.png": "\0"})
    leave_behind(project)
    overlay(project).rename(project.root / "-changes")
    flag = "--overlay", "./-changes"
    assert "status --overlay ./-changes`" in cli(project, "run", *flag, "true").stderr
    assert (
        "reapply plain --overlay ./-changes`"
        in cli(project, "patch", *flag, "-s", "plain", "index.js").stderr
    )


def test_the_warning_for_a_plain_mount(project):
    leave_behind(project)
    said = unapplied_warning(plain_plan(str(project.cache), str(project.root / "mnt"), Options()))
    assert f"changes to {GONE} no longer apply: they are kept in" in said


def test_the_warning_imports_nothing_for_an_overlay_without_changes(project):
    project.write({".yarn/overlay/.gitignore": "*\n"})
    code = (
        "import sys; from zipoverlay.commands import mount, notices;"
        "plan = mount.make_plan(mount.Options()); before = set(sys.modules);"
        "notices.warn_of_unapplied(plan); print(set(sys.modules) - before)"
    )
    assert project.run(sys.executable, "-c", code).stdout == "set()\n"
