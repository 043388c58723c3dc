"""What an export holds, and that plain Node runs it."""

import os
import shutil
import socket
import tarfile
import zipfile
from contextlib import chdir

import pytest

from tests.support import monorepo
from tests.support.mounts import ZIPOVERLAY
from tests.support.patches import edit, resolve, zipoverlay
from tests.support.sample_monorepo import EDGES, LARGE, NODE_26, edges, snapshot
from tests.support.users import as_ordinary_user
from zipoverlay.layouts.entries import STORE
from zipoverlay.layouts.instances import instance_name

MAPPED = [NODE_26, "--experimental-package-map=node_modules/.package-map.json"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_it_runs_elsewhere_without_the_project(project, pnp_edges, out):
    with edit(project, "tool", {"lib/größe.js": None, "added.js": b"new"}):
        pass
    done = zipoverlay(project, "export", "out")
    (project.root / "out").rename(out)
    shutil.rmtree(project.root.parent)

    assert edges(project, out) == pnp_edges["."]
    assert project.run("node", "dist/main.js", cwd=out).stdout == "built lib with leaf@3.0.0\n"
    assert project.run("node_modules/.bin/tool", cwd=out).stdout == "tool has leaf@2.0.0\n"
    assert project.run("find", "-type", "l", cwd=out).stdout == ""
    tool = snapshot(out / "node_modules/tool")
    assert tool["added.js"] == (b"new", False) and "lib/größe.js" not in tool
    assert tool["large.dat"] == (LARGE, False) and tool["cli.js"][1]
    assert done.stdout.startswith("Exported app and ")
    assert "  leaf@1.0.0: node_modules/@scope/right/node_modules/leaf, " in done.stderr


def test_a_hard_project_in_both_layouts(registry, tmp_path):
    project = monorepo.create_monorepo(tmp_path / "site/top", registry)
    for name, options in (("nested", []), ("flat", ["--package-map"])):
        zipoverlay(project, "export", *options, tmp_path / name)
    shutil.rmtree(tmp_path / "site")
    for name, node in (("nested", ["node"]), ("flat", MAPPED)):
        assert project.run(*node, "main.js", cwd=tmp_path / name).stdout == monorepo.OUTPUT


def test_which_own_files_go_in(project, out):
    secrets = [".git/HEAD", ".npmrc", "src/node_modules/a", ".zipoverlay-exporting-1/new/a"]
    secrets += [".env.yarn", ".yarnrc"]
    project.write(dict.fromkeys([*secrets, "node_modules/stray/a", "src/a"], ""))
    (project.root / "empty").mkdir()
    zipoverlay(project, "export", "builds/first")
    zipoverlay(project, "export", "first.tgz")
    zipoverlay(project, "export", "--overlay", "changes", "first.zip")
    project.write({"changes/a": ""})
    zipoverlay(project, "export", "--overlay", "changes", out)
    assert {path for path in snapshot(out) if not path.startswith("node_modules/")} == {
        *(".gitignore", ".zipoverlay-export", "dist", "dist/main.js", "edges.js"),
        *("empty", "node_modules", "package.json", "src", "src/a", "yarn.lock"),
    }
    assert not (out / "node_modules/stray").exists()


@pytest.mark.parametrize(
    ("cwd", "options"),
    [("packages/api", []), ("dist", ["--workspace", "api"]), (".", ["-w", "packages/api"])],
)
def test_one_workspace(installed, pnp_edges, out, cwd, options):
    zipoverlay(installed, "export", *options, out, cwd=cwd)
    assert edges(installed, out) == pnp_edges["packages/api"]
    assert not (out / "node_modules/tool").exists() and not (out / "dist").exists()


def test_production_drops_every_workspaces_dev_dependencies(installed, pnp_edges, out):
    zipoverlay(installed, "export", "--production", out)
    assert edges(installed, out) == {**pnp_edges["."], "linter": None}
    assert not [path for path in snapshot(out) if "linter" in path]


def test_a_package_map_has_one_folder_for_each_instance(installed, pnp_edges, out):
    done = zipoverlay(installed, "export", "--package-map", out)
    moved = out.rename(out.with_name("moved #1 100%"))
    assert edges(installed, moved, *MAPPED) == pnp_edges["."]
    names = [name.partition("@")[0] for name in os.listdir(moved / "node_modules")]
    assert (names.count("leaf"), names.count("plugin")) == (3, 2)
    assert MAPPED[1] in done.stdout and not done.stderr
    (moved / "a.mjs").write_text("import lib from 'lib'; console.log(lib);")
    assert installed.run(*MAPPED, "a.mjs", cwd=moved).stdout == "lib with leaf@3.0.0\n"
    tool = installed.run(*MAPPED, "node_modules/.bin/tool", cwd=moved)
    assert tool.stdout == "tool has leaf@2.0.0\n"


def test_a_package_map_holds_a_cycle_that_no_tree_can(make_project, registry, out):
    cycle = [("a", "1.0.0"), ("b", "1.0.0"), ("a", "2.0.0"), ("b", "2.0.0")]
    for package, needed in zip(cycle, cycle[1:] + cycle[:1], strict=True):
        registry.publish(*package, dependencies=dict([needed]))
    registry.publish("sloppy", files={"index.js": "module.exports = require('a');"})
    wanted = {"a": "1.0.0", "sloppy": "1.0.0"}
    files = {"edges.js": EDGES, "main.js": "console.log(require('sloppy'));"}
    project = make_project({"name": "app", "dependencies": wanted}, files)

    refused = zipoverlay(project, "export", out, check=False)
    assert refused.returncode == 1 and not out.exists()
    assert "b@2.0.0" in refused.stderr and refused.stderr.endswith("export with --package-map\n")
    zipoverlay(project, "export", "--package-map", out)
    assert edges(project, out, *MAPPED) == edges(project, ".", "node", "-r", "./.pnp.cjs")
    assert project.run(*MAPPED, "main.js", cwd=out).stdout == "a@1.0.0\n"


@pytest.mark.parametrize(("options", "node"), [([], ["node"]), (["--package-map"], MAPPED)])
def test_generated_folders_go_in_and_caches_do_not(project, out, options, node):
    stored = f"node_modules/{STORE}/{instance_name(resolve(project, 'old').locator)}/node_modules"
    made = {
        f"{stored}/.beside/it": "stored",
        "node_modules/.prisma/client": "outer",
        "packages/api/node_modules/.prisma/client": "own",
        "node_modules/@made/types": "types",
        "node_modules/.cache/big": "cache",
    }
    project.write({f"{at}/index.js": f"module.exports = '{text}';" for at, text in made.items()})
    script = (
        "console.log(require('.prisma/client'), require('@made/types'), require('.beside/it'));"
    )
    project.write({"packages/lib/index.js": script, "packages/api/main.js": "require('lib');"})
    zipoverlay(project, "export", "-w", "api", *options, out)
    assert project.run(*node, "main.js", cwd=out).stdout == "own types stored\n"
    assert not (out / "node_modules/.cache").exists()


@pytest.mark.parametrize("linker", ["pnp", "node-modules", "pnpm"])
def test_what_a_generator_writes_beside_its_package_goes_in(make_project, registry, out, linker):
    generator = """
        const fs = require("fs");
        const beside = __dirname.replace(/package$/, "node_modules").replace(/.orm$/, "");
        for (const name of [`${beside}/.client`, "node_modules/@made/it", "node_modules/.cache"]) {
          fs.mkdirSync(name, { recursive: true });
          fs.writeFileSync(`${name}/index.js`, "module.exports = 'generated'");
        }
    """
    files = {"generate.js": generator, "index.js": "module.exports = require('.client')"}
    registry.publish("orm", files=files)
    registry.publish("@dev/tool")
    fields = {"dependencies": {"orm": "1.0.0"}, "devDependencies": {"@dev/tool": "1.0.0"}}
    project = make_project(fields, yarnrc={"nodeLinker": linker}, install=linker == "pnp")
    generate = ["node", "-e", "require('orm/generate')"]
    if linker == "pnp":
        zipoverlay(project, "run", "--node-modules", "--", *generate)
    else:
        zipoverlay(project, "enable")
        project.yarn("install")
        project.run(*generate)
    zipoverlay(project, "export", "--production", out)
    assert sorted(os.listdir(out / "node_modules")) == [".client", "@made", "orm"]
    printed = project.run("node", "-p", "require('orm') + require('@made/it')", cwd=out).stdout
    assert printed == "generatedgenerated\n"


def test_links_are_followed_or_named(project, out):
    project.write({"../secret": "", ".git/config": ""})
    followed = {"main.js": "dist/main.js", "built": "dist", "vendor": "node_modules/tool/lib"}
    named = {
        "gone": ("missing", "which leads nowhere"),
        "self": ("self", "which leads round in a circle"),
        "dist/up": ("..", "a folder that holds it"),
        "outside": ("../secret", "which leads out of the project"),
        "config": (".git/config", "which is never exported"),
    }
    for name, target in (followed | {name: each[0] for name, each in named.items()}).items():
        (project.root / name).symlink_to(target)
    with edit(project, "tool", {}) as (fs, folder):
        for name, target in {"src": "lib", "run": "cli.js", "lost": "x", "lib/up": ".."}.items():
            fs.symlink(target, f"{folder}/{name}")
    with chdir(project.root), socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    (project.root / "node_modules").mkdir(exist_ok=True)
    os.mkfifo(project.root / "node_modules/.pipe")
    reasons = {name: each[1] for name, each in named.items()} | {
        "socket": "a socket",
        "node_modules/.pipe": "a named pipe",
        "node_modules/tool/lost": "which leads nowhere",
        "node_modules/tool/lib/up": "a folder that holds it",
    }

    lines = zipoverlay(project, "export", out).stderr.splitlines()
    found = snapshot(out)
    assert not [value for value in found.values() if isinstance(value, str)]
    assert found["main.js"] == found["built/main.js"] == found["dist/main.js"]
    assert found["vendor/größe.js"] == found["node_modules/tool/src/größe.js"]
    assert found["node_modules/tool/run"] == found["node_modules/tool/cli.js"]
    for name, reason in reasons.items():
        assert name not in found
        assert any(f"left out {name}: " in line and reason in line for line in lines), name


def test_neither_a_mount_nor_the_user_makes_a_difference(project, tmp_path):
    with edit(project, "leaf", {"index.js": b"changed"}):
        pass
    zipoverlay(project, "export", tmp_path / "plain.zip")
    zipoverlay(project, "run", "--", "zipoverlay", "export", tmp_path / "mounted.zip", timeout=60)
    command = [ZIPOVERLAY, "export", tmp_path / "user.zip"]
    done = as_ordinary_user(command, cwd=project.root, owns=[tmp_path])
    assert done.returncode == 0, done.stderr
    assert (
        len({(tmp_path / f"{name}.zip").read_bytes() for name in ("plain", "mounted", "user")}) == 1
    )


def members(path):
    """As `snapshot` gives them."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as opened:
            return {
                info.filename.rstrip("/"): None
                if info.is_dir()
                else (opened.read(info), bool(info.external_attr >> 16 & 0o100))
                for info in opened.infolist()
            }
    with tarfile.open(path) as opened:
        return {
            info.name: None
            if info.isdir()
            else (opened.extractfile(info).read(), bool(info.mode & 0o100))
            for info in opened
        }


@pytest.mark.parametrize("ending", [".zip", ".tar.gz"])
def test_archives_hold_the_same_and_are_reproducible(project, out, tmp_path, ending):
    project.write({"日本/" + "long" * 60: "text", "empty": ""})
    zipoverlay(project, "export", out)
    zipoverlay(project, "export", f"first{ending}", env={"TZ": "AAA-9", "LC_ALL": "C.UTF-8"})
    first = project.root / f"first{ending}"
    assert members(first) == snapshot(out)

    # Another place, other times and other permissions.
    project.run("sh", "-c", 'umask 077; cp -r .. "$0"', tmp_path / "other")
    script = f"umask 077; zipoverlay export 'new/zwéi{ending}'"
    project.run("sh", "-c", script, cwd=tmp_path / "other/app", env={"TZ": "BBB8", "LC_ALL": "C"})
    assert (tmp_path / f"other/app/new/zwéi{ending}").read_bytes() == first.read_bytes()
    assert ending == ".zip" or first.read_bytes()[4:8] == bytes(4), "gzip's own time"


def test_a_name_that_is_not_utf8_needs_a_tar(project):
    project.write({os.fsdecode(b"caf\xe9"): ""})
    refused = zipoverlay(project, "export", "a.zip", check=False)
    assert refused.returncode == 1 and r"caf\xe9, whose name is not UTF-8" in refused.stderr
    zipoverlay(project, "export", "a.tgz")
    assert os.fsdecode(b"caf\xe9") in members(project.root / "a.tgz")
