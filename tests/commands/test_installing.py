"""The steps of an install, with the test in the role of Yarn and of the build scripts."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.linkers.checkouts import Checkouts
from tests.support.mounts import eventually
from tests.support.patches import resolve
from tests.support.patches import zipoverlay as cli
from tests.support.upgrades import numbered, outcomes, site_fixture  # noqa: F401
from zipoverlay.commands import installing
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.project import Project

MANIFEST = json.dumps({"scripts": {"postinstall": "make"}, "bin": "./cli.js"})
PLACES = {
    "zipped": None,
    "pnp": ".yarn/unplugged/{slug}/node_modules/dep",
    "node-modules": "node_modules/dep",
    "pnpm": "node_modules/.store/{slug}/package",
}


class Installer:
    def __init__(self, site, place):
        self.site, self.place, self.folder, self.version = site, place, None, None
        self.published = {}
        for version, text in (("1.0.0", numbered()), ("2.0.0", numbered(l9="two"))):
            files = {"index.js": text, "config.js": "none", "cli.js": "", "package.json": MANIFEST}
            site.publish(version, files)
            self.published[version] = files

    def install(self, version="1.0.0", build=None, killed=False):
        installing.before_install(Project(self.site.root))
        self._link(version)
        project = Project(self.site.root)
        installing.before_builds(project)
        started = time.time_ns()
        self.write(build or {})
        if killed:
            return installing._install_lock.close()
        return installing.after_builds(project, {"dep": started} if build else {})

    def write(self, files):
        if self.place is None:
            self.site.edit(files)
            return
        for name, text in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            earlier = path.stat().st_mtime_ns if path.exists() else 0
            path.write_text(text)
            os.utime(path, ns=(0, max(earlier + 1, path.stat().st_mtime_ns)))

    def read(self, name):
        return (self.folder / name).read_text() if self.place else self.site.files()[name]

    def edits(self):
        return {file["path"] for each in self.site.status().values() for file in each["files"]}

    def _link(self, version):
        self.site.install(version)
        if self.place is None:
            return
        place = self.place.format(slug=Locator("dep", f"npm:{version}").slug)
        manifest = self.site.root / ".pnp.data.json"
        zipped = f".yarn/cache/{self.site.zip_name(version)}/node_modules/dep"
        manifest.write_text(manifest.read_text().replace(zipped, place))
        if version != self.version or not self.folder.exists():
            shutil.rmtree(self.site.root / ".yarn/unplugged", ignore_errors=True)
            shutil.rmtree(self.site.root / "node_modules", ignore_errors=True)
            self.folder, self.version = self.site.root / place, version
            self.write(self.published[version])
            if place.startswith(".yarn"):
                self.write({".ready": ""})
            else:
                self.write({"node_modules/other/index.js": "another package"})
                (self.folder / "cli.js").chmod(0o755)


@pytest.fixture(params=PLACES)
def yarn(request, site):
    yield Installer(site, PLACES[request.param])
    installing._install_lock.close()
    assert not list(site.root.glob("node_modules/**/.zipoverlay*"))


BUILD = {"out/addon.txt": "built", "config.js": "configured"}


def test_only_what_the_build_wrote_is_the_build_s(yarn):
    assert yarn.install(build=BUILD) == [] and yarn.edits() == set()
    yarn.write({"build/fix.js": "mine", "index.js": numbered(l3="fix")})
    (line,) = yarn.install(build={"out/addon.txt": "built again"})
    assert "edits to dep" in line and yarn.edits() == {"build/fix.js", "index.js"}
    yarn.site.run("patch", "dep")
    text = next(yarn.site.root.glob(".yarn/patches/*")).read_text()
    assert "+mine" in text and "built" not in text and "configured" not in text

    yarn.site.run("reset", "dep")
    assert yarn.edits() == set() and yarn.read("config.js") == "configured"
    assert yarn.install() == []
    yarn.site.run("restore")
    assert yarn.edits() == {"build/fix.js", "index.js"}


def test_reset_takes_build_output_only_if_a_path_names_it(yarn):
    yarn.install(build=BUILD)
    yarn.write({"new/fix.js": "mine", "index.js": numbered(l3="fix")})
    yarn.site.run("reset", "dep", ".")
    assert yarn.edits() == set() and yarn.read("config.js") == "configured"
    yarn.site.run("reset", "dep", "config.js")
    assert yarn.read("config.js") == "none" and yarn.read("out/addon.txt") == "built"


@pytest.mark.parametrize("yarn", ["pnp"], indirect=True)
def test_reset_fails_without_the_zip_of_an_unplugged_package(yarn):
    yarn.install()
    yarn.write({"index.js": "mine"})
    (yarn.site.root / ".yarn/cache" / yarn.site.zip_name("1.0.0")).unlink()
    assert "is not in Yarn's cache" in yarn.site.run("reset", "dep", status=1)


def test_an_edit_stays_one_when_a_build_changes_the_same_file(yarn):
    yarn.install(build=BUILD)
    yarn.write({"index.js": numbered(l3="fix"), "config.js": "by hand"})
    yarn.install(build={"index.js": numbered(l3="fix", l7="patched")})
    assert yarn.edits() == {"index.js", "config.js"}
    yarn.install(build=BUILD)
    assert yarn.edits() == {"index.js"}


def test_a_killed_install_takes_no_edit_for_build_output(yarn):
    yarn.install()
    yarn.write({"before.js": "mine"})
    yarn.install(build={"out/addon.txt": "half"}, killed=True)
    yarn.write({"after.js": "mine"})
    yarn.install(build=BUILD)
    assert yarn.edits() == {"before.js", "after.js"}


def test_an_upgrade_names_the_edits_and_reapply_carries_them(yarn):
    yarn.install(build=BUILD)
    yarn.write({"index.js": numbered(l3="fix")})
    (line,) = yarn.install("2.0.0", build=BUILD)
    assert "no longer apply" in line and "zipoverlay reapply" in line
    assert outcomes(yarn.site.run("reapply"))["index.js"] == "merged"
    assert yarn.read("index.js") == numbered(l3="fix", l9="two")
    (line,) = yarn.install("2.0.0")
    assert "has edits to dep" in line


def test_an_install_after_a_clean_names_restore_once(yarn):
    yarn.install(build=BUILD)
    yarn.write({"index.js": numbered(l3="fix")})
    yarn.edits()
    for name in (".yarn", "node_modules"):
        shutil.rmtree(yarn.site.root / name, ignore_errors=True)
    for path in yarn.site.root.glob(".pnp.*"):
        path.unlink()
    (line,) = yarn.install(build=BUILD)
    assert "zipoverlay restore" in line and yarn.install() == []
    assert outcomes(yarn.site.run("restore")) == {"index.js": "merged"}


def test_dropped_edits_go_to_the_history_and_build_output_just_goes(site):
    yarn = Installer(site, None)
    yarn.install(build=BUILD)
    yarn.write({"index.js": numbered(l3="fix")})
    installing.drop_edits(Project(site.root), [site.zip_name("1.0.0").encode()])
    assert "zipoverlay restore" in yarn.install()[0] and yarn.read("config.js") == "none"
    assert outcomes(site.run("restore")) == {"index.js": "merged"}


def test_a_deleted_package_folder_is_no_edit(site):
    yarn = Installer(site, PLACES["node-modules"])
    yarn.install(build=BUILD)
    yarn.write({"index.js": numbered(l3="fix")})
    assert yarn.edits() == {"index.js"}
    shutil.rmtree(site.root / "node_modules")
    assert "zipoverlay restore" in yarn.install(build=BUILD)[0] and yarn.edits() == set()
    assert outcomes(site.run("restore")) == {"index.js": "merged"}


def test_edits_outlive_an_upgrade_to_a_version_that_needs_no_build(site):
    yarn = Installer(site, PLACES["node-modules"])
    yarn.install(build=BUILD)
    yarn.write({"index.js": numbered(l3="fix")})
    yarn.place = None
    (line,) = yarn.install("2.0.0")
    assert "no longer apply" in line
    site.run("reapply")
    assert yarn.read("index.js") == numbered(l3="fix", l9="two")


def test_an_export_names_the_edits(site, caplog, tmp_path):
    Installer(site, None).install()
    site.run("export", tmp_path / "clean")
    assert "edits" not in caplog.text
    site.edit({"index.js": numbered(l3="fix")})
    site.run("export", tmp_path / "edited")
    assert "has edits to dep" in caplog.text


def test_half_a_fix_is_no_patch(site):
    Installer(site, None).install()
    site.edit({"index.js": numbered(l3="fix"), "table.bin": b"\0\xff"})
    before = (site.root / "package.json").read_bytes()
    assert "`zipoverlay patch dep index.js`" in site.run("patch", "dep", "--save", status=1)
    assert (site.root / "package.json").read_bytes() == before
    assert not (site.root / ".yarn/patches").exists()
    site.run("patch", "dep", "index.js")


def test_a_real_build_an_upgrade_and_git_clean(make_project, registry):
    scripts = {"postinstall": "echo built > built.txt"}
    registry.publish("dep", files={"index.js": numbered()}, scripts=scripts)
    registry.publish("dep", "2.0.0", {"index.js": numbered(l7="two")}, scripts=scripts)
    project = make_project({}, yarnrc={"enableScripts": True}, install=False)
    project.write({".gitignore": ".yarn\n.pnp.*\n"})

    def install(version):
        project.write({"package.json": {"dependencies": {"dep": version}}})
        installing.before_install(Project(project.root))
        project.yarn("install", "--mode=skip-build")
        installing.before_builds(Project(project.root))
        project.yarn("rebuild")
        return installing.after_builds(Project(project.root), {"dep": time.time_ns()})

    def read(name):
        return Path(resolve(project, "dep").location, name).read_text()

    assert install("1.0.0") == []
    folder = Path(resolve(project, "dep").location)
    project.write({folder / "fix.js": "mine", folder / "index.js": numbered(l3="fix")})
    assert "no longer apply" in install("2.0.0")[0]
    assert outcomes(cli(project, "reapply").stdout) == {"fix.js": "added", "index.js": "merged"}

    project.run("sh", "-ec", "git init -q; git add -A; git clean -xfdq")
    assert "zipoverlay restore" in install("2.0.0")[0] and read("built.txt") == "built\n"
    cli(project, "restore")
    assert (read("fix.js"), read("index.js")) == ("mine", numbered(l3="fix", l7="two"))


_WAIT_FOR_EDITS = """
const fs = require("fs");
const root = process.env.PROJECT_CWD;
fs.writeFileSync(require.resolve("inner").replace("index.js", "stamp.js"), "built");
fs.writeFileSync(`${root}/building`, "");
const linger = () => setTimeout(() => {}, 2100); // Longer than a tick of the coarsest disk's clock.
const wait = () => (fs.existsSync(`${root}/edited`) ? linger() : setTimeout(wait, 20));
wait();
"""
_PATCH = "fs.writeFileSync(require.resolve('other'), 'patched')"


@pytest.mark.parametrize(
    ("linker", "backend", "postinstall"),
    [
        ("pnp", "copy", None),
        ("node-modules", "copy", _PATCH),
        pytest.param("pnp", "fuse", _PATCH, marks=pytest.mark.needs("fuse")),
        pytest.param("pnpm", "fuse", None, marks=pytest.mark.needs("fuse")),
    ],
)
def test_an_edit_made_while_another_package_builds_is_kept(
    tmp_path, registry, linker, backend, postinstall
):
    registry.publish("inner")
    registry.publish("other")
    registry.publish("dep", files={"index.js": "stock"})
    registry.publish("built", scripts={"postinstall": "echo built > built.txt"})
    scripts, files = {"postinstall": "node wait.js"}, {"wait.js": _WAIT_FOR_EDITS}
    registry.publish("slow", files=files, scripts=scripts, dependencies={"inner": "1"})
    top = {"dependencies": {"dep": "1", "built": "1", "other": "1"}}
    with closing(Checkouts(tmp_path, registry)) as checkouts, ThreadPoolExecutor() as pool:
        ours = checkouts.make(top, linker=linker, backend=backend, yarnrc={"enableScripts": True})
        ours.yarn("install")
        folders = [ours.zipoverlay("path", name).stdout.strip() for name in ("dep", "built")]
        top["dependencies"]["slow"] = "1"
        top["scripts"] = {"postinstall": f'node -e "{postinstall}"'} if postinstall else {}
        ours.write({"package.json": top})
        adding = pool.submit(ours.yarn, "install")
        try:
            eventually(lambda: (ours.root / "building").exists() or adding.done())
            ours.write({Path(folder, "fix.js"): "mine" for folder in folders})
        finally:
            ours.write({"edited": ""})
        assert "has edits to built, dep:" in adding.result().stderr
        ours.zipoverlay("unmount")
        ours.run("sh", "-c", "rm -rf node_modules .yarn/overlay .yarn/unplugged .yarn/view")
        ours.yarn("install")
        ours.zipoverlay("restore")
        assert [Path(folder, "fix.js").read_text() for folder in folders] == ["mine", "mine"]
