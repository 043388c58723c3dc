"""What a patch carries, proven by a real install in a clone that has no overlay."""

import os
import random
import stat

import pytest

from tests.support.patches import (
    clone_and_install,
    edit,
    files_of,
    git_apply,
    left_out,
    random_pair,
    shown_files,
)
from tests.support.patches import zipoverlay as cli

NUMBERED = b"".join(b"line %d\n" % n for n in range(40))
CRLF = NUMBERED.replace(b"\n", b"\r\n")
BLOCKS = b"if (a) {\n  b();\n}\n\n" * 30

#: Each path's published and edited content. None is a file that does not exist.
CARRIED = {
    "plain.js": (NUMBERED, NUMBERED.replace(b"line 20", b"twenty")),
    "lib/with space.js": (b"a\n", b"b\n"),
    "lib/caf\u00e9 \u65e5\u672c.js": (b"\xc3\xa9\n", b"\xc3\xa8\n"),
    'lib/new cafe\u0301/it\'s "new".js': (None, b"new\n"),
    "a b/c.js": (b"a\n", b"b\n"),
    " leading.js": (b"a\n", b"b\n"),
    "no-newline.js": (b"a\nb", b"a\nc"),
    "gains-newline.js": (b"a\nb", b"a\nb\n"),
    "loses-newline.js": (b"a\nb\n", b"a\nb"),
    "new-no-newline.js": (None, b"a"),
    "bom.js": (b"\xef\xbb\xbfa\nb\n", b"\xef\xbb\xbfc\nb\n"),
    "loses-bom.js": (b"\xef\xbb\xbfa\n", b"a\n"),
    "was-empty.js": (b"", b"a\n"),
    "emptied.js": (b"a\n", b""),
    "new-empty.js": (None, b""),
    "deleted-empty.js": (b"", None),
    "deleted.js": (b"-- a\n++ b\n", None),
    "deleted.png": (b"\x89PNG\r\n\0\xff", None),
    "deleted-crlf.js": (CRLF, None),
    "deleted-cr.js": (b"a\r@b\r", None),
    "crlf-line-removed.js": (CRLF, CRLF.replace(b"line 20\r\n", b"")),
    "crlf-lf-line-added.js": (CRLF, CRLF.replace(b"line 20\r\n", b"twenty\n")),
    "crlf-to-lf.js": (CRLF, NUMBERED),
    "latin1-to-utf8.js": (b"caf\xe9\na\n", b"caf\xc3\xa9\na\n"),
    "trailing-space.js": (b"a \nb\n", b"a\nb\t\n"),
    "repeats.js": (BLOCKS, b"top\n" * 9 + BLOCKS[:285] + b"x\n" + BLOCKS[285:]),
    "blank.js": (b"\n" * 30, b"\n" * 10 + b"x\n" + b"\n" * 20),
    "looks-like-a-patch.js": (b"a\n", b"diff --git a/x b/x\n@@ -1 +1 @@\n\\ No newline\n"),
    "long-insertion.js": (b"a\n", b"a\n" + b"b\n" * 200_000),
    "was-a-file": (b"a\n", None),
    "was-a-file/inside.js": (None, b"a\n"),
    "bin/old.sh": (b"#!/bin/sh\na\n", b"#!/bin/sh\nb\n"),
    "bin/new.sh": (None, b"#!/bin/sh\n"),
    ".cache/shipped.js": (b"a\n", b"b\n"),
    "shipped.orig": (b"a\n", b"b\n"),
}

#: The same, and what is installed.
WITH_LF = {
    "crlf.js": (CRLF, CRLF.replace(b"line 20", b"20"), CRLF.replace(b"line 20\r", b"20")),
    "crlf-tail.js": (b"a\r\nb", b"a\r\nb\r\nc", b"a\r\nb\nc"),
    "new-crlf.js": (None, CRLF, NUMBERED),
    "saved-as-crlf.js": (NUMBERED, CRLF + b"more\r\n", NUMBERED + b"more\n"),
}

#: The same, and a word of the reason.
LEFT_OUT = {
    "only-line-ends.js": (NUMBERED, CRLF, "carriage returns"),
    "lone-cr.js": (b"a\n", b"a\rb\n", "carriage returns"),
    "plain.js~": (None, b"a\n", "left behind"),
    "lib/.plain.js.swp": (None, b"\0", "left behind"),
    "plain_BACKUP_1234.js": (None, b"a\n", "left behind"),
    "latin1.js": (b"caf\xe9\n" + NUMBERED, b"caf\xe9\n" + NUMBERED + b"a\n", "UTF-8"),
    "image.png": (b"\0a", b"\0b", "binary"),
    "a b/new.js": (None, b"a\n", "name"),
    "trailing ": (None, b"a\n", "name"),
    "was-a-folder/inside.js": (b"a\n", None, None),
    "was-a-folder": (None, b"a\n", "folder's place"),
}


def published(cases):
    return {path: case[0] for path, case in cases.items() if case[0] is not None}


def edited(cases):
    return {path: case[1] for path, case in cases.items()}


@pytest.mark.parametrize("yarn", [4, 3])
def test_yarn_reproduces_all_that_is_not_named_as_left_out(make_project, registry, yarn):
    rng = random.Random(yarn)
    randoms = {f"random/{n}.txt": random_pair(rng) for n in range(400)}
    others = {"tool.js": b"a\n", "both.js": b"a\n", "gone/a.js": b"a\n"}
    registry.publish("odd", files=published(CARRIED | WITH_LF | LEFT_OUT) | others)
    registry.publish("random", files=published(randoms))
    project = make_project({"dependencies": {"odd": "1.0.0", "random": "1.0.0"}}, yarn=yarn)
    before = files_of(project, "odd")
    with edit(project, "odd", edited(CARRIED | WITH_LF | LEFT_OUT)) as (fs, folder):
        fs.chmod(f"{folder}/tool.js", 0o755)
        fs.write_bytes(f"{folder}/both.js", b"b\n")
        fs.chmod(f"{folder}/both.js", 0o755)
        fs.symlink("plain.js", f"{folder}/link.js")
        fs.mkdir(f"{folder}/empty")
        fs.unlink(f"{folder}/gone/a.js")
        fs.rmdir(f"{folder}/gone")
        fs.write_bytes(f"{folder}/.cache/made", b"a\n")
        fs.write_bytes(f"{folder}/../beside.js", b"a\n")
        fs.write_bytes(f"{folder}/line\nbreak", b"a\n")
        fs.write_bytes(folder + os.fsdecode(b"/caf\xe9"), b"a\n")
    with edit(project, "random", edited(randoms)):
        pass

    reasons = left_out(cli(project, "patch", "odd", "--save", check=False).stderr)
    expected_reasons = {path: case[2] for path, case in LEFT_OUT.items() if case[2]} | {
        "tool.js": "executable bit",
        "both.js": "executable bit",
        "link.js": "symlink",
        "empty/": "empty folder",
        "gone/": "stays, empty",
        "was-a-folder/": "stays, empty",
        ".cache/": "cache",
        "../beside.js": "outside",
        "line\\nbreak": "name",
        "caf\\xe9": "name",
    }
    assert reasons.keys() == expected_reasons.keys()
    for path, word in expected_reasons.items():
        assert word in reasons[path], path
    assert not (project.root / ".yarn/patches").exists()
    with edit(project, "odd", {}) as (fs, folder):
        fs.chmod(f"{folder}/both.js", 0o644)
    cli(
        project,
        "patch",
        "odd",
        "--save",
        "--",
        *CARRIED,
        *WITH_LF,
        "both.js",
        "gone/a.js",
        "was-a-folder/inside.js",
    )
    done = cli(project, "patch", "random", "--save")
    assert not left_out(done.stderr)

    clone = clone_and_install(project)
    shown = shown_files(project, "odd")
    expected = {path: shown[path] for path in CARRIED if path in shown}
    expected |= {path: before[path] for path in [*reasons, "package.json"] if path in before}
    expected |= {path: (case[2], False) for path, case in WITH_LF.items()}
    expected["both.js"] = (b"b\n", False)
    assert files_of(clone, "odd") == expected
    assert expected["bin/new.sh"][1] and expected["bin/old.sh"][1]
    assert files_of(clone, "random") == shown_files(project, "random")

    patch = (project.root / done.stdout.strip()).read_bytes()
    by_git = git_apply(project.root.with_name("git"), files_of(project, "random"), patch)
    assert by_git == shown_files(project, "random")


def test_running_it_again_before_and_after_an_install(make_project, registry):
    registry.publish("dep", files={"a.js": "a\n", "b.js": "b\n"})
    project = make_project(
        {"dependencies": {"dep": "^1.0.0"}}, {"src/x": "", ".gitignore": ".yarn"}
    )
    project.run("git", "init", "-q")
    manifest = project.root / "package.json"
    pristine = manifest.read_bytes()

    nothing = cli(project, "patch", "dep", "--save", check=False)
    assert (nothing.returncode, nothing.stdout) == (1, "")
    assert "has no changes" in nothing.stderr
    assert not (project.root / ".yarn/patches").exists()

    with edit(project, "dep", {"a.js": b"A\n", "b.js": b"B\n", ".cache/c": b"c\n"}):
        pass
    unsaved = cli(project, "patch", "dep", cwd="src")
    patch = (project.root / "src" / unsaved.stdout.strip()).resolve()
    assert patch.parent == project.root / ".yarn/patches"
    assert "--save" in unsaved.stderr
    assert manifest.read_bytes() == pristine

    typo = cli(project, "patch", "dep", "a.js", "c.js", check=False)
    assert typo.returncode == 1 and "no changes in c.js" in typo.stderr
    narrowed = cli(project, "patch", "dep", "a.js")
    assert "no longer in it:\n  b.js\n" in narrowed.stderr
    assert b"b.js" not in patch.read_bytes()
    cli(project, "patch", "dep", ".", ".cache")
    assert b".cache/c" in patch.read_bytes()

    manifest.chmod(0o640)
    saved = cli(project, "patch", "dep", "-s")
    for advice in ("yarn install", "git add -f"):
        assert advice in saved.stderr
    assert stat.S_IMODE(manifest.stat().st_mode) == 0o640
    written = [path.stat().st_ino for path in (manifest, patch)]
    assert "kept the patch" in cli(project, "patch", "dep", "-s").stderr
    assert "--save" not in cli(project, "patch", "dep").stderr
    assert [path.stat().st_ino for path in (manifest, patch)] == written

    project.yarn("install")
    assert cli(project, "diff").stdout == ""
    cli(project, "status", "--exit-code")
    first = patch.read_bytes()
    fields = b'{"name": "dep", "version": "1.0.0", "dependencies": {"x": "1"}}'
    with edit(project, "dep", {"a.js": b"A\nmore\n", "package.json": fields}):
        pass
    assert "packageExtensions" in cli(project, "patch", "dep", "-s").stderr
    assert patch.read_bytes() == first
    assert files_of(clone_and_install(project), "dep") == {
        "a.js": (b"A\nmore\n", False),
        "b.js": (b"B\n", False),
        "package.json": (fields, False),
    }


def test_while_mounted_with_another_overlay(make_project, registry):
    registry.publish("dep", files={"lib/a.js": "a\n", "lib/b.js": "b\n"})
    project = make_project({"dependencies": {"dep": "1.0.0"}}, yarnrc={"patchFolder": "my fixes"})
    script = """
        set -e
        (cd .yarn/view/node_modules/dep/lib
         echo A > a.js; echo B > b.js
         zipoverlay diff dep a.js
         zipoverlay patch dep --save a.js)
        yarn install >&2
        cat .yarn/view/node_modules/dep/lib/a.js .yarn/view/node_modules/dep/lib/b.js
    """
    shown = cli(project, "run", "--overlay", "elsewhere", "--", "sh", "-c", script).stdout
    assert "\n-a\n+A\n" in shown and "+B" not in shown
    assert "/my fixes/dep-npm-1.0.0-" in shown
    assert shown.endswith("\nA\nb\n")
