"""Writes `data/0.2.0/`. It runs only with 0.2.0: see README.md."""

import json
import re
import tempfile
from pathlib import Path

import zipoverlay
from tests.released.make_data import EDITED, EVERY_CHANGE, store
from tests.released.projects import DATA, cli, copy
from tests.support.registry import Registry
from tests.support.yarn import create_project

UPGRADED = ("conflicted", "pending")

# A mount with each layout ends in a power cut. These writes are then made to its copy.
LAYOUTS = ("npm", "hoisted", "pnpm")
WRITES = """
echo "module.exports = 'waiting';" >"$(node -p "$FIND" plain)/index.js"
echo added >"$(node -p "$FIND" plain)/added.txt"
rm "$(node -p "$FIND" edited)/same.txt"
mkdir "$(node -p "$FIND" plain)/../.client"
echo "module.exports = 'beside';" >"$(node -p "$FIND" plain)/../.client/index.js"
"""
FIND = "path.dirname(require.resolve(process.argv[1]))"


def main(scratch):
    assert zipoverlay.__version__ == "0.2.0"
    project = make_project(scratch / "project")
    sources = ["package.json", "yarn.lock", ".yarnrc.yml", "app/package.json", ".yarn/cache"]
    store("0.2.0/project.tar.gz", project, [*sources, ".yarn/overlay"])

    store_redirect(copy(project, scratch / "redirected"))

    plain = copy(project, scratch / "pnp")
    cli(plain, "run", "--backend=copy", "true")
    view = plain.root / ".yarn/view/node_modules"
    (view / "plain/index.js").write_text("module.exports = 'waiting';\n")
    (view / "plain/added.txt").write_text("added\n")
    (view / "edited/same.txt").unlink()
    store_all("0.2.0/copy.tar.gz", plain)

    for layout in LAYOUTS:
        used = copy(project, scratch / layout)
        cli(used, "enable", f"--node-modules={layout}", "--backend=copy")
        used.write({"node_modules/.vite/state": "root\n", "app/node_modules/.cache/state": "app\n"})
        used.run("unshare", "-rmpf", "--mount-proc", "zipoverlay", "mount")
        used.run("sh", "-ec", WRITES, env={"FIND": FIND})
        if layout == LAYOUTS[0]:  # Takes the writes in, so that the tool's folder is in a layer.
            cli(used, "run", "true")
        store_all(f"0.2.0/{layout}.tar.gz", used)


def store_redirect(project):
    """What a mount inserts in the manifest, each text with Yarn's own that follows it."""
    redirected = cli(project, "run", "--backend=copy", "cat", ".pnp.cjs").stdout
    code = r"(?ms)^(// zipoverlay: begin.*^// zipoverlay: end\n)(function \S+\()"
    values = r'("[^"]*", "zipoverlayOriginal": )("[^"]*")'
    insertions = [*re.findall(code, redirected), *re.findall(values, redirected)]
    (DATA / "0.2.0/redirect.json").write_text(json.dumps(insertions, indent=1) + "\n")


def store_all(name, project):
    """As after a restart, and without the files that the tests' own install writes."""
    for boot_id in project.root.glob(".yarn/view/.zipoverlay/unsynced"):
        boot_id.write_text("an earlier boot")
    paths = [*project.root.iterdir(), *(project.root / ".yarn").iterdir()]
    paths = [path for path in paths if path.name not in (".yarn", ".pnp.cjs", "install-state.gz")]
    store(name, project, sorted(str(path.relative_to(project.root)) for path in paths))


def make_project(root):
    """With every kind of change, a conflict in `notes`, and edits whose zip is only in `base`."""
    with Registry() as registry:
        for name in ("plain", "@scope/other"):
            registry.publish(name)
        registry.publish("edited", files=EDITED)
        for name in UPGRADED:
            registry.publish(name, files={"index.js": "one\n\n\n\n\nlast\n"})
            registry.publish(name, "2.0.0", files={"index.js": "two\n\n\n\n\nlast\n"})
        dependencies = dict.fromkeys(["plain", "@scope/other", "edited", *UPGRADED], "1.0.0")
        project = create_project(
            root,
            {"name": "released", "workspaces": ["app"], "dependencies": dependencies},
            {"app/package.json": {"name": "app", "dependencies": {"edited": "1.0.0"}}},
            registry=registry,
        )
        cli(project, "run", "--", "sh", "-ec", EVERY_CHANGE)
        with zipoverlay.OverlayFS.for_project(project.root) as fs:
            (fs.package("conflicted") / "index.js").write_text("mine\n\n\n\n\nlast\n")
            (fs.package("pending") / "index.js").write_text("one\n\n\n\n\nmine\n")
        project.yarn("up", *(f"{name}@2.0.0" for name in UPGRADED))
    assert cli(project, "reapply", "conflicted", check=False).returncode == 1
    return project


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder).resolve())
