"""A project on the `node-modules` linker, laid out as Yarn and the plugin would, only faster."""

import json
import os
from contextlib import nullcontext

from tests.support.mounts import check_log
from tests.support.zips import make_zip
from zipoverlay import OverlayFS
from zipoverlay.archive import DEFAULT_MTIME_NS
from zipoverlay.project import trees
from zipoverlay.server import client
from zipoverlay.server.plan import Options, project_plan
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.project import Project, state_folder


class InstalledProject:
    """Each `install` replaces its one package with a new one."""

    def __init__(self, root, backend):
        self.root, self._backend, self._count = root, backend, 0
        (root / "node_modules").mkdir(parents=True)
        (root / "package.json").write_text('{"name": "top"}')
        (root / "yarn.lock").write_text("__metadata:\n  version: 8\n  cacheKey: 10c0\n")
        (root / ".yarnrc.yml").write_text("nodeLinker: node-modules\nenableGlobalCache: false\n")

    def install(self, entries):
        """Returns the package's folder."""
        self._count += 1
        place = f"node_modules/{(name := f'p{self._count}')}"
        archive = f".yarn/cache/{Locator(name, 'npm:1.0.0').slug}-0123456789.zip"
        make_zip(self.root / archive, {f"{place}/{path}": each for path, each in entries.items()})
        os.utime(self.root / archive, ns=(DEFAULT_MTIME_NS,) * 2)
        (self.root / place).mkdir()
        manifest = _manifest(name, f"./{archive}/{place}/", place)
        (state_folder(self.root) / "tree.json").write_text(json.dumps(manifest))
        plan = project_plan(Project(self.root), Options(backend=self._backend), None)
        attached = trees.bring_up(plan, keep=trees.Keep.NEVER)
        with attached.channel if attached else nullcontext():
            return self.root / place

    def library(self):
        return OverlayFS.for_project(self.root)

    def close(self):
        if self._backend == "fuse":
            client.unmount(str(self.root / ".yarn/view"), force=True)
            check_log(self.root / ".yarn/view")


def _manifest(name, location, place):
    def package(location, link_type, **more):
        needs = [[name, "npm:1.0.0"]]
        return {
            "packageLocation": location,
            "packageDependencies": needs,
            "linkType": link_type,
            **more,
        }

    about = {"linker": "node-modules", "nestsPackages": True, "umask": 0o022}
    return {
        "tree": {**about, "seal": None, "sealDigest": ""},
        "dependencyTreeRoots": [{"name": "top", "reference": "workspace:."}],
        "packageRegistryData": [
            ["top", [["workspace:.", package("./", "SOFT")]]],
            [name, [["npm:1.0.0", package(location, "HARD", places=[place], executables=[])]]],
        ],
    }
