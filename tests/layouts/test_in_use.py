"""What tools, installs and crashes do to a mount's `node_modules`, on both back ends."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager

import pytest

from tests.support.mounts import eventually, settle
from tests.support.registry import Registry
from tests.support.users import as_ordinary_user
from tests.support.yarn import create_project
from zipoverlay.cli.mounting import LAYOUTS

FIELDS = {
    "name": "top",
    "workspaces": ["w/*"],
    "dependencies": {"one": "1.0.0", "@s/tool": "1.0.0", "binary": "1.0.0", "ui": "workspace:*"},
    "dependenciesMeta": {"two": {"built": True}},
}
FILES = {
    "w/ui/package.json": {"name": "ui", "peerDependencies": {"one": "*"}},
    "w/a/package.json": {"name": "a", "dependencies": {"@s/tool": "2.0.0"}},
    "w/b/package.json": {"name": "b", "dependencies": {"@s/tool": "2.0.0"}},
    "w/ui/index.js": "module.exports = 'ui with ' + require('one');\n",
}
# Prints the files that a watcher hears of, as a dev server's would.
WATCH = """
for (const name of ["one", "ui"])
  fs.watch(path.dirname(require.resolve(name)), (kind, file) => console.log(`${name}/${file}`));
"""

BACKENDS = ["fuse", "copy"]
EVERY_LAYOUT = pytest.mark.parametrize(
    ("layout", "backend"), [*zip(LAYOUTS, ("fuse", "fuse", "copy", "copy"), strict=True)]
)
# `isolated` and `npm` put the same kind of links in the project.
BOTH_SHAPES = pytest.mark.parametrize(
    ("layout", "backend"), [(a, b) for a in ("hoisted", "npm") for b in BACKENDS]
)


@pytest.fixture(scope="module")
def registry():
    with Registry() as started:
        started.publish("one")
        started.publish("one", "2.0.0")
        build = {"postinstall": "node -p \"require('one')\" > built.txt"}
        started.publish("two", dependencies={"one": "2.0.0"}, scripts=build)
        started.publish("binary", cpu=["x64", "arm64"], preferUnplugged=True)
        report = "console.log(JSON.stringify([__dirname, process.versions.pnp]));\n"
        started.publish("@s/tool", files={"cli.js": report}, bin={"tool": "cli.js"})
        started.publish("@s/tool", "2.0.0", files={"cli.js": report}, bin={"tool": "cli.js"})
        yield started


@pytest.fixture(scope="module")
def template(tmp_path_factory, registry):
    return create_project(tmp_path_factory.mktemp("use") / "app", FIELDS, FILES, registry=registry)


@pytest.fixture
def project(template, make_project):
    made = make_project(FIELDS, install=False, folder="my app")
    shutil.copytree(template.root, made.root, dirs_exist_ok=True)
    return made


@contextmanager
def mounted(project, layout, backend):
    environment = {"ZIPOVERLAY_BACKEND": backend}
    project.run("zipoverlay", "mount", f"--node-modules={layout}", env=environment)
    try:
        yield project.root / "node_modules"
    finally:
        project.run("zipoverlay", "unmount")


def node(project, expression, **options):
    return project.run("node", "-p", expression, **options).stdout.strip()


def changes(project):
    state = json.loads(project.run("zipoverlay", "status", "--json").stdout)
    return {
        (each["name"], f["path"], f["kind"]) for each in state["packages"] for f in each["files"]
    }


def edit(tree):
    (tree / "one/index.js").write_text("module.exports = 'edited'")
    (tree / "one/added.js").write_text("")
    (tree / ".cache").mkdir()
    (tree / ".cache/kept").write_text("cached")
    return {("one", "index.js", "modified"), ("one", "added.js", "added")}


def wait_for_tree(project):
    """After a Yarn with no plugin has deleted the tree, the server lends a new one by itself."""
    eventually((project.root / "node_modules/one/added.js").exists)
    settle(project.root)


@EVERY_LAYOUT
def test_node_yarn_and_native_programs_get_one_listed_path(project, layout, backend):
    with mounted(project, layout, backend) as tree:
        real = (tree / "@s/tool").resolve()
        assert json.loads(project.yarn("tool").stdout) == [str(real), None]
        assert json.loads(project.run("node_modules/.bin/tool").stdout) == [str(real), None]
        # `a` may have a copy of the same version, and that is not the one that `b` loads.
        own = json.loads(project.run("zipoverlay", "run", "yarn", "workspace", "b", "tool").stdout)[
            0
        ]
        assert own == str((project.root / "w/b/node_modules/@s/tool").resolve())
        assert real.is_relative_to(tree)
        # Turbopack and Metro know only what listings under the project's root show.
        folder = project.root
        for step in real.relative_to(project.root).parts:
            assert step in os.listdir(folder)
            folder /= step
        project.write({"node_modules/.made/index.js": "module.exports = 'generated'"})
        script = "[require('.made'), require('ui'), require.resolve('@s/tool/cli.js')].join()"
        found = project.yarn("node", "-p", script).stdout
        assert found == f"generated,ui with one@1.0.0,{real}/cli.js\n"
        assert ("unplugged" in (tree / "binary").resolve().parts) == (layout != "hoisted")
        links = project.run("find", "node_modules/", "-type", "l", "!", "-name", ".made").stdout
        assert (links == "") == (layout == "hoisted")
        assert project.run("find", "-L", "node_modules/").stderr == ""


@pytest.mark.parametrize(
    ("layout", "backend", "yarn"),
    [("isolated", "auto", 3), ("hoisted", "fuse", 4), ("npm", "copy", 4)],
)
def test_an_install_while_mounted_loses_nothing_and_is_followed(
    make_project, registry, layout, backend, yarn
):
    project = make_project(FIELDS, FILES, yarn=yarn)
    with mounted(project, layout, backend) as tree:
        edits = edit(tree)
        eventually(lambda: any(project.root.glob(".yarn/overlay/*/node_modules/one/added.js")))
        settle(project.root)
        project.yarn("install")  # This leaves the manifest as it was.
        wait_for_tree(project)
        project.write({"w/new/package.json": {"name": "new", "dependencies": {"one": "1.0.0"}}})
        project.run("zipoverlay", "run", f"--node-modules={layout}", "--", "yarn", "add", "two")
        assert (tree / "two/built.txt").read_text() == "one@2.0.0\n"
        assert node(project, "require('one')", cwd="w/new") == "edited"
        project.yarn("remove", "two")
        wait_for_tree(project)
        assert not (tree / "two").exists()
        assert (tree / ".cache/kept").read_text() == "cached"
        project.run("rm", "-rf", "node_modules", check=False)
    assert changes(project) == edits
    assert not list(project.root.glob(".yarn/unplugged/*/node_modules/one"))
    assert b"zipoverlay" not in (project.root / ".pnp.cjs").read_bytes()


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_tree_outlives_an_install_and_a_delete(project, backend):
    with mounted(project, "pnpm", backend) as tree:
        edits = edit(tree)
        eventually(lambda: any(project.root.glob(".yarn/overlay/*/node_modules/one/added.js")))
        settle(project.root)
        project.yarn("install")
        wait_for_tree(project)
        assert changes(project) == edits
        project.run("rm", "-rf", "node_modules", check=False)
        project.yarn("install")
        wait_for_tree(project)
        assert node(project, "require('ui')") == "ui with edited"
    assert changes(project) == edits
    assert not tree.exists()


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_ordinary_user_can_have_a_tree(project, backend):
    options = "--node-modules=pnpm", f"--backend={backend}"
    command = "zipoverlay", "run", *options, "--", "node", "-p", "require.resolve('one')"
    env = {name: value for name, value in project.env.items() if "RUNTIME" not in name}
    done = as_ordinary_user(command, cwd=project.root, owns=[project.root.parent], env=env)
    assert done.stdout.startswith(f"{project.root}/node_modules/.instances/"), done.stderr
    assert not (project.root / "node_modules").exists()


@pytest.mark.needs("namespaces")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("layout", ["hoisted", "npm", "pnpm"])
def test_a_power_cut_leaves_nothing_that_breaks_yarn(project, layout, backend):
    """The end of a PID namespace kills the server and its guardian at once."""
    script = f"""
        zipoverlay mount --node-modules={layout}
        echo edited > node_modules/one/index.js; : > node_modules/one/added.js
        mkdir node_modules/.cache; printf cached > node_modules/.cache/kept
        until [ "$(ls .yarn/overlay/one-*/node_modules/one | wc -l)" = 2 ]; do sleep 0.1; done
    """
    with tempfile.TemporaryDirectory() as runtime:
        environment = {"ZIPOVERLAY_BACKEND": backend, "ZIPOVERLAY_RUNTIME_DIR": runtime}
        project.run("unshare", "-rmpf", "--mount-proc", "sh", "-ec", script, env=environment)
    assert os.path.lexists(project.root / "node_modules")
    project.yarn("install")
    assert changes(project) == {("one", "index.js", "modified"), ("one", "added.js", "added")}
    with mounted(project, layout, backend) as tree:
        assert (tree / ".cache/kept").read_text() == "cached"


@BOTH_SHAPES
def test_tools_folders_show_and_stay_wherever_they_are_stored(project, layout, backend):
    stored = [".prisma/client/index.js", "@s/generated/index.js", "plain/index.js"]
    project.write({f".yarn/overlay/.node_modules/{p}": "module.exports = 0.1" for p in stored})
    project.write({"node_modules/.vite/x": "kept"})
    made = [".cache/tool/a", ".vite/y", "@s/new/index.js", "new/index.js"]
    for is_first in (True, False):
        with mounted(project, layout, backend) as tree:
            if is_first:
                project.write({f"node_modules/{path}": path for path in made})
            assert [(tree / path).read_text() for path in made] == made
            assert (tree / ".vite/x").read_text() == "kept"
            assert node(project, "require('.prisma/client') + require('plain')") == "0.2"
            assert (tree / "@s/generated/index.js").is_file()
        project.run("zipoverlay", "gc", "--force")
        assert sorted(os.listdir(tree / ".vite")) == ["x", "y"]


def test_status_reset_and_gc_know_tools_folders(project):
    paths = [
        "node_modules/.vite",
        "w/ui/node_modules/.cache",
        ".yarn/overlay/.node_modules/.prisma",
    ]
    project.write({f"{path}/x": "12345" for path in (*paths, "node_modules/theirs")})

    def listed():
        state = json.loads(project.run("zipoverlay", "status", "--json", "--exit-code").stdout)
        return [(each["path"], each["size"]) for each in state["tool_folders"]]

    assert listed() == [("node_modules/.prisma", 5), (paths[0], 5), (paths[1], 5)]
    assert "node_modules/.vite (5 B" in project.run("zipoverlay", "status").stdout
    project.run("zipoverlay", "gc")
    assert len(listed()) == 3
    project.run("zipoverlay", "reset", "--all")
    assert listed() == [(paths[0], 5), (paths[1], 5)]
    project.run("zipoverlay", "reset", "node_modules", cwd="w/ui")
    assert listed() == [(paths[0], 5)]
    project.run("zipoverlay", "reset", ".vite")
    assert os.listdir(project.root / "node_modules") == ["theirs"]


@BOTH_SHAPES
def test_a_watcher_hears_of_an_edit_to_a_package_or_a_workspace(project, layout, backend, tmp_path):
    heard = tmp_path / "heard"

    def save():
        for folder in (project.root / "node_modules/one", project.root / "w/ui"):
            # New content each time: a copy may have taken the first before the watcher began.
            (folder / "draft").write_text(f"module.exports = 'saved' // {time.monotonic()}")
            (folder / "draft").rename(folder / "index.js")
        time.sleep(0.1)
        return {"one/index.js", "ui/index.js"} <= set(heard.read_text().split())

    with mounted(project, layout, backend), open(heard, "w") as output:
        command = ["node", "-e", WATCH]
        with subprocess.Popen(command, cwd=project.root, env=project.env, stdout=output) as watcher:
            try:
                eventually(save)
            finally:
                watcher.kill()
        assert node(project, "require('one') + require('ui')") == "savedsaved"


@pytest.mark.parametrize(("layout", "backend"), [("hoisted", "copy"), ("npm", "fuse")])
def test_yarn_may_be_a_symlink(project, layout, backend):
    elsewhere = project.root.parent / "some/where"
    elsewhere.parent.mkdir()
    (project.root / ".yarn").rename(elsewhere)
    (project.root / ".yarn").symlink_to(elsewhere)
    with mounted(project, layout, backend) as tree:
        assert node(project, "require('ui')") == "ui with one@1.0.0"
        assert project.yarn("tool").stdout == project.run("node_modules/.bin/tool").stdout
    assert not os.path.lexists(tree)


def test_git_sees_nothing_of_a_tree(project):
    project.run("git", "init")
    status = "git", "status", "--porcelain", "--untracked-files=all"
    project.write({".gitignore": ""})
    before = project.run(*status).stdout
    for options in ([], ["--node-modules=npm"], ["--node-modules=hoisted"]):
        done = project.run("zipoverlay", "run", *options, "--", *status)
        assert done.stdout == before


def test_under_pnp_a_native_program_reads_a_virtual_workspace(project):
    script = """
        const file = require.resolve("ui");
        const read = child_process.execFileSync("cat", [file]);
        console.log(file.includes("__virtual__"), String(read));
        fs.readdirSync(".yarn", { recursive: true });
    """
    done = project.run("zipoverlay", "run", "--", "yarn", "node", "-e", script)
    assert done.stdout == f"true {FILES['w/ui/index.js']}\n"
    assert not (project.root / ".yarn/__virtual__").exists()
