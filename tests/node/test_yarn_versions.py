"""The first Yarn of each line that works, and the last of those that are refused."""

import pytest

EDIT = "echo 'module.exports = \"edited\"' > .yarn/view/node_modules/word/index.js"


# Yarn 3.2.0's own ESM loader fails on Node 22, with or without zipoverlay.
@pytest.mark.parametrize(("yarn", "kind"), [("3.2.0", "commonjs"), ("4.0.0", "module")])
def test_node_runs_the_edit(make_project, registry, yarn, kind):
    registry.publish("word")
    load = {"commonjs": "const word = require('word');", "module": "import word from 'word';"}
    files = {"show.js": f"{load[kind]} console.log(word);"}
    project = make_project({"type": kind, "dependencies": {"word": "1"}}, files, yarn=yarn)
    script = f"{EDIT} && yarn node show.js"
    assert project.run("zipoverlay", "run", "--", "sh", "-c", script).stdout == "edited\n"


@pytest.mark.parametrize(
    ("yarn", "fields", "yarnrc"),
    [
        pytest.param("2.4.2", {}, {}, id=".pnp.js"),
        pytest.param("2.4.2", {"type": "module"}, {}, id=".pnp.cjs"),
        pytest.param("3.1.1", {}, {}, id="inlined"),
        pytest.param("3.1.1", {}, {"pnpEnableInlining": False}, id="data file"),
    ],
)
def test_an_older_yarn_is_refused_by_name(make_project, yarn, fields, yarnrc):
    project = make_project(fields, yarn=yarn, yarnrc=yarnrc)

    def files():
        return {path: path.read_bytes() for path in project.root.iterdir() if path.is_file()}

    before = files()
    for command in (["run", "--", "true"], ["enable"]):
        done = project.run("zipoverlay", *command, check=False)
        assert done.returncode != 0 and "installed by Yarn 2, 3.0 or 3.1" in done.stderr
    assert files() == before
