"""Writes `data/`. It runs only with 0.1.0: see README.md."""

import shutil
import tarfile
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

import zipoverlay
from tests.released.projects import DATA, cli, copy, without_fuse
from tests.support.registry import Registry
from tests.support.yarn import create_project

EDITED = {
    "index.js": "module.exports = 'edited';\n",
    "bin.js": "console.log('bin');\n",
    **{
        name: f"{name}\n"
        for name in (
            *("appended.txt", "deleted.txt", "emptied.txt", "touched.txt", "renamed.txt"),
            *("moved.txt", "linked.txt", "remade.txt", "to-folder", "to-link", "same.txt"),
            *("deleted/a.txt", "deleted/deep/b.txt", "renamed/a.txt", "remade/old.txt"),
            *("to-file/a.txt", "closed/a.txt"),
        )
    },
}

EVERY_CHANGE = r"""
umask 022
cd "$(zipoverlay path edited)"
echo "module.exports = 'changed';" >index.js
echo more >>appended.txt
: >emptied.txt
chmod 755 bin.js
touch -d @1000000000 touched.txt
rm deleted.txt remade.txt to-folder to-link
rm -r deleted remade to-file
echo again >remade.txt
mkdir remade to-folder empty added added/deep
echo new >remade/new.txt
echo inside >to-folder/inside.txt
echo file >to-file
echo deep >added/deep/file.txt
echo accents >'naïve name.txt'
printf '\0\1\377' >binary.dat
echo secret >private.txt
chmod 600 private.txt
chmod 700 closed
mv renamed.txt renamed-to.txt
mv renamed renamed-to
mv moved.txt "$(zipoverlay path @scope/other)"
ln linked.txt hard-link.txt
ln -s index.js to-link
ln -s nowhere dangling
mkfifo pipe
"""

TOOLS_FOLDERS = """
mkdir node_modules/.prisma app/node_modules/.cache
echo root >node_modules/.prisma/client.js
echo app >app/node_modules/.cache/state
"""

WRITES_TO_THE_COPY = """
echo "module.exports = 'written in the copy';" >node_modules/plain/index.js
echo added >node_modules/plain/added.txt
rm node_modules/edited/same.txt
mkdir node_modules/.tool
echo tool >node_modules/.tool/state
"""


def main(scratch):
    assert zipoverlay.__version__ == "0.1.0"
    with Registry() as registry:
        project = make_project(scratch / "project", registry)
        for name in ("upgraded", "trashed"):
            mark(project, name, "old")
        project.yarn("remove", "trashed")
        cli(project, "gc")
        registry.publish("upgraded", "2.0.0")
        project.yarn("up", "upgraded@2.0.0")

    for name in ("replaced", "set-aside"):
        with other_content(project.zip_of(name)):
            mark(project, name, "old")
    mark(project, "set-aside", "new")
    cli(project, "run", "--", "sh", "-ec", EVERY_CHANGE)
    cli(project, "run", "--node-modules", "--", "sh", "-ec", TOOLS_FOLDERS)

    sources = ["package.json", "yarn.lock", ".yarnrc.yml", "app/package.json", ".yarn/cache"]
    store("project.tar.gz", project, sources)
    store("overlay.tar.gz", project, [".yarn/overlay"])
    status = cli(project, "status", "--json").stdout
    (DATA / "status.json").write_text(status.replace(str(project.root), "$PROJECT"))
    (DATA / "changes.diff").write_text(cli(project, "diff").stdout)

    for layout in ("isolated", "hoisted"):
        unpacked = copy(project, scratch / layout)
        without_fuse(unpacked, "run", f"--node-modules={layout}", "sh", "-ec", WRITES_TO_THE_COPY)
        folders = [f for f in ("node_modules", "app/node_modules") if (unpacked.root / f).exists()]
        store(f"unpacked-{layout}.tar.gz", unpacked, folders)


def make_project(root, registry):
    names = ["plain", "@scope/other", "replaced", "set-aside", "upgraded", "trashed"]
    for name in names:
        registry.publish(name)
    registry.publish("edited", files=EDITED)
    dependencies = dict.fromkeys([*names, "edited"], "1.0.0")
    return create_project(
        root,
        {"name": "released", "workspaces": ["app"], "dependencies": dependencies},
        {"app/package.json": {"name": "app", "dependencies": {"edited": "1.0.0"}}},
        registry=registry,
    )


def mark(project, name, text):
    with zipoverlay.OverlayFS.for_project(project.root) as fs:
        (fs.package(name) / "mark.txt").write_text(f"{text}\n")


@contextmanager
def other_content(path):
    original = shutil.copy(path, path.parents[3])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other", "content")
    yield
    shutil.move(original, path)


def store(name, project, paths):
    def anonymous(member):
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    with tarfile.open(DATA / name, "w:gz") as tar:
        for path in paths:
            tar.add(project.root / path, path, filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder).resolve())
