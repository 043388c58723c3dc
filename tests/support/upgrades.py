"""Upgrading a package `dep` many times over, without the cost of Yarn.

A `Site` has the manifest, the lockfile and the local cache that an install would leave.
"""

import hashlib
import json
import os
import shutil
import stat
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from tests.support.zips import make_zip
from zipoverlay import OverlayFS, cli
from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.locator import Locator

_LOADER = 'const pnpDataFilepath = path.resolve(__dirname, ".pnp.data.json");\n'


def numbered(count=20, **changed):
    """Lines `line 0` and on. `l3="x"` replaces one."""
    return "".join(changed.get(f"l{n}", f"line {n}") + "\n" for n in range(count))


class Site:
    def __init__(self, root):
        self.root, self.overlay = root, root / ".yarn/overlay"
        self.cache = root / ".yarn/cache"
        self._published = {}

    def publish(self, version, files):
        """`files` are as `make_zip` takes them."""
        self._published[version] = {"package.json": json.dumps({"version": version}), **files}

    def zip_name(self, version):
        checksum = hashlib.sha512(version.encode()).hexdigest()[:10]
        return f"{Locator('dep', f'npm:{version}').slug}-{checksum}.zip"

    def write_zip(self, version, path):
        files = self._published[version]
        return make_zip(path, {f"node_modules/dep/{name}": data for name, data in files.items()})

    def install(self, version, **aliases):
        """Like Yarn, this deletes the zips that are no longer used."""
        wanted = {"dep": version, **aliases}
        shutil.rmtree(self.cache, ignore_errors=True)
        instances, lockfile = [], "__metadata:\n  version: 8\n  cacheKey: 10c0\n"
        for each in dict.fromkeys(wanted.values()):
            path = self.write_zip(each, self.cache / self.zip_name(each))
            location = f"./.yarn/cache/{path.name}/node_modules/dep/"
            instances.append([f"npm:{each}", _entry(location, [["dep", f"npm:{each}"]], "HARD")])
            lockfile += f'\n"dep@npm:{each}":\n  version: {each}\n  resolution: "dep@npm:{each}"\n'
            lockfile += "  linkType: hard\n"
        top = _entry("./", [[name, ["dep", f"npm:{v}"]] for name, v in wanted.items()], "SOFT")
        state = {
            "__info": [],
            "dependencyTreeRoots": [{"name": "top", "reference": "workspace:."}],
            "packageRegistryData": [["dep", instances], ["top", [["workspace:.", top]]]],
        }
        (self.root / ".pnp.cjs").write_text(_LOADER)
        (self.root / ".pnp.data.json").write_text(json.dumps(state, indent=2) + "\n")
        (self.root / "yarn.lock").write_text(lockfile)
        (self.root / "package.json").write_text('{"name": "top"}')

    @contextmanager
    def package(self, spec="dep"):
        with OverlayFS.for_project(self.root) as fs:
            yield fs.package(spec)

    def edit(self, files, spec="dep"):
        """Write each file, or delete it if its content is None."""
        with self.package(spec) as top:
            for name, data in files.items():
                if data is None:
                    (top / name).unlink()
                else:
                    (top / name).parent.mkdir(parents=True, exist_ok=True)
                    (top / name).write_bytes(data.encode() if isinstance(data, str) else data)

    def files(self, spec="dep"):
        """The text of each file but package.json."""
        with self.package(spec) as top:
            return {
                str(path.relative_to(top)): path.read_bytes().decode("latin-1")
                for path in top.rglob("*")
                if path.is_file() and path.name != "package.json"
            }

    def mode(self, name):
        with self.package() as top:
            return stat.S_IMODE((top / name).stat().st_mode)

    def run(self, *arguments, status=0):
        """All that a command prints. It runs in this process, which has to be in the root."""
        done = CliRunner().invoke(cli.zipoverlay, list(map(os.fspath, arguments)))
        error = done.exception
        if error is not None and not isinstance(error, SystemExit | ZipOverlayError):
            raise error
        text = done.output + (str(error) if isinstance(error, ZipOverlayError) else "")
        assert done.exit_code == status, text
        return text

    def status(self):
        return {
            each["label"]: each for each in json.loads(self.run("status", "--json"))["packages"]
        }


def outcomes(printed):
    """What `reapply` says of each path."""
    rows = (line.split() for line in printed.splitlines() if line.startswith("  "))
    return {row[1]: row[0] for row in rows if row[0].isalpha() and row[0].islower()}


@pytest.fixture(name="site")
def site_fixture(tmp_path, monkeypatch):
    (root := tmp_path / "my pröject").mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in list(os.environ):
        if name.startswith(("YARN_", "GIT_", "XDG_DATA", "ZIPOVERLAY_REMOTE")):
            monkeypatch.delenv(name)
    return Site(root)


def _entry(location, dependencies, link_type):
    return {"packageLocation": location, "packageDependencies": dependencies, "linkType": link_type}
