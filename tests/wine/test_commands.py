"""The commands, as Windows programs under Wine. Linux's Yarn installs, and Linux reads along."""

import json
import os
import stat
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.yarn import TOOLS as YARN_TOOLS
from zipoverlay import OverlayFS

TOOLS = Path(os.environ["ZIPOVERLAY_WINE"])


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


PYTHON = windows_path(TOOLS / "python" / "python.exe")
YARN = windows_path(YARN_TOOLS / "yarn4/node_modules/@yarnpkg/cli-dist/bin/yarn.js")
# Node cannot write to a pipe of Linux's. This also waits for all who have inherited its own pipes.
RELAY = """
import json, subprocess, sys
done = subprocess.run(sys.argv[2:], input=b"", capture_output=True)
with open(sys.argv[1], "w") as file:
    json.dump([done.returncode, done.stdout.decode(), done.stderr.decode()], file)
"""
EDIT = """
const fs = require("fs"), file = (name) => require.resolve(`left/${name}`);
fs.writeFileSync(file("index.js"), "module.exports = 'édité';\\n");
fs.appendFileSync(file("tool.js"), "// more\\n");
fs.mkdirSync(file("index.js").replace("index.js", "lib"));
fs.writeFileSync(file("index.js").replace("index", "lib/名"), "new\\n");
fs.unlinkSync(file("gone.js"));
"""
SHOW = """
import("peer").then((peer) => console.log(require("left"), require("left/aux"), peer.default));
"""


class Windows:
    def __init__(self, project):
        self.project = project
        self.root = project.root
        # Wine passes on no HOME or PATH, but would pass on Linux's spelling of Yarn's folders.
        self.env = {**project.env, "HOME": os.environ["HOME"]}
        self.env["YARN_GLOBAL_FOLDER"] = windows_path(project.env["YARN_GLOBAL_FOLDER"])
        self.env["WINEPATH"] = ";".join(map(windows_path, (TOOLS / "node", self.root.parent)))

    def run(self, *words, status=0, env=None):
        result = self.root.with_name("result")
        subprocess.run(
            [os.environ["WINELOADER"], PYTHON, "-S", "-c", RELAY, windows_path(result), *words],
            cwd=self.root,
            env={**self.env, **(env or {})},
            check=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL),
        )
        code, out, self.errors = json.loads(result.read_bytes())
        assert code == status, out + self.errors
        return out

    def __call__(self, *words, **options):
        return self.run(PYTHON, "-m", "zipoverlay", *words, **options)

    def node(self, script, *options):
        return self("run", *options, "--", "node", "-r", "./.pnp.cjs", script)

    def install_for_all_projects(self):
        """Put zipoverlay where npm would, for Yarn's plugin to find. Returns its launcher."""
        launcher = self.root.parent / "node_modules" / "zipoverlay" / "zipoverlay.js"
        launcher.parent.mkdir(parents=True)
        launcher.write_text(
            f"process.exit(require('child_process').spawnSync({json.dumps(PYTHON)},"
            "['-m', 'zipoverlay', ...process.argv.slice(2)], {stdio: 'inherit'}).status)"
        )
        return launcher


@pytest.fixture
def cache():
    return "local"


@pytest.fixture
def windows(make_project, registry, cache):
    files = {
        "index.js": "module.exports = 'zipped';\n",
        "tool.js": "#!/usr/bin/env node\nconsole.log('tool');\n",
        "gone.js": "gone\n",
        "aux.js": "module.exports = 'aux';\n",
        "what?.js": "impossible\n",
    }
    registry.publish("left", files=files, bin={"tool": "tool.js"})
    peer = {"index.js": "import left from 'left'; export default `peer:${left}`;\n"}
    registry.publish("peer", files=peer, type="module", peerDependencies={"left": "*"})
    wanted = {"name": "app", "dependencies": {"left": "1.0.0", "peer": "1.0.0"}}
    scripts = {"edit.js": EDIT, "show.js": SHOW}
    windows = Windows(make_project(wanted, scripts, folder="mon appli é", cache=cache))
    yield windows
    if (windows.root / ".yarn/view/.ready").exists():
        windows("unmount", "--force")


@pytest.mark.parametrize("cache", ["global"])
def test_an_edit_lasts_and_linux_reads_it(windows):
    project, manifest = windows.project, (windows.root / ".pnp.cjs").read_bytes()
    windows.node("edit.js")
    assert "what?.js: this disk cannot have that name" in windows.errors
    assert windows.node("show.js") == "édité aux peer:édité\n"
    assert (windows.root / ".pnp.cjs").read_bytes() == manifest

    diff = windows("diff", "left")
    assert "+module.exports = 'édité';\n" in diff
    assert diff.count("diff --git") == 4
    assert "old mode" not in diff
    assert project.run("zipoverlay", "diff", "left").stdout == diff
    with OverlayFS.for_project(windows.root) as fs:
        assert stat.S_IMODE((fs.package("left") / "tool.js").stat().st_mode) == 0o755


@pytest.fixture
def with_tree(windows):
    """Installed by Windows's Yarn on the `node-modules` linker, and then edited."""
    windows.install_for_all_projects()
    windows.project.run("zipoverlay", "enable", "--node-modules=npm")
    windows.run("node", YARN, "install")
    windows.run("node", "edit.js")
    return windows


def test_yarns_node_modules_linker_gets_a_copy(with_tree):
    assert (with_tree.root / ".yarn/zipoverlay/copy/state.json").exists()
    assert (with_tree.root / "node_modules/.bin/tool.cmd").exists()
    assert with_tree("diff", "left").count("diff --git") == 4


@pytest.mark.long
def test_a_copied_tree_outlives_an_install_and_follows_a_reset(with_tree):
    with_tree.run("node", YARN, "install")
    assert "edits to left" in with_tree.errors
    assert with_tree.run("node", "show.js") == "édité aux peer:édité\n"
    with_tree("reset", "left", "--yes")
    assert with_tree.run("node", "show.js") == "zipped aux peer:zipped\n"


@pytest.mark.long
def test_windows_and_linux_take_turns_on_one_copy(windows):
    linux = ("zipoverlay", "run", "--backend=copy", "--", "yarn", "node")
    windows.node("show.js")
    mode = "require('fs').statSync(require.resolve('left/tool.js')).mode.toString(8)"
    assert windows.project.run(*linux, "-p", mode).stdout == "100755\n"
    windows.project.run(*linux, "edit.js")
    diff = windows.project.run("zipoverlay", "diff").stdout
    assert windows.node("show.js") == "édité aux peer:édité\n"
    assert windows("diff") == diff
    assert windows.project.run("zipoverlay", "diff").stdout == diff


@pytest.mark.long
def test_a_mount_follows_other_commands(windows):
    windows("mount")
    folder = windows("path", "left").strip()
    assert folder.startswith(windows_path(windows.root))
    windows.run("node", "-r", "./.pnp.cjs", "edit.js")
    assert "lib/名.js" in windows("status")
    windows("reset", "left", rf"{folder}\index.js", "--yes")
    assert windows.node("show.js") == "zipped aux peer:zipped\n"
    windows("unmount")
    assert b"zipoverlay" not in (windows.root / ".pnp.cjs").read_bytes()


@pytest.mark.long
def test_a_killed_server_is_cleared_up_after(windows):
    windows("mount")
    script = (
        "from zipoverlay import system; from zipoverlay.server import client; import os;"
        r"system.kill_process(client.describe(os.path.abspath('.yarn/view'))['pid'])"
    )
    windows.run(PYTHON, "-c", script)
    while b"zipoverlay" in (windows.root / ".pnp.cjs").read_bytes():
        time.sleep(0.1)
    assert windows.node("show.js") == "zipped aux peer:zipped\n"


@pytest.mark.long
def test_the_other_commands(windows):
    windows.node("edit.js")
    assert json.loads(windows("status", "--json"))
    assert "copy" in windows("doctor")
    windows("gitignore")
    windows("export", "../out", status=1)
    assert "what?.js" in windows.errors
    library = "import zipoverlay; fs = zipoverlay.OverlayFS.for_project()"
    windows.run(PYTHON, "-c", f"{library}; (fs.package('left') / 'what?.js').unlink(); fs.close()")
    windows("export", "../out")
    out = windows.root.parent / "out" / "node_modules"
    assert (out / "left/lib/名.js").read_bytes() == b"new\n"
    windows("gc")
    windows("patch", "left", "--save")
    windows("reset", "left", "--yes")
    windows.project.yarn("install")
    assert windows.project.yarn("node", "show.js").stdout == "édité aux peer:édité\n"
    windows("run", "--", "no-such-command", status=127)


@pytest.mark.long
def test_yarns_plugin_reaches_the_server_by_its_pipe(windows):
    windows.node("edit.js")
    windows("enable")
    launcher = windows.install_for_all_projects()
    try:
        assert ".packages" in windows.run("node", YARN, "bin", "tool")
        launcher.unlink()
        assert ".packages" in windows.run("node", YARN, "bin", "tool")
    finally:
        windows("unmount")


@pytest.mark.long
def test_a_layout_says_that_it_needs_junctions(windows):
    windows("run", "--node-modules", "--", "node", "show.js", status=1)
    assert "no junctions" in windows.errors.splitlines()[-1]
    assert not (windows.root / "node_modules").exists()
    assert windows.node("show.js") == "zipped aux peer:zipped\n"
