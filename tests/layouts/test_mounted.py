"""`--node-modules` on a real mount, with real Yarn and plain Node."""

import errno
import os
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.monorepo import OUTPUT, create_monorepo
from tests.support.mounts import (
    check_log,
    eventually,
    mounted_below,
    requests,
    server_pid,
)
from tests.support.registry import Registry
from tests.support.resolution import check_resolution
from zipoverlay import OverlayFS

LAYOUTS = ["isolated", "hoisted"]


@contextmanager
def mounted(project, layout, *options):
    done = project.run("zipoverlay", "mount", f"--node-modules={layout}", *options)
    try:
        yield done
    finally:
        project.run("zipoverlay", "unmount")
    check_log(project.root / ".yarn/view")
    assert links_left(project) == []


def links_left(project):
    found = []
    # Unlike `rglob`, this passes over a folder that a guardian has just removed.
    for folder, folders, files in os.walk(project.root.parent):
        for path in (Path(folder, name) for name in folders + files):
            if "node_modules" in path.parts[-2:] and path.is_symlink():
                found.append(path)
    return found


def resolved(project, expression, cwd=None):
    return project.root / project.run("node", "-p", expression, cwd=cwd).stdout.strip()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with Registry() as registry:
        yield create_monorepo(tmp_path_factory.mktemp("trees") / "my project", registry), registry


@pytest.fixture
def project(installed):
    yield installed[0]
    for path in (".yarn/view", ".yarn/overlay", "node_modules", "../outside/node_modules"):
        shutil.rmtree(installed[0].root / path, ignore_errors=True)


@pytest.fixture(params=LAYOUTS)
def layout(request):
    return request.param


@pytest.fixture
def tree(project, layout):
    with mounted(project, layout):
        yield project.root / "node_modules"


def test_node_finds_what_pnp_finds(project, layout):
    with mounted(project, layout) as done:
        places = check_resolution(project, self_references=layout == "isolated").places
        assert project.run("node", "main.js").stdout == OUTPUT
        assert project.yarn("node", "main.js").stdout == OUTPUT
        links = project.run("find", "node_modules/", "packages/app/node_modules/", "-type", "l")
    repeated = [key for key, paths in places.items() if len(paths) > 1 and "workspace:" not in key]
    if layout == "isolated":
        assert repeated == []
    else:
        assert links.stdout == ""
        assert "core@1.0.0 (" in done.stderr


def test_commands_run_with_and_without_yarn(project, tree):
    expected = "tool core@1.0.0 a b\n"
    for command in (["node_modules/.bin/tool"], ["node", "node_modules/.bin/tool"]):
        assert project.run(*command, "a b", cwd="packages/app").stdout == expected
        assert project.yarn("exec", *command, "a b").stdout == expected
    assert project.yarn("tool", "a b").stdout == expected


def test_every_copy_of_a_package_shows_a_write_at_once(project, tree):
    copies = sorted(check_resolution(project, self_references=False).places["core@npm:1.0.0"])
    for number, copy in enumerate(copies):
        assert not any(os.path.exists(f"{other}/note{number}") for other in copies)
        os.mkdir(f"{copy}/note{number}")
        with open(f"{copy}/index.js", "w") as file:
            file.write(copy)
        for other in copies:
            assert f"note{number}" in os.listdir(other)
            with open(f"{other}/index.js") as file:
                assert file.read() == copy
    with OverlayFS.for_project(project.root) as fs:
        (fs.package("core@1.0.0") / "index.js").unlink()
    assert not any(os.path.exists(f"{copy}/index.js") for copy in copies)


def test_a_package_that_is_reset_shows_its_zip_again(project, tree):
    (tree / "@scope/old/index.js").unlink()
    (tree / "@scope/old/node_modules/.cache").mkdir(parents=True)
    project.run("zipoverlay", "reset", "@scope/old", "--yes")
    assert not (tree / "@scope/old/node_modules/.cache").exists()
    assert project.run("node", "main.js").stdout == OUTPUT


def test_a_workspace_is_seen_as_it_is_now(project, tree):
    source, seen = project.root / "packages/lib/built.js", tree / "@repo/lib/built.js"
    assert not seen.exists()
    assert "built.js" not in os.listdir(seen.parent)
    for content in ("one", "two", "longer"):
        source.write_text(content)
        assert seen.read_text() == content
    assert "built.js" in os.listdir(seen.parent)
    source.unlink()
    assert not seen.exists()


def test_an_open_source_file_outlives_an_editors_save(project, tree):
    source = project.root / "packages/lib"
    (source / "saved.js").write_text("old")
    with open(tree / "@repo/lib/saved.js") as file:
        (source / "draft").write_text("new")
        (source / "draft").rename(source / "saved.js")
        assert (file.read(), (tree / "@repo/lib/saved.js").read_text()) == ("old", "new")
    (source / "saved.js").unlink()


def test_a_symlink_that_leaves_a_workspace_keeps_its_meaning(project, tree):
    link = project.root / "packages/lib/shared.js"
    link.symlink_to("../../main.js")
    try:
        assert (tree / "@repo/lib/shared.js").read_text() == link.read_text()
    finally:
        link.unlink()


def test_writes_to_an_unplugged_package_reach_its_real_folder(project, tree):
    (real,) = project.root.glob(".yarn/unplugged/native-*/node_modules/native")
    folder = tree / "native/out"
    folder.mkdir()
    with open(os.open(folder / "draft", os.O_RDWR | os.O_CREAT, 0o444), "r+") as file:
        file.write("first")
        file.flush()
        (folder / "draft").rename(folder / "final")
        (folder / "link").symlink_to("final")
        os.link(folder / "final", folder / "twin")
        (folder / "final").chmod(0o644)
        with open(folder / "link", "a") as appending:
            appending.write(", second")
        os.utime(folder / "final", ns=(1, 2))
        assert (real / "out/twin").read_text() == "first, second"
        assert (real / "out/final").stat().st_mtime_ns == 2
    with pytest.raises(OSError) as caught:
        (folder / "final").rename(tree / "core/moved")
    assert caught.value.errno == errno.EXDEV
    with open(folder / "twin") as file:
        shutil.rmtree(folder)
        assert file.read() == "first, second"
    assert not (real / "out").exists()


def test_deleting_dependencies_spares_the_sources(project, tree):
    sources = sorted(project.root.glob("[pv]*/*/*.js*"))
    project.run(
        "sh", "-c", "rm -rf node_modules/app node_modules/door node_modules/@repo", check=False
    )
    assert sorted(project.root.glob("[pv]*/*/*.js*")) == sources != []


def test_a_workspace_that_shows_as_a_folder_holds_no_tree(project, tree):
    top = resolved(project, "path.dirname(require.resolve('top/main.js'))", "packages/app/nested")
    if top != project.root:
        assert not {".yarn", ".pnp.cjs"} & set(os.listdir(top))
        assert not os.path.lexists(top / "packages/app/node_modules")


@pytest.mark.needs("fuse")
def test_listing_the_tree_is_cached_by_the_kernel(project, tree):
    def lists_without_a_request():
        before = requests(project.root / ".yarn/view")["READDIRPLUS"]
        os.listdir(tree / "@scope/tool")
        return requests(project.root / ".yarn/view")["READDIRPLUS"] == before

    os.listdir(tree / "@scope/tool")
    eventually(lists_without_a_request)  # A new server's own listings count too.


def test_npm_links_workspaces_and_names_a_peer_conflict(project):
    with mounted(project, "npm") as done:
        assert (project.root / "node_modules/@repo/lib").resolve() == project.root / "packages/lib"
        output = project.run("node", "main.js").stdout
    assert output == OUTPUT.replace("lib with core@1.0.0", "lib with core@2.0.0")
    assert "@repo/lib loads core@2.0.0, though a dependent has core@1.0.0" in done.stderr


def test_a_node_modules_that_is_someones_link_is_never_replaced(project):
    theirs = project.root / "packages/app/node_modules"
    theirs.symlink_to("../lib")
    try:
        done = project.run("zipoverlay", "run", "--node-modules", "true", check=False)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert f"{theirs} is in the way" in done.stderr
        assert theirs.is_dir() and not os.path.lexists(project.root / "node_modules")
        assert mounted_below(project.root) == []
    finally:
        theirs.unlink()


def test_a_killed_server_leaves_no_link(project):
    project.run("zipoverlay", "mount", "--node-modules", ".yarn/cache")
    os.kill(server_pid(project.root / ".yarn/view"), signal.SIGKILL)
    eventually(lambda: not mounted_below(project.root) and links_left(project) == [])


def test_a_cycle_with_no_hoisted_tree_is_named(make_project, registry):
    for version, other in (("1.0.0", "2.0.0"), ("2.0.0", "1.0.0")):
        registry.publish("ping", version, dependencies={"pong": version})
        registry.publish("pong", version, dependencies={"ping": other})
    project = make_project({"dependencies": {"ping": "1.0.0"}})
    done = project.run("zipoverlay", "mount", "--node-modules=hoisted", check=False)
    assert done.returncode == 1
    assert all(name in done.stderr for name in ("ping@1.0.0", "pong@2.0.0", "isolated"))
    with mounted(project, "isolated"):
        check_resolution(project)
