"""The project beside one with ten times its archives: the same zips again, under other names."""

import json
import os
from collections import defaultdict

from bench import mounts, workspace
from bench.processes import memory, timed
from bench.results import BenchError, Evidence, Row, Target, digest, turns
from zipoverlay.yarn.project import Project

COPIES = 10
FILES_PER_ARCHIVE = 10
#: "Flat", with room for noise.
FLAT = 1.2


def run(settings):
    count = len(workspace.archives("stored"))
    large, small = (f"{count * copies:,} archives" for copies in (COPIES, 1))
    contenders = {large: COPIES, small: 1}
    roots = {name: _project(copies) for name, copies in contenders.items()}
    evidence, requests = Evidence(), {}
    samples = defaultdict(lambda: defaultdict(list))
    for name in turns(contenders, settings.rounds):
        copies, paths = contenders[name], _paths(contenders[name])
        with workspace.scratch() as scratch, mounts.zipoverlay(roots[name]) as mount:
            (scratch / "paths").write_text("\0".join(paths))
            manifest = timed(["cat", ".pnp.cjs"], roots[name])
            if b"/.yarn/view/" not in manifest.output:
                raise BenchError(f"the manifest of {name} was not rewritten")
            before = memory(mount.pid)
            read, requests[name] = mount.timed(["xargs", "-0a", scratch / "paths", "cat"])
            samples["memory"][name].append((memory(mount.pid) - before) / len(paths))
        samples["mount"][name].append(mount.seconds_to_mount)
        samples["manifest"][name].append(manifest.seconds)
        samples["time"][name].append(read.seconds / len(paths))
        size = len(read.output) // copies
        for copy in range(copies):
            evidence.add(name, [digest(read.output[copy * size : (copy + 1) * size])])

    flat = [Target(FLAT, small)]
    yield Row("time to mount", dict(samples["mount"]), [Target(2, small)])
    yield Row("first read of the manifest", dict(samples["manifest"]))
    yield Row("time for each file read", dict(samples["time"]), flat, "s", requests[large])
    yield Row("server's memory for each file read", dict(samples["memory"]), flat, "B")


def _paths(copies):
    stored = workspace.archives("stored")
    return [
        f"c{copy}-{stored[archive].stem}/{name}"
        for copy in range(copies)
        for archive, files in workspace.listing().items()
        for name in list(files)[:FILES_PER_ARCHIVE]
    ]


def _project(copies):
    """Enough of a project to mount, with no lockfile to install it from."""

    def build(root):
        (root / ".yarn/cache").mkdir(parents=True)
        manifest = Project(workspace.project("stored")).read_manifest()
        state = json.loads(manifest.state_json())
        registry = state["packageRegistryData"]
        zipped = [entry for entry in registry if ".zip/" in json.dumps(entry)]
        registry[:] = [entry for entry in registry if entry not in zipped]
        for copy in range(copies):
            for path in workspace.archives("stored").values():
                os.link(path, root / f".yarn/cache/c{copy}-{path.name}")
            for name, versions in zipped:
                text = json.dumps(versions).replace("/cache/", f"/cache/c{copy}-")
                text = text.replace("/__virtual__/", f"/__virtual__/c{copy}-")
                registry.append([f"{name}-c{copy}" if copy else name, json.loads(text)])
        quoted = json.dumps(state).replace("\\", "\\\\").replace("'", "\\'")
        code = manifest.data.decode().partition("}';\n")[2]
        (root / ".pnp.cjs").write_text(f"const RAW_RUNTIME_STATE =\n'{quoted}';\n{code}")
        (root / "package.json").write_text("{}\n")
        (root / "yarn.lock").touch()

    return workspace.prepared(f"archives-x{copies}", build, workspace.project_recipe())
