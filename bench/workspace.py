"""The prepared projects and programs. Each is made on first need, and kept for later runs."""

import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

BENCH = Path(__file__).resolve().parent
TOOLS = (BENCH.parent / ".tools").resolve()
WORK = TOOLS / "bench"
SOURCE = BENCH / "project"
ZIPOVERLAY = Path(sys.executable).with_name("zipoverlay")

RATARMOUNT = "ratarmount==1.3.0"
COMPRESSION = {"stored": "0", "mixed": "mixed"}


def say(message):
    print(f"bench: {message}", file=sys.stderr, flush=True)


def prepared(name, build, recipe=""):
    """A folder that `build` has filled. It is made anew when `recipe` changes."""
    folder, stamp = WORK / name, WORK / f"{name}.ready"
    if not (folder.is_dir() and stamp.exists() and stamp.read_text() == recipe):
        say(f"preparing {name}")
        stamp.unlink(missing_ok=True)
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        build(folder)
        # Writing all that back would otherwise fall into the first timings.
        subprocess.run(["sync", "--file-system", folder], check=True)
        stamp.write_text(recipe)
    return folder


@contextmanager
def scratch():
    """An empty folder on the same disk as the projects."""
    (WORK / "scratch").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK / "scratch") as folder:
        yield Path(folder)


@functools.cache
def environment():
    tools = [TOOLS / name / "node_modules/.bin" for name in ("node", "yarn4")]
    foreign = ("YARN_", "NODE_OPTIONS", "PYTHONDONTWRITEBYTECODE")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(foreign)},
        "PATH": os.pathsep.join([str(ZIPOVERLAY.parent), *map(str, tools), os.environ["PATH"]]),
        "YARN_GLOBAL_FOLDER": str(WORK / "yarn-global"),
        "YARN_ENABLE_MIRROR": "0",
        "YARN_ENABLE_TELEMETRY": "0",
        "XDG_CACHE_HOME": str(WORK / "cache"),
        "XDG_STATE_HOME": str(WORK / "state"),
        "ESLINT_USE_FLAT_CONFIG": "false",  # Or ESLint finds the configuration of this checkout.
    }


def registry():
    asked = ["npm", "config", "get", "registry"]
    chosen = os.environ.get("YARN_NPM_REGISTRY_SERVER")
    return chosen or subprocess.check_output(asked, text=True).strip()


def project_recipe(source=SOURCE):
    files = (source / name for name in ("package.json", "yarn.lock"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


@functools.cache
def project(name):
    """An installed project with a cache of its own.

    The main one has "stored" or "mixed" zips, and "esm" is the one of ES modules.
    """
    source = source_of(name)

    def install(root):
        shutil.copytree(source, root, dirs_exist_ok=True)
        settings = f"enableGlobalCache: false\ncompressionLevel: {COMPRESSION.get(name, 0)}\n"
        (root / ".yarnrc.yml").write_text(settings)
        online = {
            "YARN_NPM_REGISTRY_SERVER": registry(),
            # The lockfile's checksums are those of stored zips.
            "YARN_ENABLE_IMMUTABLE_INSTALLS": "0",
            "YARN_ENABLE_HARDENED_MODE": "0",
        }
        command = ["yarn", "install"]
        subprocess.run(command, cwd=root, env=environment() | online, stdout=2, check=True)

    return _with_programs(prepared(name, install, project_recipe(source)), source)


@functools.cache
def clone(name, purpose):
    """Another copy of `project(name)`, which is kept as its user leaves it."""
    source, ignore = source_of(name), shutil.ignore_patterns("view", "overlay", "zipoverlay")

    def copy(root):
        options = {"ignore": ignore, "copy_function": link_zips, "dirs_exist_ok": True}
        shutil.copytree(project(name), root, **options)

    return _with_programs(prepared(f"{name}-{purpose}", copy, project_recipe(source)), source)


def link_zips(source, target):
    """A `copy_function` that shares the zips, and so their place in the page cache."""
    (os.link if source.endswith(".zip") else shutil.copy2)(source, target)


def source_of(name):
    return BENCH / "esm-project" if name == "esm" else SOURCE


def _with_programs(root, source):
    programs = shutil.ignore_patterns("package.json", "yarn.lock")
    return shutil.copytree(source, root, ignore=programs, dirs_exist_ok=True)


def cache(zips):
    return project(zips) / ".yarn/cache"


@functools.cache
def archives(zips):
    """Each zip by its identity. Reading them through puts them into the page cache."""
    found = {identity(path.name): path for path in sorted(cache(zips).glob("*.zip"))}
    for path in found.values():
        path.read_bytes()
    return found


def identity(name):
    """A zip's name without its last part, which tells how it is compressed."""
    return name.rpartition("-")[0]


@functools.cache
def listing():
    """The size of each file, by archive and name."""
    sizes = {}
    for archive, path in archives("stored").items():
        with zipfile.ZipFile(path) as opened:
            sizes[archive] = {e.filename: e.file_size for e in opened.infolist() if not e.is_dir()}
    return sizes


@functools.cache
def unzipped():
    """A folder for each zip, named as in the view."""

    def extract(folder):
        for path in archives("stored").values():
            with zipfile.ZipFile(path) as opened:
                opened.extractall(folder / path.stem)

    return prepared("unzipped", extract, project_recipe())


def ratarmount():
    """In an environment of its own, so that its dependencies cannot change zipoverlay's speed."""

    def install(folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, RATARMOUNT], check=True)

    return prepared("ratarmount", install, f"{RATARMOUNT} {WORK}") / "bin/ratarmount"
