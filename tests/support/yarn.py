"""Real Yarn projects for tests: the fixtures `make_project` and `registry`.

A test that asks for `registry` installs the packages it publishes there, and needs no network.
Any other installs from the npm registry, through a download cache that is kept between runs.
"""

import functools
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.needs import fit_backend
from tests.support.registry import Registry
from zipoverlay.yarn.project import Project

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
DOWNLOADS = TOOLS / "yarn-downloads"


@dataclass
class YarnProject:
    root: Path
    cache: Path
    """The folder of its zips. No other test uses it, even when it is Yarn's global cache."""
    env: dict[str, str]

    def run(self, *argv, check=True, cwd=None, env=None, input="", timeout=120):
        """Run a command and capture its text. `cwd` is relative to the root; `env` is added."""
        folder = self.root / (cwd or "")
        result = subprocess.run(
            [os.fspath(argument) for argument in argv],
            cwd=folder,
            env=fit_backend(argv, {**self.env, "PWD": str(folder), **(env or {})}),
            input=input,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
        if check and result.returncode != 0:
            pytest.fail(
                f"{result.args} exited with {result.returncode}\n{result.stdout}{result.stderr}"
            )
        return result

    def yarn(self, *arguments, **options):
        return self.run("yarn", *arguments, **options)

    def write(self, files):
        """Write files under the root. A value is text, bytes, or a dict to be saved as JSON."""
        for name, content in files.items():
            if isinstance(content, dict):
                content = json.dumps(content, indent=2) + "\n"
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def zip_of(self, name):
        """The one zip in the cache that holds the npm package `name`."""
        (path,) = self.cache.glob(f"{name.replace('/', '-')}-npm-*.zip")
        return path


@pytest.fixture
def registry():
    with Registry() as started:
        yield started


@pytest.fixture
def make_project(request, tmp_path):
    """`create_project` in a fresh folder, whose name `folder=` can choose."""
    numbers = itertools.count()

    def make(package_json, files=None, *, folder="project", **options):
        if "registry" in request.fixturenames:
            options.setdefault("registry", request.getfixturevalue("registry"))
        base = tmp_path / f"yarn{next(numbers)}"
        return create_project(base / folder, package_json, files, **options)

    return make


def create_project(
    root,
    package_json,
    files=None,
    *,
    yarn=4,
    cache="local",
    yarnrc=None,
    install=True,
    registry=None,
):
    """Make a project at `root`, with a home folder beside it. For fixtures of a wider scope."""
    home = root.with_name("home")
    home.mkdir(parents=True, exist_ok=True)
    is_global = {"local": False, "global": True}[cache]
    # Made-up packages differ from test to test under one name, and a test may empty or damage
    # its cache. Either would spoil the shared downloads.
    global_folder = home / ".yarn" / "berry" if registry or is_global else DOWNLOADS

    yarnrc = {"enableGlobalCache": is_global, **(yarnrc or {})}
    settings = {
        "globalFolder": str(global_folder),
        "npmRegistryServer": registry.url if registry else _npm_registry(),
        "unsafeHttpWhitelist": "127.0.0.1",
        "enableTelemetry": "0",
        "enableColors": "0",
        # Yarn turns these two on when it finds itself in CI.
        "enableImmutableInstalls": "0",
        **({"enableHardenedMode": "0"} if str(yarn).startswith("4") else {}),
    }
    project = YarnProject(
        root=root,
        cache=Path(
            os.path.normpath(
                root / yarnrc.get("globalFolder", global_folder) / "cache"
                if yarnrc["enableGlobalCache"]
                else root / yarnrc.get("cacheFolder", ".yarn/cache")
            )
        ),
        env=_environment(yarn, home, {k: v for k, v in settings.items() if k not in yarnrc}),
    )
    project.write(
        {
            "package.json": package_json,
            "yarn.lock": "",
            ".yarnrc.yml": "".join(f"{k}: {json.dumps(v)}\n" for k, v in yarnrc.items()),
            **(files or {}),
        }
    )
    if install:
        if is_global and not registry:
            _fill_from_downloads(project)
        project.yarn("install")
    return project


def _fill_from_downloads(project):
    """Yarn has no mirror behind its global cache, so copy the zips there from a trial install."""
    project.yarn("install", "--mode=skip-build", env={"YARN_GLOBAL_FOLDER": str(DOWNLOADS)})
    project.cache.mkdir(parents=True, exist_ok=True)
    for path in Project(project.root).read_manifest().archives.values():
        shutil.copy(path, project.cache)


def _environment(yarn, home, settings):
    if os.name == "nt":
        pytest.skip("needs Linux's Yarn; tests/wine has its like")
    tools = [TOOLS / name / "node_modules" / ".bin" for name in ("node", f"yarn{yarn}")]
    if not all(folder.is_dir() for folder in tools):
        pytest.fail(f"Node or Yarn {yarn} is missing from {TOOLS}; run scripts/setup")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("YARN_", "NPM_", "COREPACK_", "BERRY_", "NODE_OPTIONS"))
    }
    return {
        **inherited,
        **{"YARN_" + re.sub("([A-Z])", r"_\1", k).upper(): v for k, v in settings.items()},
        "HOME": str(home),
        "PATH": os.pathsep.join(map(str, [Path(sys.executable).parent, *tools, inherited["PATH"]])),
    }


@functools.cache
def _npm_registry():
    return (
        os.environ.get("YARN_NPM_REGISTRY_SERVER")
        or subprocess.check_output(["npm", "config", "get", "registry"], text=True).strip()
    )
