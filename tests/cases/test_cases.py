"""Real tools under `zipoverlay run`. Each folder here is a Yarn project with a `check.sh`.

Most fail on stock Yarn. `vite-build`, `esbuild-bundle`, `oxc-resolve` and `rspack-peers` pass
there: their native resolvers read the manifest themselves, and must cope with the rewritten one.
"""

import hashlib
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CASES = sorted(check.parent.name for check in HERE.glob("*/check.sh"))

# These differ most on the global cache: virtual paths that climb out of the project, a native
# resolver, and an install while mounted.
ON_GLOBAL_CACHE = ["workspaces-shared-write", "oxc-resolve", "postinstall-other-package"]


def checksums(project):
    paths = [project.root / ".pnp.cjs", *project.cache.glob("*.zip")]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def mounts_under(folder):
    lines = Path("/proc/self/mounts").read_text().splitlines()
    return [line for line in lines if f" {folder}/" in line]


@pytest.mark.parametrize(
    ("case", "cache"),
    [(case, "local") for case in CASES] + [(case, "global") for case in ON_GLOBAL_CACHE],
)
def test_check_passes_and_leaves_yarn_as_it_was(make_project, case, cache):
    source = HERE / case
    files = {p.relative_to(source): p.read_bytes() for p in source.rglob("*") if p.is_file()}
    project = make_project(files.pop(Path("package.json")), files, cache=cache)
    assert (project.root / "yarn.lock").read_bytes() == files[Path("yarn.lock")]
    before = checksums(project)
    assert len(before) > 1

    project.run("zipoverlay", "run", "--", "sh", "check.sh", timeout=200)

    assert mounts_under(project.root) == []
    assert checksums(project) == before
