"""The packages in dist/, installed as users do, with no Python on PATH and no network.

It is no part of the suite, as it needs `scripts/package` first. It needs nothing else of the
checkout, and runs on any platform that has pytest, Node, npm and Yarn:

    python -m pytest --noconftest tests/npm/built.py
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.remote.serving import Server
from tests.support.registry import Registry

ROOT = Path(__file__).parents[2]
PACKED = sorted(ROOT.glob("dist/zipoverlay*.tgz"))
HAS_FUSE = sys.platform == "linux" and os.access("/dev/fuse", os.R_OK | os.W_OK)
EDIT = "fs.writeFileSync(require.resolve('leaf'), 'module.exports = `edited`')"
PRINT = "console.log(require('leaf'))"

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals or a pty")
with_fuse = pytest.mark.skipif(not HAS_FUSE, reason="needs FUSE")
backends = pytest.mark.parametrize("backend", [pytest.param("fuse", marks=with_fuse), "copy"])


class Site:
    """A folder, and the environment of the commands that are run there."""

    def __init__(self, root, env):
        self.root, self.env = root, env

    def command(self, *words):
        return [shutil.which(words[0], path=self.env["PATH"]), *map(str, words[1:])]

    def run(self, *words, status=0, **added):
        options = {"cwd": self.root, "env": self.env | added, "input": "", "timeout": 180}
        done = subprocess.run(self.command(*words), capture_output=True, text=True, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def start(self, *words, **options):
        return subprocess.Popen(self.command(*words), cwd=self.root, env=self.env, **options)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def path_without_python(folder):
    tools = [ROOT / f".tools/{name}/node_modules/.bin" for name in ("node", "yarn4")]
    folders = [each for each in (*tools, *map(Path, os.get_exec_path())) if each.is_dir()]
    if os.name != "posix":
        return [each for each in folders if not any(each.glob("python*"))]
    folder.mkdir()
    for program in (file for each in folders for file in each.iterdir()):
        link = folder / program.name
        if not (program.name.startswith(("python", "zipoverlay")) or link.is_symlink()):
            link.symlink_to(program)
    return [folder]


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    assert len(PACKED) >= 2, "run scripts/package first"
    home = tmp_path_factory.mktemp("home")
    with Registry() as registry:
        registry.publish("leaf")
        for file in PACKED:
            registry.publish_packed(file.read_bytes())
        yield {name: value for name, value in os.environ.items() if "YARN_" not in name} | {
            "PATH": os.pathsep.join(map(str, path_without_python(home / "bin"))),
            "YARN_NPM_REGISTRY_SERVER": registry.url,
            "YARN_UNSAFE_HTTP_WHITELIST": "127.0.0.1",
            "YARN_GLOBAL_FOLDER": str(home / "yarn"),
            "YARN_ENABLE_TELEMETRY": "0",
            "YARN_ENABLE_HARDENED_MODE": "0",
            "YARN_ENABLE_IMMUTABLE_INSTALLS": "0",
        }


@pytest.fixture(scope="session")
def installed(environment, tmp_path_factory):
    """The `node_modules` that npm has put the files into."""
    site = Site(tmp_path_factory.mktemp("npm") / "a é", environment)
    site.root.mkdir()
    (site.root / "package.json").write_text("{}")
    site.run("npm", "install", "--offline", "--no-audit", *PACKED)
    return site.root / "node_modules"


@pytest.fixture
def bare(environment, tmp_path):
    """A Yarn project on a machine that has no zipoverlay."""
    site = Site(tmp_path.resolve() / "app", environment)
    site.root.mkdir()
    (site.root / "package.json").write_text(json.dumps({"dependencies": {"leaf": "1.0.0"}}))
    (site.root / "yarn.lock").touch()
    (site.root / "print.js").write_text(PRINT)
    (site.root / "edit.js").write_text(f"const fs = require('fs'); {EDIT}")
    site.run("yarn", "install")
    return site


@pytest.fixture
def project(bare, installed):
    site = Site(
        bare.root, bare.env | {"PATH": f"{installed / '.bin'}{os.pathsep}{bare.env['PATH']}"}
    )
    yield site
    site.start("zipoverlay", "unmount", "--force").wait(60)


def test_the_packages_run_no_script_and_carry_licences(installed):
    (program,) = installed.glob("zipoverlay-*")
    for folder in (program, installed / "zipoverlay"):
        assert "scripts" not in json.loads((folder / "package.json").read_bytes())
    for name in ("python", "libarchive", "libgit2", "openssl", "requests", "pyinstaller"):
        assert (program / f"licences/{name}.txt").stat().st_size > 500


@backends
def test_an_edit_is_kept_shown_and_exported(project, backend, tmp_path):
    run = "zipoverlay", "run", "--backend", backend, "--"
    project.run(*run, "yarn", "node", "edit.js")
    assert project.run(*run, "yarn", "node", "print.js") == "edited\n"
    assert "+module.exports = `edited`" in project.run("zipoverlay", "diff")
    for name in ("a.zip", "a.tar.gz"):
        project.run("zipoverlay", "export", tmp_path / name)
    with zipfile.ZipFile(tmp_path / "a.zip") as zipped, tarfile.open(tmp_path / "a.tar.gz") as tar:
        member = "node_modules/leaf/index.js"
        assert zipped.read(member) == tar.extractfile(member).read() == b"module.exports = `edited`"


def test_every_command_loads(project):
    listed = project.run("zipoverlay", "--help").partition("Commands:\n")[2].splitlines()
    assert {"run", "enable", "export", "fetch"} <= {line.split()[0] for line in listed}
    assert "libarchive: 3." in project.run("zipoverlay", "doctor")


def test_a_remote(project, tmp_path):
    project.env |= {"YARN_ENABLE_GLOBAL_CACHE": "0"}
    project.run("yarn", "install")
    with Server((project.root / ".yarn/cache").rename(tmp_path / "served")) as server:
        run = "zipoverlay", "run", "--remote", server.url, "--"
        assert project.run(*run, "node", "-r", "./.pnp.cjs", "print.js") == "leaf@1.0.0\n"


@pytest.mark.parametrize("libraries", [{}, {"LD_LIBRARY_PATH": "/opt/a:/opt/b"}])
def test_the_command_gets_the_users_environment(project, libraries):
    (project.root / "env.js").write_text("console.log(JSON.stringify(process.env))")
    added = {"VIRTUAL_ENV": "/opt/venv", "PYTHONHOME": "/nowhere", "LC_ALL": "C", **libraries}
    direct = json.loads(project.run("node", "env.js", **added))
    wrapped = json.loads(project.run("zipoverlay", "run", "--", "node", "env.js", **added))
    del wrapped["YARN_PLUGINS"], wrapped["ZIPOVERLAY_SERVER"]
    if os.name == "posix":
        assert wrapped == direct
    else:  # npm's launcher is a batch file, which sets some of its own.
        assert not [name for name in wrapped if "PYI" in name]
        assert all(wrapped[name] == value for name, value in added.items())


def test_the_exit_status(project):
    (project.root / "exit.js").write_text("process.exit(42)")
    project.run("zipoverlay", "run", "--", "node", "exit.js", status=42)


@posix_only
def test_a_signal_reaches_the_command_and_its_death_the_caller(project):
    command = "zipoverlay", "run", "--", "sh", "-c", "echo ready; exec sleep 100"
    with project.start(*command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM


@posix_only
def test_the_terminal_and_ctrl_c(project):
    script = "trap 'exit 7' INT; test -t 0 -a -t 1 && echo ready; while :; do sleep 0.1; done"
    ours, theirs = os.openpty()
    command = "zipoverlay", "run", "--", "sh", "-c", script
    with (
        project.start(*command, preexec_fn=lambda: os.login_tty(theirs)) as process,
        open(ours, "r+b", buffering=0) as terminal,
    ):
        os.close(theirs)
        assert b"ready\r\n" in iter(terminal.readline, b"")
        terminal.write(b"\x03")
        assert process.wait(60) == 7


@posix_only
@backends
def test_the_guardian_tidies_up_after_a_killed_server(project, backend):
    manifest = project.root / ".pnp.cjs"
    before = manifest.read_bytes()
    project.run("zipoverlay", "mount", "--backend", backend)
    assert manifest.read_bytes() != before
    os.kill(json.loads(project.run("zipoverlay", "status", "--json"))["server"]["pid"], 9)

    def is_restored():
        with suppress(OSError):
            return manifest.read_bytes() == before

    eventually(is_restored)


@backends
@pytest.mark.parametrize("linker", ["pnp", "node-modules", "pnpm"])
def test_as_a_development_dependency(bare, linker, backend, tmp_path):
    bare.env = bare.env | {"ZIPOVERLAY_BACKEND": backend}
    (bare.root / ".yarnrc.yml").write_text(f"nodeLinker: {linker}\n")
    bare.run("yarn", "add", "--dev", "zipoverlay")
    bare.run("yarn", "zipoverlay", "enable")

    teammate = Site(tmp_path.resolve() / "clone", bare.env)
    untracked = ".pnp.*", "node_modules", "unplugged", "install-state.gz", "view", "zipoverlay"
    ignored = shutil.ignore_patterns(*untracked)
    shutil.copytree(bare.root, teammate.root, ignore=ignored)
    teammate.run("yarn", "install")
    teammate.run("yarn", "node", "edit.js")
    assert teammate.run("yarn", "node", "print.js") == "edited\n"
    assert "+module.exports = `edited`" in teammate.run("yarn", "zipoverlay", "diff")
    teammate.run("yarn", "zipoverlay", "unmount")
