"""An install that is restored from the user's cache folder ends as stock Yarn's does."""

import json
import os
import re
import shutil
from collections import Counter

import pytest

from tests.linkers.checkouts import NOTE_BUILD, assert_same_tree
from tests.linkers.workspaces import PATCH

TOP = {
    "name": "top",
    "workspaces": ["member"],
    "dependencies": {
        "built": "1.0.0",
        "leaf": "^1.0.0",
        "needs-peer": "1.0.0",
        "patched": "patch:patched@npm%3A1.0.0#~/fix.patch",
    },
    "optionalDependencies": {"on-aix": "1.0.0"},
}
MEMBER = {"name": "member", "dependencies": {"leaf": "2.0.0", "needs-peer": "1.0.0"}}
FILES = {"member/package.json": MEMBER, "fix.patch": PATCH}
ZIPS = 6  # With the patch's source, and without the package of another platform.
RESULTS = 3  # The resolution, the lockfile and, on the `node-modules` linker, the layout.
YARNRC = {
    "enableScripts": True,
    "pnpEnableInlining": False,
    # Yarn warns of the second, and only of that.
    "packageExtensions": {
        "built@*": {"dependencies": {"leaf": "^1.0.0"}},
        "absent@*": {"dependencies": {"leaf": "^1.0.0"}},
    },
}
PLUGIN = """module.exports = { name: "@yarnpkg/plugin-other", factory: (require) => ({ hooks: {
  reduceDependency: (wanted) => wanted.name === "leaf" && process.env.LEAF
    ? require("@yarnpkg/core").structUtils.makeDescriptor(wanted, process.env.LEAF) : wanted,
} }) };"""
# Notes each zip that Yarn's process opens, whether to check it or to read it.
SPY = """const fs = require("fs");
for (const name of ["open", "openSync"]) {
  const original = fs[name];
  fs[name] = (file, ...rest) => {
    if (String(file).endsWith(".zip")) fs.appendFileSync(`${__filename}.log`, `${file}\\n`);
    return original(file, ...rest);
  };
}"""


class Machine:
    """One user's caches, on which the project has been installed once."""

    def __init__(self, checkouts, linker="node-modules", backend="copy", yarn="4"):
        self.checkouts, self.linker, self.backend, self.yarn = checkouts, linker, backend, yarn
        folder = checkouts.folder
        self.entries = folder / "cache/zipoverlay/installs"
        self.zips = folder / "global/cache"
        self.env = {
            "XDG_CACHE_HOME": str(folder / "cache"),
            "YARN_GLOBAL_FOLDER": str(self.zips.parent),
        }
        self.files = dict(FILES)
        self.lock()
        self.checkout(backend).yarn("install")

    def lock(self, files=None, **options):
        (first := self.checkout(None, files, **options)).yarn("install")
        self.files["yarn.lock"] = first.read("yarn.lock")

    def checkout(self, backend, files=None, yarnrc=None, cache="global"):
        files, yarnrc = self.files | (files or {}), YARNRC | (yarnrc or {})
        options = {"linker": self.linker, "backend": backend, "yarnrc": yarnrc, "cache": cache}
        made = self.checkouts.make(TOP, files, yarn=self.yarn, **options)
        made.env |= self.env
        return made

    def compare(self, *arguments, env=None, **changes):
        """Install in a new checkout on stock Yarn, and in one with us. Returns what both said."""
        stock, ours = (self.checkout(each, **changes) for each in (None, self.backend))
        done = [each.yarn(*arguments, check=False, env=env) for each in (stock, ours)]
        about = f"{arguments} {changes}"
        assert said(done[1], ours) == said(done[0], stock), about
        assert ours.read("yarn.lock") == stock.read("yarn.lock"), about
        if self.linker == "pnp":
            ours.zipoverlay("disable")
            assert ours.read(".pnp.data.json") == stock.read(".pnp.data.json"), about
        assert ours.take_builds() == stock.take_builds(), about
        assert_same_tree(stock.tree(), ours.tree(), about)
        return done[1].stdout

    def stored(self):
        return {path.name: path.read_bytes() for path in self.entries.iterdir()}

    def age(self):
        for path in self.entries.iterdir():
            os.utime(path, (0, 0))

    def unused(self):
        """The entries that nothing has read or written since `age`."""
        return [path for path in self.entries.iterdir() if path.stat().st_mtime == 0]


def said(done, checkout):
    text = (done.stdout + done.stderr).replace(str(checkout.root), "<root>")
    # Whichever installs first downloads the new zips (YN0013), and times differ.
    return done.returncode, re.sub(r" in \d+[sm].*|.*YN0013.*\n", "", text).splitlines()


@pytest.fixture
def machine(request, checkouts, registry):
    registry.publish("leaf", "1.0.0")
    registry.publish("leaf", "2.0.0")
    registry.publish("patched")
    registry.publish("on-aix", os=["aix"])
    registry.publish("built", scripts={"postinstall": NOTE_BUILD})
    peers = {"leaf": "^1.0.0", "missing": "*"}
    registry.publish("needs-peer", "1.0.0", {"cli.js": "0"}, peerDependencies=peers, bin="cli.js")
    return Machine(checkouts, *getattr(request, "param", ()))


@pytest.mark.parametrize(
    "machine",
    [
        ("node-modules", "copy"),
        ("node-modules", "fuse"),
        ("pnpm", "copy"),
        ("pnp", "copy"),
        ("node-modules", "copy", "4.0.0"),
    ],
    indirect=True,
    ids="-".join,
)
def test_a_new_checkout_uses_every_entry_and_ends_as_on_stock_yarn(machine):
    before = machine.stored()
    assert len(before) == ZIPS + RESULTS - (machine.linker != "node-modules")
    machine.age()
    output = machine.compare("install", "--immutable")
    assert all(each in output for each in ("provide missing", "absent ➤", "must be built"))
    assert machine.stored() == before
    assert machine.unused() == []
    for path in machine.entries.iterdir():
        assert os.fsencode(machine.checkouts.made[1].root.parent) not in path.read_bytes()
        assert path.stat().st_mode & 0o077 == 0


def test_a_known_zip_is_opened_only_to_be_checked(machine, tmp_path):
    (spy := tmp_path / "spy.cjs").write_text(SPY)
    machine.checkout("copy").yarn("install", env={"NODE_OPTIONS": f"--require {spy}"})
    opened = Counter((tmp_path / "spy.cjs.log").read_text().splitlines())
    unbuilt = [count for path, count in opened.items() if "/built-npm-" not in path]
    assert unbuilt == [1] * (ZIPS - 1)


def test_each_input_changed_in_turn(machine):
    extension = {"needs-peer@*": {"dependencies": {"built": "1.0.0"}}}
    moved = MEMBER | {"dependencies": {"leaf": "^1.0.0", "needs-peer": "1.0.0"}}
    changed_patch = {"fix.patch": PATCH.replace("mended", "changed")}
    for change in (
        {"files": {"member/package.json": moved}},
        {"files": {"package.json": TOP | {"resolutions": {"leaf": "2.0.0"}}}},
        {"files": {"package.json": TOP | {"dependenciesMeta": {"built": {"built": False}}}}},
        {"files": changed_patch},
        {"yarnrc": {"packageExtensions": extension}},
        {"yarnrc": {"supportedArchitectures": {"os": ["current", "aix"]}}},
        {"yarnrc": {"nmHoistingLimits": "workspaces", "enableScripts": False}},
        {"yarnrc": {"compressionLevel": "mixed"}},
        {"cache": "local"},
    ):
        machine.compare("install", **change)
    assert "YN0028" in machine.compare("install", "--immutable", files=changed_patch)


def test_the_registry_is_asked_again_for_whatever_is_not_locked(machine, registry):
    machine.compare("up", "-R", "leaf")
    registry.publish("leaf", "1.1.0")
    assert "leaf@npm:1.1.0" in machine.compare("up", "-R", "leaf")
    machine.files["yarn.lock"] = machine.checkouts.made[-1].read("yarn.lock")
    machine.compare("install")


def test_what_no_key_covers_is_computed(machine):
    files = {
        "member/package.json": MEMBER | {"dependencies": {"door": "portal:./door"}},
        "member/door/package.json": {"name": "door"},
    }
    machine.lock(files)
    machine.checkout("copy", files).yarn("install")
    files["member/door/package.json"] |= {"dependencies": {"built": "1.0.0"}}
    machine.compare("install", files=files)


def test_an_unknown_plugin_gets_the_full_install(machine):
    options = {"files": {"other.cjs": PLUGIN}, "yarnrc": {"plugins": ["./other.cjs"]}}
    machine.age()
    machine.checkout("copy", **options).yarn("install")
    machine.compare("install", env={"LEAF": "npm:2.0.0"}, **options)
    assert len(machine.unused()) == len(machine.stored()) == ZIPS + RESULTS


def test_a_changed_zip_is_refused_although_its_size_and_time_are_the_same(machine):
    (path,) = machine.zips.glob("leaf-npm-1.0.0-*.zip")
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"leaf@1.0.0", b"evil@1.0.0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "YN0018" in machine.compare("install")


def test_a_changed_checksum_is_refused(machine):
    lockfile = re.sub(
        r"(checksum: \w+/)\w{8}", r"\g<1>00000000", machine.files["yarn.lock"], count=1
    )
    assert "YN0018" in machine.compare("install", files={"yarn.lock": lockfile})


def test_a_forged_lockfile_that_was_installed_before_is_still_found_out(machine):
    forged = machine.files["yarn.lock"].replace('"leaf@npm:^1.0.0":', '"leaf@npm:^3.0.0":')
    files = {
        "yarn.lock": forged.replace(
            'leaf: "npm:^1.0.0"\n    needs', 'leaf: "npm:^3.0.0"\n    needs'
        ),
        "package.json": json.dumps(TOP).replace("^1.0.0", "^3.0.0"),
    }
    options = {"files": files, "yarnrc": {"packageExtensions": {}}}
    machine.checkout("copy", **options).yarn("install", "--immutable")
    assert "YN0078" in machine.compare("install", "--check-resolutions", **options)
    assert "YN0078" in machine.compare("install", env={"YARN_ENABLE_HARDENED_MODE": "1"}, **options)


def test_damaged_entries_are_replaced_and_a_blocked_folder_is_no_error(machine):
    before = machine.stored()
    for number, (name, content) in enumerate(sorted(before.items())):
        damaged = (b"", content[:-1], content[:-9] + b"\xff" * 9)[number % 3]
        (machine.entries / name).write_bytes(damaged)
    machine.compare("install")
    assert machine.stored().keys() == before.keys()
    assert all(len(content) > 32 for content in machine.stored().values())

    shutil.rmtree(machine.entries)
    machine.entries.write_text("in the way")
    machine.compare("install")
