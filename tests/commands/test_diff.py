import os
import pty
import re
import subprocess
import sys

import pytest

from tests.support.mounts import ZIPOVERLAY
from tests.support.patches import edit, files_of, git, git_apply, shown_files
from tests.support.patches import zipoverlay as cli
from tests.support.registry import Registry
from tests.support.yarn import create_project

SOURCE = b"function f() {\n" + b"".join(b"  line %d\n" % n for n in range(40))

PUBLISHED = {
    "lib/a.js": SOURCE,
    "lib/with space.js": b"a\r\nb\r\n",
    "lib-other.js": b"caf\xe9",
    "deleted.js": b"a\n",
    "deleted.png": b"\0a",
    "image.png": b"\0a",
    "tool.js": b"a\n",
    "to-link.js": b"a\n",
    "untouched.js": b"a\n",
}
EDITED = {
    "lib/a.js": SOURCE.replace(b"line 10\n", b"ten\n").replace(b"  line 30\n", b""),
    "lib/with space.js": b"a\r\nc\r\n",
    "lib-other.js": b"caf\xe8",
    "deleted.js": None,
    "deleted.png": None,
    "image.png": b"\0bb",
    "new/empty": b"",
    "new/caf\u00e9.sh": b"#!/bin/sh\n",
    'new/\x1b[2J"\n.js': b"\tx\x1b]0;title\x07\xc2\x9b\xe2\x80\xae\n",
    "to-link.js": None,
    "untouched.js": b"a\n",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with Registry() as registry:
        registry.publish("dep", files=PUBLISHED)
        for name in ("@scope/other", "clean"):
            registry.publish(name, files={"index.js": "a\n"})
        dependencies = dict.fromkeys(("dep", "@scope/other", "clean"), "1.0.0")
        root = tmp_path_factory.mktemp("diff") / "project"
        made = create_project(
            root, {"dependencies": dependencies}, {"src/x": ""}, registry=registry
        )
    with edit(made, "dep", EDITED) as (fs, folder):
        fs.chmod(f"{folder}/tool.js", 0o755)
        fs.symlink("lib/a.js", f"{folder}/to-link.js")
        fs.mkdir(f"{folder}/empty-folder")
    with edit(made, "@scope/other", {"index.js": b"b\nc\n"}):
        pass
    return made


def piped(project, *arguments):
    command = [ZIPOVERLAY, "diff", *arguments]
    return subprocess.run(command, cwd=project.root, capture_output=True, check=True).stdout


def on_terminal(project, *arguments, **env):
    ours, theirs = pty.openpty()
    env = {**project.env, "TERM": "xterm", "NO_COLOR": "", **env}
    command = [ZIPOVERLAY, "diff", *arguments]
    with subprocess.Popen(command, cwd=project.root, env=env, stdout=theirs), open(ours, "rb") as f:
        os.close(theirs)
        shown = b""
        try:
            while chunk := f.read1():
                shown += chunk
        except OSError:
            pass  # Linux reports the end of a terminal's output as EIO.
    return shown.decode().replace("\r\n", "\n")


def test_a_pipe_gets_what_git_prints(project, tmp_path):
    for side, files in (("a", files_of(project, "dep")), ("b", shown_files(project, "dep"))):
        for name, value in files.items():
            path = tmp_path / side / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(value, str):
                path.symlink_to(value)
            else:
                path.write_bytes(value[0])
                path.chmod(0o755 if value[1] else 0o644)
    git(tmp_path, "init", "-q")
    git(tmp_path, "--work-tree=a", "add", ".")
    before = git(tmp_path, "write-tree").stdout.decode().strip()
    git(tmp_path, "--work-tree=b", "add", ".")
    options = "--cached", "--full-index", "--no-renames"
    expected = git(tmp_path, "-c", "core.quotePath=false", "diff", *options, before).stdout
    assert piped(project, "dep") == expected


def test_git_applies_it(project, tmp_path):
    before, after = files_of(project, "dep"), shown_files(project, "dep")
    patch = piped(project, "dep", *(PUBLISHED.keys() - {"image.png"}), "new")
    assert git_apply(tmp_path, before, patch) == after | {"image.png": before["image.png"]}


def test_without_a_package_names_start_with_theirs(project):
    done = cli(project, "diff", cwd="src")
    assert done.stdout.startswith("diff --git a/@scope/other/index.js b/@scope/other/index.js\n")
    assert "\n+++ b/dep/lib/a.js\n" in done.stdout
    assert "not shown: 1 change to empty folders" in done.stderr


def test_a_path_selects_whole_names(project):
    names = re.findall(rb"^\+\+\+ b/([^\t\n]*)", piped(project, "dep", "lib/"), re.MULTILINE)
    assert names == [b"lib/a.js", b"lib/with space.js"]


def test_nothing_to_show(project, tmp_path):
    for arguments in (["clean", "--stat"], ["--overlay", tmp_path / "none"]):
        done = cli(project, "diff", *arguments)
        assert (done.stdout, done.stderr) == ("", "")
    assert "no changes in untouched.js" in cli(project, "diff", "dep", "untouched.js").stderr
    misspelt = cli(project, "diff", "claen", check=False)
    assert misspelt.returncode == 1 and "clean" in misspelt.stderr


def test_stat(project):
    assert piped(project, "--stat", "dep", "lib", "image.png", "tool.js").decode() == (
        " image.png         | Bin 2 -> 3 bytes\n"
        " lib/a.js          |   3 +--\n"
        " lib/with space.js |   2 +-\n"
        " tool.js           |   0\n"
        " 4 files changed, 2 insertions(+), 3 deletions(-)\n"
    )


def test_a_terminal_gets_colour_and_no_other_control(project):
    coloured, plain = on_terminal(project, "dep"), on_terminal(project, "dep", NO_COLOR="1")
    assert "\x1b[32m+  ten\x1b[0m\n" in coloured
    assert re.sub(r"\x1b\[\d+m", "", coloured) == plain
    assert piped(project, "dep", "--color=always").decode() == coloured
    for shown in (plain, on_terminal(project, "--stat", "--color=never")):
        assert re.sub("[\t\n]", "", shown).isprintable()
        assert 'new/\\033[2J\\"\\n.js"' in shown
    for line in ("+\tx\\x1b]0;title\\x07\\x9b\\u202e", "+c\\r", "+caf\\xe8"):
        assert f"\n{line}\n" in plain


def test_a_huge_file_is_not_loaded(project, tmp_path):
    (archive,) = (path.name for path in project.cache.glob("clean-*"))
    folder = tmp_path / archive / "node_modules/clean"
    folder.mkdir(parents=True)
    with open(folder / "huge", "wb") as file:
        file.write(b"text\n" * 2000)
        file.truncate(200_000_000)
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = project.run(sys.executable, "-c", measure, ZIPOVERLAY, "diff", "--overlay", tmp_path)
    *_, note, peak = done.stdout.splitlines()
    assert note == "Binary files /dev/null and b/clean/huge differ"
    assert int(peak) * (1 if sys.platform == "darwin" else 1024) < 100_000_000
