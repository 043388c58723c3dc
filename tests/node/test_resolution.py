"""In the view, Node must find what it finds on stock Yarn, and fail as it fails there."""

import json
import os
from typing import NamedTuple

import pytest

from tests.node import sample
from tests.node.processes import EDGES, node_options, node_path
from tests.support.yarn import YarnProject
from zipoverlay.node.manifest import redirect

# With a seed of your own, every request is tried in every setup, which takes minutes.
IS_THOROUGH = "ZIPOVERLAY_TEST_SEED" in os.environ
SEED = int(os.environ.get("ZIPOVERLAY_TEST_SEED", 0))

_stock_output = {}


class Setup(NamedTuple):
    yarn: int
    node: int
    loader: bool
    """Whether Yarn's ESM loader is on the command line, as it is without the plugin."""


SETUPS = [
    Setup(4, 20, loader=True),
    Setup(4, 22, loader=False),
    Setup(4, 26, loader=False),
    Setup(3, 22, loader=False),
]
if IS_THOROUGH:
    SETUPS = [Setup(y, n, flag) for y in (4, 3) for n in (20, 22, 26) for flag in (True, False)]

# Either side of each feature that the manifest's code tests for. Node 18.15 added `statfsSync`,
# 18.19 `register`, and 22.15 `registerHooks`, whose conditions were a Set until 22.19.
VERSIONS = ["18.19.0", 20, "22.14.0", "22.15.0", "22.19.0", 22, 26]
WITHOUT_REGISTER = "18.12.0"


class Pair(NamedTuple):
    """One project twice: as Yarn left it, and mounted."""

    stock: YarnProject
    mounted: YarnProject


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    made = {}

    def pair(yarn):
        if yarn not in made:
            base = tmp_path_factory.mktemp("resolution").resolve()
            stock = sample.install(base / "stock", yarn, SEED + yarn)
            made[yarn] = Pair(stock, cloned(stock, base / "mounted"))
            made[yarn].mounted.run("zipoverlay", "mount", "--backend=auto")
        return made[yarn]

    yield pair
    for each in made.values():
        each.mounted.run("zipoverlay", "unmount", "--force")


def cloned(project, root):
    project.run("cp", "-a", project.root, root)
    return YarnProject(root, project.cache, project.env)


def node(project, version, *arguments, loader, env=None):
    env = {"NODE_OPTIONS": node_options(project.root, loader=loader), **(env or {})}
    done = project.run(node_path(version), "--no-warnings", *arguments, env=env)
    return done.stdout.replace(str(project.root), "ROOT")


def on_stock(project, version, *arguments):
    key = project.root, version, arguments
    if key not in _stock_output:
        _stock_output[key] = node(project, version, *arguments, loader=True)
    return _stock_output[key]


@pytest.fixture(params=SETUPS, ids=lambda setup: "yarn{}-node{}-loader{}".format(*setup))
def setup(request):
    return request.param


def test_every_request_gets_yarns_answer(pairs, setup):
    pair = pairs(setup.yarn)
    arguments = ["--experimental-import-meta-resolve", EDGES, "1" if IS_THOROUGH else "0.2"]
    expected = on_stock(pair.stock, setup.node, *arguments).splitlines()
    assert node(pair.mounted, setup.node, *arguments, loader=setup.loader).splitlines() == expected
    assert any("isn't declared in its dependencies" in line for line in expected)
    assert sum(json.loads(line)[3].startswith(("<", "file:")) for line in expected) > 200


def test_workers_children_and_hooks_behave_as_on_stock_yarn(pairs, setup):
    pair = pairs(setup.yarn)
    expected = json.loads(on_stock(pair.stock, setup.node, "features.mjs"))
    assert (
        json.loads(node(pair.mounted, setup.node, "features.mjs", loader=setup.loader)) == expected
    )
    assert expected["peer"] == expected["hooked"] == expected["hookedFork"] == "modern"


@pytest.mark.parametrize("version", [WITHOUT_REGISTER, *VERSIONS])
def test_require_behaves_as_on_stock_yarn(pairs, version):
    expected = on_stock(pairs(4).stock, version, "requires.cjs")
    loader = version == WITHOUT_REGISTER
    assert node(pairs(4).mounted, version, "requires.cjs", loader=loader) == expected
    assert "package classic" in expected and "missing MODULE_NOT_FOUND" in expected


@pytest.mark.parametrize(
    "arguments",
    [
        "--import ./register.mjs hooked.mjs",
        "--loader ./hooks.mjs hooked.mjs",
        "--no-deprecation --loader=loader hooked.mjs",
        "no-extension",
    ],
)
@pytest.mark.parametrize("version", VERSIONS)
def test_ways_to_start_a_program(pairs, version, arguments):
    assert node(pairs(4).mounted, version, *arguments.split(), loader=False) == "modern classic\n"


@pytest.mark.parametrize("version", ["22.15.0", "22.19.0", 22, 26])
def test_another_synchronous_hook(pairs, version):
    arguments = ["--require", "./sync-hooks.cjs", "hooked.mjs"]
    assert node(pairs(4).mounted, version, *arguments, loader=False) == "modern classic\n"


@pytest.mark.parametrize("version", ["22.15.0", 26])
def test_a_process_with_another_loader_keeps_its_descriptors(pairs, version):
    project = pairs(4).mounted
    script = 'echo hi | "$0" --throw-deprecation --loader loader descriptor.cjs 3<&0'
    env = {"NODE_OPTIONS": node_options(project.root, loader=False)}
    done = project.run("sh", "-c", script, node_path(version), env=env)
    assert done.stdout.strip() == "hi"


@pytest.mark.parametrize(("yarn", "version"), [(4, 20), (4, 22), (4, 26), (3, 22)])
def test_importing_reads_each_file_a_few_times_at_most(pairs, yarn, version):
    """Yarn's loader and Node's `readFileSync` can call each other until the stack overflows."""
    project = pairs(yarn).mounted
    counter = """
        const fs = require("fs"), { readFileSync } = fs;
        fs.readFileSync = (...given) => (fs.writeSync(1, "."), readFileSync(...given));
    """
    project.write({"count.cjs": counter, "many.mjs": 'import "modern/many";'})
    reads = node(project, version, "-r", "./count.cjs", "many.mjs", loader=True)
    assert 0 < len(reads) < 5 * 50


@pytest.mark.parametrize(("resolver", "name"), [("", "ours"), ("yarn", "yarn's")])
def test_one_setting_leaves_everything_to_yarn(pairs, resolver, name):
    program = """
        const api = process.getBuiltinModule("module").findPnpApi(process.cwd());
        let first;
        const options = new Proxy({}, { get: () => void (first ??= new Error().stack) });
        api.resolveRequest("modern", process.cwd() + "/", options);
        console.log(/Resolver\\./.test(first) ? "ours" : "yarn's");
        console.log(import.meta.resolve("modern"));
    """
    arguments, env = ["--input-type=module", "-e", program], {"ZIPOVERLAY_RESOLVER": resolver}
    who, url = node(pairs(4).mounted, 22, *arguments, loader=False, env=env).splitlines()
    assert who == name
    assert url.startswith("file://ROOT/.yarn/view/.packages/modern-")


def test_a_path_into_a_zip_keeps_its_dependencies(pairs):
    project = pairs(4).mounted
    (archive,) = (project.root / ".yarn/cache").glob("modern-*.zip")
    program = f"import({json.dumps(f'{archive}/node_modules/modern/index.js')}).then(console.log)"
    assert "named: 1" in node(project, 22, "-e", program, loader=False)


def test_a_running_process_sees_files_come_and_go(pairs):
    program = """
        const folder = path.dirname(require.resolve("modern")) + "/many/";
        const api = require("pnpapi");
        const find = (name) => path.basename(api.resolveRequest(folder + name, folder));
        const found = ["1", "2", "3", "4", "5"].map(find);
        fs.writeFileSync(folder + "new.js", "");
        found.push(find("new"));
        fs.renameSync(folder + "new.js", folder + "new.json");
        fs.renameSync(folder + "1.js", folder + "1.json");
        found.push(find("new"), find("1"));
        fs.renameSync(folder + "1.json", folder + "1.js");
        found.slice(4).join(" ");
    """
    printed = node(pairs(4).mounted, 22, "-p", program, loader=False)
    assert printed == "5.js new.js new.json 1.json\n"


@pytest.mark.parametrize("version", [20, 22])
def test_imports_still_work_once_the_view_has_gone(pairs, tmp_path, version):
    """The plugin has dropped Yarn's loader by then."""
    project = cloned(pairs(4).stock, tmp_path / "app")
    manifest = project.root / ".pnp.cjs"
    manifest.write_bytes(redirect(manifest.read_bytes(), project.root))
    env = {"ZIPOVERLAY_SERVER": str(tmp_path / "gone.sock")}
    assert node(project, version, "leaf.mjs", loader=False, env=env) == "modern\n"


def test_with_a_layout_yarns_loader_does_no_harm_and_is_not_passed_on(pairs, tmp_path):
    project = cloned(pairs(4).stock, tmp_path / "app")
    program = """
        import { name } from "modern";
        import "./descriptor.cjs";
        console.log(name, process.versions.pnp, /loader/.test(process.env.NODE_OPTIONS));
    """
    project.write({"show.mjs": program})
    script = "".join(f'echo hi | "{node_path(each)}" show.mjs 3<&0;' for each in (20, 22, 26))
    env = {"NODE_OPTIONS": node_options(project.root, loader=True)}
    done = project.run("zipoverlay", "run", "--node-modules", "--", "sh", "-c", script, env=env)
    assert done.stdout == "hi\n\nmodern undefined false\n" * 3
