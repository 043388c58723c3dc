"""A fix through its whole life with real Yarn: edit, upgrade, `reapply`, `patch --save`, again."""

import json
import shutil

import pytest

from tests.support.patches import clone_and_install, edit, files_of, git, left_out, shown_files
from tests.support.patches import zipoverlay as cli
from tests.support.upgrades import numbered, outcomes


@pytest.fixture
def project(make_project, registry):
    for major in (1, 2, 3):
        files = {"index.js": numbered(l5=f"version {major}"), "dos.js": "a\r\nb\r\nc\r\n"}
        registry.publish("dep", f"{major}.0.0", files | {"old.js": "old\n"})
    project = make_project({"dependencies": {"dep": "1.0.0"}}, yarnrc={"enableMirror": False})
    yield project
    cli(project, "unmount", "--force", check=False)


def unapplied(project):
    packages = json.loads(cli(project, "status", "--json").stdout)["packages"]
    return [file["path"] for each in packages if not each["applies"] for file in each["files"]]


@pytest.mark.parametrize("backend", ["fuse", "copy"])
def test_an_edit_through_the_view_outlives_its_zip(project, backend):
    cli(project, "mount", "--backend", backend)
    top = project.root / ".yarn/view/node_modules/dep"
    (top / "index.js").write_text(numbered(l3="fix", l5="version 1"))
    (top / "old.js").unlink()
    project.yarn("up", "dep@2.0.0")
    assert len(list(project.cache.glob("*.zip"))) == 1

    shown = cli(project, "diff", "dep@1.0.0").stdout
    assert "-line 3\n+fix\n" in shown and "-old\n" in shown
    cli(project, "reapply")
    seen = cli(project, "run", "sh", "-c", f"cd '{top}' && ls && cat index.js").stdout
    assert seen == "dos.js\nindex.js\npackage.json\n" + numbered(l3="fix", l5="version 2")


def test_a_patch_and_what_it_left_out_go_on_to_the_next_version(project):
    fixed = numbered(l3="fix", l5="version 1").encode()
    files = {"index.js": fixed, "dos.js": b"a\r\nB\r\nc\r\n", "logo.png": b"\0"}
    generated = dict.fromkeys(("index.js.orig", ".DS_Store", "a.tsbuildinfo"), b"x")
    with edit(project, "dep", files | generated):
        pass
    done = cli(project, "patch", "dep", "--save", check=False)
    assert left_out(done.stderr).keys() == {"logo.png", *generated}
    done = cli(project, "patch", "dep", "--save", "dos.js", "index.js")
    assert "end in LF, not CRLF:\n  dos.js" in done.stderr
    project.yarn("install")
    assert files_of(project, "dep")["dos.js"][0] == b"a\r\nB\nc\r\n"

    assert unapplied(project) == ["logo.png"]
    assert outcomes(cli(project, "reapply").stdout) == {"logo.png": "added"}
    assert unapplied(project) == []

    project.yarn("up", "dep@2.0.0")
    cli(project, "reapply")
    shown = {name: data for name, (data, _) in shown_files(project, "dep").items()}
    assert shown.keys() == {*files, "old.js", "package.json"} and unapplied(project) == []
    assert shown["index.js"] == numbered(l3="fix", l5="version 2").encode()


def test_a_committed_patch_under_any_name(project):
    with edit(project, "dep", {"index.js": numbered(l3="fix", l5="version 1").encode()}):
        pass
    shutil.move(project.root / cli(project, "patch", "dep").stdout.strip(), project.root / "f.diff")
    shutil.rmtree(project.root / ".yarn/overlay")

    def ask_for(reference):
        project.write({"package.json": {"dependencies": {"dep": reference}}})
        return project.yarn("install", check=False).returncode

    assert ask_for("patch:dep@npm%3A1.0.0#~/f.diff") == 0
    who = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in (["init", "-q"], ["add", "yarn.lock"], [*who, "commit", "-qm", "Patch"]):
        git(project.root, *command).check_returncode()
    assert ask_for("patch:dep@npm%3A3.0.0#~/f.diff") == 1
    assert 'make that range "3.0.0"' in cli(project, "reapply", check=False).stderr

    assert ask_for("3.0.0") == 0
    assert outcomes(cli(project, "reapply").stdout) == {"index.js": "merged"}
    cli(project, "patch", "dep", "--save")
    installed = files_of(clone_and_install(project), "dep")["index.js"][0]
    assert installed == numbered(l3="fix", l5="version 3").encode()
