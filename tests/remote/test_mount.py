import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.remote import serving
from tests.remote.clones import PLAIN, cached, edit_checksums, in_view, zip_name
from tests.server.sample import cli, node, started, view
from tests.support.mounts import ZIPOVERLAY, eventually, requests, server_log
from zipoverlay.server import client

NODE = ("node", "-r", "./.pnp.cjs", "-p")


def cat(path):
    return subprocess.Popen(["cat", path], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_only_what_is_touched_is_fetched(project, server, served):
    cli(project, "mount", "--remote", server.url, env={"ZIPOVERLAY_REMOTE_AHEAD": "0"})
    manifest = (project.root / ".pnp.cjs").read_text()
    locations = [part for part in manifest.split('"') if part.startswith("./.yarn/view/")]
    assert any("__virtual__" in location for location in locations)
    project.run("stat", *locations)
    project.run(
        "sh", "-ec", "cd .yarn/view; ls -l .packages; stat .packages/*; ls -lL node_modules"
    )
    project.run("realpath", "-e", ".yarn/view/node_modules/@scope/modern")
    assert server.requests == []

    assert node(project, "require('plugin')") == "host@1.0.0"
    touched = [zip_name(served, "host"), zip_name(served, "plugin")]
    assert sorted(server.names()) == cached(project) == touched


def test_a_fetched_package_is_like_any_other(project, server, served):
    cli(project, "mount", "--remote", server.url)
    folder = in_view(project, served)
    script = "echo new > new; mkdir ../.cache; rm lib/a.txt; sleep 0.4; ls -A ..; ls lib; pwd -P"
    done = project.run("sh", "-ec", script, cwd=folder)
    assert done.stdout.split() == [".cache", "plain", "b.txt", str(folder)]

    cli(project, "unmount")
    project.zip_of("plain").unlink()
    cli(project, "mount", "--remote", server.url, "--read-only")
    text = cli(project, "status").stdout
    assert f"Archives: 0 of 5 present, fetched on first use from {server.url}" in text
    assert "not fetched yet" in text and "no longer apply" not in text
    assert (folder / "new").read_text() == "new\n" and os.listdir(folder / "lib") == ["b.txt"]


def test_a_relative_folder_and_the_modes_that_yarn_gives(project, served):
    command = f"umask 027; exec {ZIPOVERLAY} run --remote ../../served -- cat $0/index.js"
    assert project.run("sh", "-c", command, in_view(project, served), cwd="app").stdout
    made = project.cache, project.cache / ".gitignore", project.zip_of("plain")
    assert [path.stat().st_mode & 0o777 for path in made] == [0o750, 0o640, 0o644]
    assert made[1].read_bytes() == (served / ".gitignore").read_bytes()


def test_a_wait_holds_up_nobody_else_and_a_signal_ends_it(project, server, served):
    cli(project, "mount", "--remote", server.url)
    folder = in_view(project, served)
    server.script = [serving.held]
    patient = cat(folder / "index.js")
    eventually(lambda: server.requests)
    assert b"host" in (in_view(project, served, "host") / "index.js").read_bytes()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        before = requests(view(project))["LOOKUP"]
        with cat(folder / "write.js") as reader:
            eventually(lambda before=before: requests(view(project))["LOOKUP"] > before)
            reader.send_signal(number)
            assert reader.wait(10) == -number

    assert patient.poll() is None
    server.released.set()
    assert patient.communicate(timeout=20)[0] == PLAIN
    assert server.names().count(zip_name(served)) == 1


def test_only_an_urgent_signal_reaches_a_waiting_handler(project, server, served):
    cli(project, "mount", "--remote", server.url)
    server.reply = serving.held
    script = """if True:
        import os, signal, sys
        signal.signal(signal.SIGWINCH, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(42))
        os.stat(sys.argv[1])
    """
    file = in_view(project, served) / "index.js"
    with subprocess.Popen([sys.executable, "-c", script, file]) as reader:
        eventually(lambda: server.requests)
        reader.send_signal(signal.SIGWINCH)
        eventually(lambda: requests(view(project)).get("INTERRUPT"))
        assert reader.poll() is None
        reader.terminate()
        assert reader.wait(10) == 42


def test_each_failure_is_eio_with_one_message_and_is_not_kept(project, server, served):
    limits = {"ZIPOVERLAY_REMOTE_TIMEOUT": "2", "ZIPOVERLAY_REMOTE_TOKEN": "hunter2"}
    cli(project, "mount", "--remote", f"http://me:hunter2@{server.address}?s=hunter2", env=limits)
    file = in_view(project, served) / "index.js"
    faults = {
        "404 Not Found": serving.status(404),
        "larger than": serving.announced_huge,
        "does not match": serving.altered,
        "connection was cut": serving.cut,
        "timed out": serving.held,
    }
    for cause, server.reply in faults.items():
        for _ in range(2):
            assert b"Input/output error" in cat(file).communicate(timeout=20)[1]
        assert server_log(view(project)).count(cause) == 1
        assert cached(project) == []
    server.reply = serving.whole
    assert file.read_bytes() == PLAIN

    assert server.requests[-1].headers["Authorization"] == "Bearer hunter2"
    told = client.describe(str(view(project))), cli(project, "status", "--json").stdout
    assert "hunter2" not in f"{told}{server_log(view(project))}"


def test_node_fails_with_one_message(project, server):
    server.reply = serving.status(404)
    done = cli(project, "run", "--remote", server.url, "--", *NODE, "require('plain')", check=False)
    assert done.returncode == 1
    assert done.stderr.count(f"zipoverlay: cannot fetch plain@1.0.0 from {server.url}") == 1


def test_a_kill_leaves_no_partial_file(project, server):
    server.reply = serving.held_halfway
    with started(project, "fetch", "--remote", server.url, "plain") as process:
        eventually(lambda: server.requests)
        held = Path(f"/proc/{process.pid}/fd")
        eventually(lambda: any(fd.readlink().parent == project.cache for fd in held.iterdir()))
    assert process.returncode == -signal.SIGKILL
    assert cached(project) == []


@pytest.mark.needs("fuse")
def test_node_modules(project, server, served):
    options = "--node-modules", "--remote", server.url
    script = "ls -lL node_modules >/dev/null; node -p \"require('plain')\""
    assert cli(project, "run", *options, "--", "sh", "-ec", script).stdout == "plain@1.0.0\n"
    assert server.names() == [zip_name(served)]


def test_sharing_a_mount(project, server, served):
    edit_checksums(project, "")
    mounted = cli(project, "mount", "--remote", f"{server.url}/?sig=1", "--allow-unverified")
    assert f"Missing zips come from {server.url}\n" in mounted.stdout
    refused = cli(project, "run", "--remote", served, "--", "true", check=False)
    assert refused.returncode == 1 and "with a different --remote" in refused.stderr
    file = in_view(project, served) / "index.js"
    shared = cli(project, "run", "cat", file, env={"ZIPOVERLAY_REMOTE": f"{server.url}?sig=2"})
    assert shared.stdout == PLAIN.decode() and "with --allow-unverified" in shared.stderr
    state = json.loads(cli(project, "status", "--json").stdout)
    assert state["archives"] == {"present": 1, "total": 5}
    assert state["server"]["remote"] == server.url


def test_a_plain_mount_has_no_remote(project, served, tmp_path):
    point = tmp_path / "mnt"
    refused = cli(project, "mount", served, point, "--remote", served, check=False)
    assert refused.returncode == 1 and "--remote needs a Yarn project" in refused.stderr
    try:
        cli(project, "mount", served, point, env={"ZIPOVERLAY_REMOTE": "nonsense://"})
        assert zip_name(served) in os.listdir(point)
    finally:
        client.unmount(str(point), force=True)
