"""Commands, flags, exit codes, environment variables and JSON fields."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.released.projects import cli

MOUNTING = (
    "--overlay=DIR --remote=URL --allow-unverified --node-modules --node-modules=isolated "
    "--node-modules=hoisted --read-only --allow-other"
)
FLAGS = {
    "run": MOUNTING,
    "mount": f"{MOUNTING} --foreground",
    "unmount": "--force",
    "fetch": "--remote=URL --allow-unverified",
    "status": "--json --exit-code --verbose -v --overlay=DIR",
    "diff": "--stat --color=auto --color=always --color=never --overlay=DIR",
    "patch": "--save -s --overlay=DIR",
    "reset": "--all --dry-run -n --yes -y --overlay=DIR",
    "path": "",
    "export": "--workspace=NAME -wNAME --production --package-map --force --overlay=DIR",
    "gc": "--dry-run -n --force --overlay=DIR",
    "gitignore": "--print --check",
    "doctor": "--fix --overlay=DIR",
    "completion": "",
}


def status_of(project, *words, **options):
    return cli(project, *words, check=False, **options).returncode


@pytest.mark.parametrize("command", FLAGS)
def test_flags(released_project, command):
    """A flag that is unknown, or that takes another number of values, fails before the help."""
    printed = cli(released_project, command, *FLAGS[command].split(), "-h", "--help").stdout
    assert f"zipoverlay {command} " in printed


def test_version_and_help(released_project):
    assert re.fullmatch(r"zipoverlay \d+\.\d+\S*\n", cli(released_project, "--version").stdout)
    assert set(cli(released_project, "--help").stdout.split()) >= set(FLAGS)


def test_arguments_and_results(project, tmp_path):
    view = project.root / ".yarn/view/.packages" / project.zip_of("plain").stem
    assert cli(project, "path", "plain@1.0.0").stdout == f"{view}/node_modules/plain\n"
    assert cli(project, "diff", "edited", "index.js", "bin.js").stdout.count("diff --git") == 2

    cli(project, "export", "--workspace", "app", tmp_path / "app")
    assert "changed" in (tmp_path / "app/node_modules/edited/index.js").read_text()
    assert (tmp_path / "app/.zipoverlay-export").exists()
    for name, magic in {"a.zip": b"PK", "a.tar.gz": b"\x1f\x8b", "a.tgz": b"\x1f\x8b"}.items():
        cli(project, "export", tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(magic)

    cli(project, "patch", "--save", "edited", "index.js")
    (patch,) = (project.root / ".yarn/patches").iterdir()
    assert "+module.exports = 'changed';" in patch.read_text()
    assert patch.name in (project.root / "package.json").read_text()

    cli(project, "reset", "edited", "index.js", "bin.js")
    assert cli(project, "diff", "edited", "index.js", "bin.js").stdout == ""


def test_a_plain_mount(project, tmp_path):
    cli(project, "mount", project.cache, tmp_path / "mounted")
    try:
        index = (
            tmp_path / "mounted" / project.zip_of("edited").name / "node_modules/edited/index.js"
        )
        assert "changed" in index.read_text()
    finally:
        cli(project, "unmount", tmp_path / "mounted")
    assert not index.exists()


def test_exit_codes(clean):
    clean.run("git", "init")
    clean.write({"not-executable": ""})
    expected = {
        "status --exit-code": 0,
        "unmount": 0,
        "gc": 0,
        "gitignore --check": 1,
        "path unknown": 1,
        "fetch": 1,
        "unknown": 2,
        "status --unknown": 2,
        "run": 2,
        "completion unknown": 2,
        "run -- ./not-executable": 126,
        "run -- not-found": 127,
    }
    assert {line: status_of(clean, *line.split()) for line in expected} == expected
    assert status_of(clean, "run", "sh", "-c", "exit 42") == 42
    assert status_of(clean, "run", "sh", "-c", "kill $$") == -signal.SIGTERM
    assert status_of(clean, "gitignore") == status_of(clean, "gitignore", "--check") == 0
    assert status_of(clean, "doctor") == 0
    (clean.root / ".pnp.cjs").unlink()
    assert status_of(clean, "doctor") == status_of(clean, "status") == 1


def test_exit_codes_with_changes(project):
    assert (status_of(project, "status"), status_of(project, "status", "--exit-code")) == (0, 1)
    start = partial(subprocess.Popen, cwd=project.root, env=project.env, stderr=subprocess.PIPE)

    reader, writer = os.pipe()
    os.close(reader)
    with start(["zipoverlay", "diff"], stdout=writer) as process:
        os.close(writer)
        assert (process.stderr.read(), process.wait()) == (b"", 141)

    terminal, stdin = os.openpty()
    with start(["zipoverlay", "reset", "edited"], stdin=stdin) as process:
        os.write(terminal, b"n\n")
        assert process.wait() == 1
    os.close(terminal)
    os.close(stdin)


def test_the_json_of_a_mounted_project(project):
    state = json.loads(cli(project, "run", "--read-only", "zipoverlay", "status", "--json").stdout)
    assert state["mounted"] is True and isinstance(state["server"]["pid"], int)
    overlay = str(project.root / ".yarn/overlay")
    released = {"overlay": overlay, "read_only": True, "remote": None, "kept": False, "runs": 1}
    assert state["server"].items() >= released.items()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_scripts(released_project, shell):
    assert "zipoverlay" in cli(released_project, "completion", shell).stdout


def test_the_runtime_folder(clean, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run", numbered=True)
    done = cli(clean, "run", "ls", folder, env={"ZIPOVERLAY_RUNTIME_DIR": str(folder)})
    assert ".log" in done.stdout


@pytest.mark.parametrize(("setting", "coloured"), [("", True), ("NO_COLOR=1", False)])
def test_colour(project, setting, coloured):
    terminal, stdout = os.openpty()
    command = ["env", "-u", "NO_COLOR", "TERM=xterm", *setting.split(), "zipoverlay"]
    command += ["diff", "edited", "index.js"]
    subprocess.run(command, cwd=project.root, env=project.env, stdout=stdout, check=True)
    assert (b"\x1b[" in os.read(terminal, 4096)) == coloured
    os.close(terminal)
    os.close(stdout)


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.authorizations.append(self.headers["Authorization"])
        self.server.asked.set()
        self.server.answering.wait(60)
        with suppress(ConnectionError):  # A test has interrupted the download.
            super().do_GET()

    def log_message(self, *_):
        """Keep requests out of the tests' output."""


@pytest.fixture
def remote(clean, tmp_path):
    """Serves the project's cache, which is moved away."""
    handler = partial(_Handler, directory=shutil.move(clean.cache, tmp_path / "served"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.authorizations, server.asked = [], threading.Event()
        server.answering = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.env = {"ZIPOVERLAY_REMOTE": server.url, "no_proxy": "127.0.0.1"}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.answering.set()
        server.shutdown()


def test_the_variables_of_a_remote(clean, remote):
    def fetch(**variables):
        env = remote.env | {f"ZIPOVERLAY_{name}": value for name, value in variables.items()}
        return status_of(clean, "fetch", "plain", env=env)

    assert fetch(REMOTE_TIMEOUT="0.05") == 1
    remote.answering.set()
    assert fetch(REMOTE_MAX_BYTES="10") == 1
    lockfile = clean.root / "yarn.lock"
    lockfile.write_text(re.sub("  checksum: .*\n", "", lockfile.read_text()))
    assert fetch() == 1
    assert fetch(ALLOW_UNVERIFIED="1", REMOTE_TOKEN="secret") == 0
    assert remote.authorizations[-1] == "Bearer secret" and clean.zip_of("plain").exists()


def test_the_exit_code_of_ctrl_c(clean, remote):
    with subprocess.Popen(
        ["zipoverlay", "fetch"],
        cwd=clean.root,
        env=clean.env | remote.env,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert remote.asked.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
