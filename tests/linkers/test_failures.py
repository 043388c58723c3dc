"""An install that is killed, meets another, or fills the disk.

`LINKER_KILLS=20` adds that many kills at random times to each test of kills.
"""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from random import Random

import pytest

from tests.linkers.checkouts import STOCK, assert_same_tree, differences
from tests.linkers.small import changed, edit, is_edited
from tests.support.mounts import eventually
from zipoverlay.project.trees import TreeService
from zipoverlay.server.plan import Options, project_plan
from zipoverlay.yarn.project import PLUGIN_PATH, Project

MARKER = ".yarn/zipoverlay/linking"
LOCK = ".yarn/zipoverlay/link.lock"
RANDOM_KILLS = int(os.environ.get("LINKER_KILLS", "0"))


@contextmanager
def started(checkout, *arguments):
    """Yarn, with all that it has started but a server, is killed at the end of the block."""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    options = {"cwd": checkout.root, "env": checkout.env, "start_new_session": True}
    with subprocess.Popen(["yarn", *arguments], **options, **streams) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if (checkout.root / LOCK).exists():  # The helper may be in a system call that takes long.
        checkout.run("flock", LOCK, "true")


def test_either_yarn_completes_a_killed_install(small, registry, linker, backend):
    registry.publish("a", "3.0.0", {"large": bytes(20 << 20), "last": "last"})
    stock, ours = small(linker), small(linker, backend)
    edit(stock, "b"), edit(ours, "b")
    trees = {}
    for version in ("3.0.0", "1.0.0"):
        stock.yarn("up", f"a@{version}")
        trees[version] = stock.tree()

    marker, large = ours.root / MARKER, ours.root / "node_modules/a/large"
    random = Random(1)
    moments = [(marker, 0, {}), (large, 0, STOCK)]
    moments += [
        (marker, random.random() ** 2, random.choice([STOCK, {}])) for _ in range(RANDOM_KILLS)
    ]
    for sign, delay, env in moments:
        ours.yarn("up", "a@3.0.0", "--mode=update-lockfile")
        with started(ours, "install") as install:
            while install.poll() is None and not sign.exists():
                time.sleep(0.001)
            time.sleep(delay)
        ours.yarn("install", env=env)
        about = f"{delay} s after {sign.name}, {env}"
        found = differences(trees["3.0.0"], ours.tree())
        # Stock Yarn may have unpacked the edited package again.
        assert [path for path in found if not (env and path.endswith("index.js"))] == [], about
        ours.yarn("up", "a@1.0.0")
        assert_same_tree(trees["1.0.0"], ours.tree(), about)
    assert changed(ours) == ["b"]


KILL_AT_SEAL = """
import os, sys
def kill(event, arguments):
    if event == "open" and "install" in sys.argv and "w" in str(arguments[1]):
        if os.path.basename(os.path.dirname(str(arguments[0]))) == "node_modules":
            os.close(os.open(arguments[0], os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
            os.kill(os.getpid(), 9)
sys.addaudithook(kill)
"""


@pytest.mark.parametrize("linker", ["node-modules", "pnpm"])
@pytest.mark.parametrize("backend", ["copy", "fuse"])
def test_a_kill_as_the_seal_is_written_leaves_no_empty_one(small, linker, backend):
    stock, ours = small(linker), small(linker, backend, install=False)
    ours.write({"../killer/sitecustomize.py": KILL_AT_SEAL})
    env = {"PYTHONPATH": str(ours.root.with_name("killer"))}
    assert ours.yarn("install", env=env, check=False).returncode == 1
    ours.yarn("install", env=STOCK)
    assert_same_tree(stock.tree(), ours.tree())


def test_an_edit_after_a_killed_install_is_kept(small, linker):
    ours = small(linker, "copy")
    ours.yarn("up", "c@1.0.0", "--mode=update-lockfile")
    with started(ours, "install") as install:
        while install.poll() is None and not (ours.root / MARKER).exists():
            time.sleep(0.001)
    edit(ours)
    ours.yarn("install")
    assert is_edited(ours)
    assert changed(ours) == ["a"]


def test_a_second_install_is_refused(small, linker, backend):
    stock, ours = small(linker), small(linker, backend)
    edit(stock), edit(ours)
    gate = ours.root.with_name("gate")
    # A plugin that holds the first install up, just before it links.
    hook = f"""async validateProject() {{
        if (!fs.existsSync("{gate}")) fs.writeFileSync("{gate}", ""); else return;
        while (fs.existsSync("{gate}")) await new Promise((go) => setTimeout(go, 20));
    }}"""
    plugin = ours.root.with_name("gate.cjs")
    plugin.write_text(
        'const fs = require("fs");'
        f'module.exports = {{name: "gate", factory: () => ({{hooks: {{{hook}}}}})}};'
    )
    ours.env["YARN_PLUGINS"] = str(plugin)
    with started(ours, "up", "c@1.0.0") as first:
        eventually(gate.exists)
        eventually(lambda: ours.run("flock", "-n", LOCK, "true", check=False).returncode)
        second = ours.yarn("install", check=False)
        gate.unlink()
        assert first.wait(60) == 0
    assert second.returncode == 1
    assert "another install is at work" in second.stdout
    stock.yarn("up", "c@1.0.0")
    assert_same_tree(stock.tree(), ours.tree())


_ON_A_VOLUME = """
set -eu
mkdir node_modules
mount -n -t tmpfs -o size=1m volume node_modules
trap 'zipoverlay unmount --force' EXIT
yarn install
echo '// edited' >> node_modules/b/index.js
"""


@pytest.mark.needs("namespaces")
def test_a_full_disk_is_named_and_loses_nothing(small, registry, linker):
    """`node_modules` is a disk of its own, as a container's volume is."""
    registry.publish("a", "3.0.0", {"large": bytes(2 << 20)})
    ours = small(linker, "copy", install=False)
    script = """
        yarn up a@3.0.0 > failure 2>&1 && exit 1
        test ! -e node_modules/.yarn-state.yml -a ! -e node_modules/a/large
        mount -n -o remount,size=8m volume node_modules
        yarn install
        test $(wc -c < node_modules/a/large) = 2097152
        tail -1 node_modules/b/index.js > last
        zipoverlay reset b --yes
        tail -1 node_modules/b/index.js >> last
    """
    ours.run("unshare", "--map-root-user", "--mount", "sh", "-c", _ON_A_VOLUME + script)
    assert "the disk is full" in ours.read("failure")
    assert ours.read("last") == "// edited\n// line\n"


@pytest.mark.needs("namespaces", "fuse")
def test_a_mount_covers_a_volume(small):
    ours = small("node-modules", "fuse", install=False)
    script = "yarn up a@2.0.0; zipoverlay disable; tail -1 node_modules/b/index.js > last"
    ours.run("unshare", "--map-root-user", "--mount", "sh", "-c", _ON_A_VOLUME + script)
    assert ours.read("last") == "// edited\n"


@pytest.mark.needs("fuse")
def test_a_file_that_another_container_has_just_made_can_be_opened(small):
    ours = small("node-modules", "fuse")
    ours.zipoverlay("unmount")
    log = ours.root / "node_modules/.log"
    under = os.open(log.parent, os.O_RDONLY)
    try:
        ours.yarn("install")
        assert ours.mounts() and not log.exists()
        os.close(os.open(".log", os.O_CREAT, 0o644, dir_fd=under))
    finally:
        os.close(under)
    log.write_text("mine")
    assert log.read_text() == "mine"


@pytest.mark.needs("fuse")
def test_a_change_shows_through_every_hard_link_in_a_mounted_tree(small):
    ours = small("node-modules", "fuse")
    first, second = (ours.root / "node_modules" / name for name in (".first", ".second"))
    first.write_text("made")
    os.link(first, second)
    for written, read, text in [(first, second, "longer"), (second, first, "as big")]:
        assert read.read_text() == written.read_text()
        written.write_text(text)
        eventually(lambda read=read, text=text: read.read_text() == text)
    second.chmod(0o600)
    eventually(lambda: first.stat().st_mode & 0o777 == 0o600)


@pytest.mark.parametrize("name", [".yarnrc.yml", PLUGIN_PATH])
def test_a_server_stays_while_git_writes_a_file_anew(small, monkeypatch, name):
    """Git deletes it, makes it and fills it: here one step in each of the server's pauses."""
    ours = small("pnpm", "copy", install=False)
    service = TreeService(project_plan(Project(ours.root), Options(), None), "", lambda: None)
    steps = [ours.read(name), ""]
    (ours.root / name).unlink()
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: 0)
        patch.setattr(time, "sleep", lambda _: ours.write({name: steps.pop()}))
        assert not service.is_obsolete()
    ours.write({".yarnrc.yml": "nodeLinker: pnpm\n"})
    assert service.is_obsolete()
