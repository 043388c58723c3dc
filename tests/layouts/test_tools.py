"""Real tools, run from the mounted tree with no Plug'n'Play loader."""

from pathlib import Path

import pytest

from tests.support.yarn import create_project

SOURCE = Path(__file__).parent / "toolchain"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    files = {path.name: path.read_bytes() for path in SOURCE.iterdir()}
    return create_project(
        tmp_path_factory.mktemp("tools") / "app", files.pop("package.json"), files
    )


@pytest.mark.parametrize("layout", ["isolated", "hoisted"])
def test_the_toolchain_runs(project, layout):
    done = project.run(
        "zipoverlay", "run", f"--node-modules={layout}", "--", "sh", "check.sh", timeout=200
    )
    assert done.stdout.splitlines()[-1] == "every tool ran"
    assert (project.root / "yarn.lock").read_bytes() == (SOURCE / "yarn.lock").read_bytes()
