"""The copy back end as users meet it: through the executable, with real Yarn."""

import os
import signal
import subprocess
import tempfile
from contextlib import suppress

import pytest

from tests.released import projects as released
from tests.remote.clones import move_cache
from tests.remote.serving import Server
from tests.robustness.processes import OWN_NAMESPACE
from tests.server import sample
from tests.server.sample import cli, node, overlay, package, view
from tests.support.copies import content
from tests.support.mounts import eventually, server_pid
from tests.support.zips import make_zip
from zipoverlay import OverlayFS

EVERY_KIND = """
touch -r lib/a.txt t; echo A >lib/a.txt; touch -r t lib/a.txt; rm t
mv lib/b.txt moved.txt; chmod 700 write.js; ln -s moved.txt link; mkdir empty
mv lib library; echo file >lib; rm index.js
"""
IN_PLAIN = """cd "$(yarn node -p "path.dirname(require.resolve('plain'))")"; """
EDIT = "module.exports = 'edited';"


@pytest.fixture
def project(tmp_path):
    with sample.unmounting(sample.copy(tmp_path)) as copied:
        copied.env["ZIPOVERLAY_BACKEND"] = "copy"
        yield copied


def shell(project, script, *options, **how):
    return cli(project, "run", *options, "--", "sh", "-ec", script, **how)


def stored(project, name="plain"):
    """What the zip and the overlay hold, by a way that takes nothing in."""
    cache = project.root.with_name("cache-by-another-name")
    if not cache.exists():
        cache.symlink_to(project.cache)
    with OverlayFS(cache, overlay(project)) as fs:
        return content(f"{project.zip_of(name).name}/node_modules/{name}", fs)


def manifest(project):
    return (project.root / ".pnp.cjs").read_bytes()


@pytest.mark.parametrize("layout", [None, "isolated", "hoisted", "npm"])
def test_every_kind_of_change_is_in_the_overlay_when_a_run_ends(project, tmp_path, layout):
    stock, flags = manifest(project), [f"--node-modules={layout}"] if layout else []
    script = f"{IN_PLAIN}{EVERY_KIND} cp -a . {tmp_path}/expected"
    assert shell(project, script, *flags).stderr == ""
    assert stored(project) == content(tmp_path / "expected") and "library/a.txt" in stored(project)
    assert manifest(project) == stock and not os.path.lexists(project.root / "node_modules")
    assert node(project, "require('plain')") == "plain@1.0.0"


@pytest.mark.needs("fuse")
@pytest.mark.parametrize(("writer", "reader"), [("copy", "fuse"), ("fuse", "copy")])
def test_one_back_end_reads_what_the_other_wrote(project, tmp_path, writer, reader):
    folder = package(project)
    shell(project, f"cd {folder}; {EVERY_KIND} cp -a . {tmp_path}/written", f"--backend={writer}")
    shell(project, f"cp -a {folder} {tmp_path}/read", f"--backend={reader}")
    assert content(tmp_path / "read") == content(tmp_path / "written") == stored(project)


def test_virtual_instances_keep_their_peers_and_share_their_files(project):
    folder = "path.dirname(require.resolve('plugin'))"
    script = f"""
        yarn node -p "fs.writeFileSync({folder} + '/new.js', 'exports.x = 1'), require('plugin')"
        cd app; yarn node -p "require('plugin') + ' ' + require('plugin/new').x"
    """
    assert shell(project, script).stdout == "host@1.0.0\nhost@2.0.0 1\n"
    assert "new.js" in stored(project, "plugin")


def test_yarn_installs_and_builds_during_a_run(project, registry):
    sample.publish(registry)
    build = "require('fs').writeFileSync(require.resolve('plain'), 'module.exports = `built`')"
    fields = {"dependencies": {"plain": "1.0.0"}, "scripts": {"postinstall": "node build.js"}}
    registry.publish("builder", files={"build.js": build}, **fields)
    project.env |= {"YARN_NPM_REGISTRY_SERVER": registry.url, "YARN_ENABLE_SCRIPTS": "1"}
    script = """yarn add builder extra >&2; yarn node -p "require('plain') + require('extra')" """
    assert shell(project, script).stdout == "builtextra@1.0.0\n"
    assert stored(project)["index.js"][1].endswith(b"`built`")
    assert node(project, "require('extra')") == "extra@1.0.0"


def test_runs_share_the_copy_and_each_saves_when_it_ends(project):
    stock, folder = manifest(project), package(project)
    with sample.waiting_run(project, then=f"cp {folder}/second {folder}/first") as first:
        shell(project, f"echo shared >{folder}/second")
        assert "second" in stored(project) and manifest(project) != stock
        assert first.communicate(timeout=60) == ("", "")
    assert stored(project)["first"][1] == b"shared\n" and manifest(project) == stock


def test_commands_and_the_library_keep_in_step_with_a_mounted_copy(project, tmp_path):
    cli(project, "mount")
    folder, original = package(project), stored(project)
    assert cli(project, "path", "plain").stdout.strip() == os.path.realpath(folder)
    (folder / "index.js").write_text(EDIT)
    assert node(project, "require('plain')") == "edited"
    assert f"+{EDIT}" in cli(project, "diff").stdout

    (folder / "by-hand").write_text("by hand")
    with OverlayFS.for_project(project.root) as fs:
        assert (fs.package("plain") / "by-hand").read_text() == "by hand"
        (fs.package("plain") / "by-library").write_text("by library")
        assert (folder / "by-library").read_text() == "by library"
    (folder / "late").touch()
    with OverlayFS(project.cache) as fs:
        assert fs.exists(f"{project.zip_of('plain').name}/node_modules/plain/late")

    (folder / "lib/a.txt").unlink()
    cli(project, "reset", "plain")
    assert content(folder) == original
    assert "Kept the copy" in cli(project, "gc").stdout and content(folder) == original
    (folder / "last").touch()
    cli(project, "unmount")
    assert stored(project).keys() - original.keys() == {"last"}


def test_a_read_only_copy_changes_no_overlay(project):
    file = package(project) / "index.js"
    done = shell(project, f"ls -l {file} | cut -c1-10; echo new >{file}.new", "--read-only")
    assert done.stdout == "-r--r--r--\n" and "the view is read-only; moved to" in done.stderr
    assert not list(overlay(project).glob("*.zip"))


def test_a_remote_is_fetched_from_first(project):
    folder = package(project)
    with Server(move_cache(project)) as server:
        done = cli(project, "run", "--remote", server.url, "--", "cat", folder / "lib/a.txt")
    assert done.stdout == "a\n" and len(list(project.cache.glob("*.zip"))) == 5


@pytest.mark.parametrize("following", ["unmount", "mount"])
@pytest.mark.needs("linux")
def test_after_a_kill_of_everything_node_works_and_the_next_command_tidies(project, following):
    stock = manifest(project)
    with sample.started(project, "run", "sh", "-c", "echo; cat", start_new_session=True) as run:
        run.stdout.readline()
        (package(project) / "index.js").write_text(EDIT)
        server = server_pid(view(project))
        doomed = [*sample.children(server), server]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            os.killpg(run.pid, number)
            for pid in doomed:
                with suppress(ProcessLookupError):  # A save of the history ends by itself.
                    os.kill(pid, number)
        eventually(lambda: not any(map(sample.is_running, doomed)))
    assert manifest(project) != stock and node(project, "require('plain')") == "edited"
    cli(project, following)
    assert stored(project)["index.js"][1] == EDIT.encode()
    assert (manifest(project) == stock) == (following != "mount")


def test_gc_keeps_the_copy_of_a_command_that_outlives_its_server(project):
    script = f"echo; read line; echo late >{package(project)}/note"
    with sample.started(project, "run", "sh", "-c", script) as run:
        run.stdout.readline()
        os.kill(server_pid(view(project)), signal.SIGKILL)
        eventually(lambda: not (view(project) / ".ready").exists())
        assert "Kept the copy" in cli(project, "gc").stdout
        run.communicate("\n", timeout=60)
    eventually(lambda: "Deleted the copy" in cli(project, "gc").stdout)
    assert stored(project)["note"][1] == b"late\n"


def test_gc_keeps_a_copy_in_which_a_program_has_a_file_open(project):
    cli(project, "run", "true")
    with open(package(project) / "note", "w") as note:
        assert "Kept the copy" in cli(project, "gc").stdout
        note.write("late")
    assert "Deleted the copy" in cli(project, "gc").stdout
    assert stored(project)["note"][1] == b"late"


def test_a_copy_that_is_deleted_during_a_run_or_by_gc_costs_no_change(project):
    folder = package(project)
    shell(project, f"echo kept >{folder}/note")
    expected = stored(project)
    script = f"""rm -rf {view(project)}/.packages; yarn node -p "require('plain')" """
    assert shell(project, script).stdout == "plain@1.0.0\n" and stored(project) == expected

    (folder / "note").write_text("after the run")
    said = cli(project, "gc", "--dry-run").stdout
    assert "Would delete the copy" in said and "(0 B)" not in said and folder.exists()
    assert "Deleted the copy" in cli(project, "gc").stdout and not view(project).exists()
    assert cli(project, "run", "cat", folder / "note").stdout == "after the run"


@pytest.mark.needs("namespaces")
def test_a_full_disk_gives_one_line_and_costs_no_change(project):
    folder = package(project).relative_to(project.root)
    script = f"""
        mkdir ../small; mount -n -t tmpfs -o size=3m tmpfs ../small; cp -a . ../small; cd ../small
        fill() {{ cat /dev/zero >ballast 2>/dev/null || :; }}
        fill; zipoverlay run echo ran || echo $?; cmp .pnp.cjs "$0/.pnp.cjs"; rm ballast
        zipoverlay run sh -c 'echo kept >{folder}/note; cat /dev/zero >ballast 2>/dev/null; :'
        rm ballast; zipoverlay status >/dev/null; cmp .pnp.cjs "$0/.pnp.cjs"
        cat .yarn/overlay/*/node_modules/plain/note
    """
    with tempfile.TemporaryDirectory() as short:
        runtime = {"ZIPOVERLAY_RUNTIME_DIR": short}
        done = project.run(*OWN_NAMESPACE, "sh", "-ec", script, project.root, env=runtime)
    assert done.stdout == "1\nkept\n", done.stderr
    starting, ending, *_ = done.stderr.splitlines()
    assert ": the disk is full; no change is lost" in starting and "free some space" in ending
    assert "Traceback" not in done.stderr and "has not answered" not in done.stderr


def test_a_plain_copy_goes_as_a_mount_would_also_after_a_kill(tmp_path):
    make_zip(tmp_path / "cache/a.zip", {"file": "zipped"})
    place = tmp_path / "place"

    def call(*words):
        subprocess.run([sample.ZIPOVERLAY, *words], cwd=tmp_path, check=True, timeout=60)

    for text in ("first", "second"):
        call("mount", "--backend=copy", "cache", "place")
        (place / "a.zip/file").write_text(text)
        if text == "second":
            os.kill(pid := server_pid(place), signal.SIGKILL)
            eventually(lambda pid=pid: not sample.is_running(pid))
        call("unmount", "place")
        assert (tmp_path / "overlay/a.zip/file").read_text() == text
        assert os.listdir(place) == []


def test_what_0_1_unpacked_is_saved_once_and_goes_with_the_first_run(tmp_path):
    project = released.install(tmp_path / "project")
    for archive in ("overlay.tar.gz", "unpacked-hoisted.tar.gz"):
        released.extract(archive, project.root)
    unpacked = project.root / "node_modules/plain"
    assert "added.txt" in cli(project, "status", "--json").stdout
    assert (unpacked / "added.txt").exists()
    cli(project, "reset", "plain")
    words = "yarn", "node", "-p", "require('plain')"
    done = cli(project, "run", "--backend=copy", *words)
    assert done.stdout == "plain@1.0.0\n" and "version 0.1 had unpacked" in done.stderr
    assert not unpacked.exists() and (project.root / "node_modules/.tool/state").exists()
    assert not view(project).with_name("view-set-aside").exists()
