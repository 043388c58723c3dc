"""Each mistake gets one line with its cause and its remedy, and a failing status."""

import tempfile

import pytest

from tests.server import sample
from tests.server.sample import cli, overlay, snapshot, view
from tests.support.mounts import ZIPOVERLAY, mounted_below
from tests.support.users import as_ordinary_user
from zipoverlay import OverlayFS

RUN = ["run", "--", "touch", "ran"]


@pytest.fixture
def project(tmp_path):
    with sample.unmounting(sample.copy(tmp_path, "my pröject")) as copied:
        yield copied


def assert_one_line(done, *phrases):
    assert done.returncode == 1, done
    assert done.stderr.startswith("zipoverlay: ") and done.stderr.count("\n") == 1, done.stderr
    assert "Errno" not in done.stderr
    for phrase in phrases:
        assert phrase in done.stderr


def assert_refused(project, words, *phrases, **options):
    before = snapshot(project.root).keys()
    assert_one_line(cli(project, *words, check=False, **options), *phrases)
    assert mounted_below(project.root.parent) == []
    assert snapshot(project.root).keys() == before


@pytest.mark.parametrize("words", [RUN, ["mount"], ["unmount"], ["gc"], ["gitignore"]], ids=str)
def test_no_project(project, words):
    assert_refused(project, words, "no Yarn project", "change to", cwd="..")


BROKEN = {
    "not installed": ("rm .pnp.cjs", "not installed", "`yarn install`"),
    "empty manifest": (": > .pnp.cjs", "damaged", "`yarn install`"),
    "manifest is a folder": ("rm .pnp.cjs; mkdir .pnp.cjs", "cannot read", "`yarn install`"),
    "linker": ("echo 'nodeLinker: pnpm' >> .yarnrc.yml", "pnpm linker", "zipoverlay enable"),
    "Yarn 1": ("echo '# yarn lockfile v1' > yarn.lock", "Yarn 1", "yarn set version"),
    "overlay is a file": ("touch .yarn/overlay", ".yarn/overlay", "a folder that you can write"),
    "newer overlay": (
        "d=.yarn/overlay/a.zip/.zipoverlay; mkdir -p $d; echo version 99 > $d/format",
        "version 99",
        "upgrade zipoverlay",
    ),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_project(project, fault):
    script, *phrases = BROKEN[fault]
    project.run("sh", "-c", script)
    for words in (RUN, ["gc", "--force"]):
        assert_refused(project, words, *phrases)


@pytest.mark.parametrize(
    ("line", "cause", "remedy"),
    [
        ("mount app", "not the cache", "add a MOUNTPOINT"),
        ("mount typo/.yarn/cache", "not the cache", "leave it out"),
        ("mount typo mnt", "not a folder", "holds the zips"),
        ("mount .yarn/cache package.json", "no folder", "move it away"),
        ("mount .yarn/cache package.json/mnt", "cannot create", "its parent"),
        ("mount .yarn/cache .yarn", "overlap", "--overlay"),
        ("mount .yarn/cache .yarn --overlay changes", "holds the zips", "somewhere else"),
        ("mount .yarn/cache mnt --overlay .yarn/cache", "its own overlay", "another overlay"),
        ("mount --overlay .yarn/cache", "its own overlay", "another overlay"),
        ("mount --overlay .yarn/view/changes", "overlap", "--overlay"),
        ("unmount typo", "does not exist", "name the folder"),
    ],
)
def test_wrong_paths(project, line, cause, remedy):
    assert_refused(project, line.split(), cause, remedy)


def test_a_folder_of_zips_without_a_mount_point(project):
    assert_refused(project, ["mount", "."], "no Yarn project", "add a MOUNTPOINT", cwd="..")


def test_an_unusable_runtime_folder(project, tmp_path):
    for folder in (project.root / "package.json", tmp_path / ("long" * 30)):
        env = {"ZIPOVERLAY_RUNTIME_DIR": str(folder)}
        assert_refused(project, RUN, "ZIPOVERLAY_RUNTIME_DIR", env=env)


def test_a_mount_may_not_hide_the_runtime_folder(project):
    with tempfile.TemporaryDirectory() as folder:
        env = {"ZIPOVERLAY_RUNTIME_DIR": f"{folder}/runtime"}
        assert_refused(project, ["mount", project.cache, folder], "would hide", env=env)


def test_no_fuse(project, tmp_path):
    code = (
        "import sys; from zipoverlay import cli; from zipoverlay.fuse import mounting;"
        "mounting.DEVICE = sys.argv.pop(1); cli.main()"
    )
    done = project.run(
        "python", "-c", code, tmp_path / "absent", "mount", "--backend=fuse", check=False
    )
    assert_one_line(done, "FUSE is not available", "modprobe fuse")


@pytest.mark.needs("fuse")
def test_a_damaged_zip_fails_alone_and_its_changes_come_back_with_it(project):
    archive = project.zip_of("plain")
    with OverlayFS(project.cache) as fs:
        fs.write_text(f"{archive.name}/node_modules/plain/index.js", "mine")
    intact, before = archive.read_bytes(), snapshot(overlay(project))
    archive.unlink()  # The overlay has a hard link to it.
    archive.write_bytes(intact[: len(intact) // 2])
    changed, other = (view(project) / f"node_modules/{n}/index.js" for n in ("plain", "plugin"))

    for words in (["run", "sh", "-c", 'cat "$0" "$0" 2>&-', changed], ["gc", "--force"]):
        assert_refused(project, words, archive.name, "yarn install")
    assert cli(project, "run", "cat", other).stderr == ""

    assert snapshot(overlay(project)) == before
    archive.write_bytes(intact)
    assert cli(project, "run", "cat", changed).stdout == "mine"


@pytest.mark.parametrize(
    ("closed", "mode", "words", "remedy"),
    [
        (".yarn/overlay", 0o555, RUN, "--read-only"),
        (".yarn/overlay", 0o555, ["gc"], "you can write to"),
        (".yarn/overlay", 0, ["mount", "--read-only"], "give yourself access"),
        (".yarn", 0o555, RUN, "writable"),
        (".pnp.cjs", 0, RUN, "make it readable"),
        (".", 0o555, ["gitignore"], "writable"),
    ],
    ids=str,
)
def test_what_an_ordinary_user_may_not_use(project, closed, mode, words, remedy):
    overlay(project).mkdir()
    (project.root / closed).chmod(mode)
    done = as_ordinary_user([ZIPOVERLAY, *words], cwd=project.root, owns=[project.root])
    (project.root / closed).chmod(0o755)
    assert_one_line(done, remedy)
    assert not view(project).exists() and not (project.root / "ran").exists()


def test_a_manifest_that_cannot_be_rewritten(project):
    project.root.chmod(0o555)
    words = ZIPOVERLAY, "run", "--backend=copy", "echo", "ran"
    done = as_ordinary_user(words, cwd=project.root, owns=[project.root])
    project.root.chmod(0o755)
    assert_one_line(done, "cannot rewrite .pnp.cjs", "writable")
