import os
import random
import re
import subprocess

import pytest

from zipoverlay.errors import ZipOverlayError
from zipoverlay.git.ignore import RULES, add_rules, ignore_file, missing_rules
from zipoverlay.git.patterns import Patterns

ADDED = b"# zipoverlay\n/.yarn/overlay\n/.yarn/view\n"
FILES = [".yarn/overlay/a.zip/index.js", ".yarn/view/.packages/a/index.js", ".yarn/cache/a.zip"]


def git(folder, *arguments):
    command = ["git", "-c", f"core.excludesFile={os.devnull}", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def untracked(root):
    return set(git(root, "ls-files", "--others", "--exclude-standard").splitlines())


@pytest.fixture
def root(tmp_path):
    """A project one folder below the top of its repository."""
    git(tmp_path, "init", "--quiet")
    for name in FILES:
        (tmp_path / "app" / name).parent.mkdir(parents=True)
        (tmp_path / "app" / name).touch()
    return tmp_path / "app"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"", ADDED),
        (b"dist\n", b"dist\n\n" + ADDED),
        (b"dist\n\n", b"dist\n\n" + ADDED),
        (b"dist", b"dist\n\n" + ADDED),
        (b"a\r\nb", b"a\r\nb\r\n\r\n" + ADDED.replace(b"\n", b"\r\n")),
        (b"\xef\xbb\xbf", b"\xef\xbb\xbf" + ADDED),
        (b"\xef\xbb\xbfcaf\xe9\n", b"\xef\xbb\xbfcaf\xe9\n\n" + ADDED),
    ],
)
def test_content_and_line_ends_are_kept(root, before, after):
    (root / ".gitignore").write_bytes(before)
    assert add_rules(root) == list(RULES)
    assert add_rules(root) == []
    assert (root / ".gitignore").read_bytes() == after
    assert untracked(root) == {".gitignore", ".yarn/cache/a.zip"}


@pytest.mark.parametrize(
    ("files", "missing"),
    [
        ({".gitignore": ".yarn/*\n!.yarn/cache\n"}, []),
        ({".gitignore": "\ufeff.yarn/  \r\n"}, []),
        ({".gitignore": ".yarn\n!.yarn/overlay\n"}, []),
        ({".gitignore": ".yarn/overlay/*\n**/view/**\n"}, []),
        ({".gitignore": ".yarn/*\n!.yarn/overlay/\n"}, ["/.yarn/overlay"]),
        ({".gitignore": "overlay/\n"}, ["/.yarn/view"]),
        ({".gitignore": "# .yarn\n .yarn\n/view\n"}, RULES),
        ({".gitignore": "*\n!*/\n!*.js\n"}, RULES),
        ({"../.gitignore": "**/.yarn/*\n"}, []),
        ({"../.gitignore": ".yarn/*\n"}, RULES),
        ({"../.gitignore": ".yarn\n", ".gitignore": "!.yarn\n"}, RULES),
        ({".gitignore": ".yarn/*\n", ".yarn/.gitignore": "!view\n"}, ["/view"]),
    ],
)
def test_existing_rules_count_as_they_do_for_git(root, files, missing):
    for name, text in files.items():
        (root / name).write_bytes(text.encode())
    before = untracked(root)
    assert len(before & set(FILES[:2])) == len(missing)

    assert missing_rules(root) == add_rules(root) == list(missing)

    assert missing_rules(root) == []
    assert untracked(root) & set(FILES) == before & {".yarn/cache/a.zip"}


@pytest.mark.parametrize(
    "files",
    [
        [".yarn/overlay/.gitignore", ".yarn/view/.gitignore"],
        ["../.git/info/exclude"],
        ["../.gitignore"],
    ],
)
def test_rules_that_do_not_travel_with_the_project_do_not_count(root, files):
    for name in files:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("*\n")
    assert missing_rules(root) == list(RULES)


def test_a_linked_gitignore_is_left_alone_because_git_skips_it(root):
    shared = root.parent / "shared"
    shared.write_text(".yarn\n")
    (root / ".gitignore").symlink_to(shared)
    assert add_rules(root) == ["/overlay", "/view"]
    assert add_rules(root) == []
    assert ignore_file(root) == root / ".yarn/.gitignore"
    assert (root / ".gitignore").is_symlink() and shared.read_text() == ".yarn\n"
    assert untracked(root) & set(FILES) == {".yarn/cache/a.zip"}


def test_without_git_or_a_repository(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (tmp_path / ".gitignore").write_text(".yarn\n")
    (tmp_path / "app").mkdir()
    assert add_rules(tmp_path / "app") == list(RULES)
    assert (tmp_path / "app/.gitignore").read_bytes() == ADDED


def test_a_file_that_git_cannot_read_is_not_touched(root):
    text = "dist\r\n".encode("utf-16")
    (root / ".gitignore").write_bytes(text)
    with pytest.raises(ZipOverlayError, match="save it as UTF-8"):
        add_rules(root)
    assert (root / ".gitignore").read_bytes() == text


def test_a_folder_named_gitignore(root):
    (root / ".gitignore").mkdir()
    with pytest.raises(ZipOverlayError, match="cannot read"):
        add_rules(root)


def test_random_patterns_match_as_in_git(tmp_path):
    pieces = [*"**//?ab[\\!#.", "**/", "/**", "ab", "[a-b]", "[!a]", "[]a]", "[b-a]", "\\a"]
    generator = random.Random(1)
    globs = ["".join(generator.choices(pieces, k=generator.randint(1, 4))) for _ in range(500)]
    # Git's manual makes the stars of `a**/` ordinary ones, but some releases let them span folders.
    globs = [glob for glob in globs if not re.search(r"[^/*]\*\*", glob)]
    folders = ["a", "b", "ab", "a/b", "ab/a", "b/ab/a"]
    git(tmp_path, "init", "--quiet")
    expected = set()
    for number, glob in enumerate(globs):
        base = tmp_path / str(number)
        base.mkdir()
        (base / ".gitignore").write_text(glob)
        patterns = Patterns(glob.encode())
        for folder in folders:
            (base / folder).mkdir(parents=True, exist_ok=True)
            parts = folder.encode().split(b"/")
            if any(patterns.verdict(b"/".join(parts[: n + 1])) for n in range(len(parts))):
                expected.add((glob, folder))

    paths = [f"{number}/{folder}" for number in range(len(globs)) for folder in folders]
    ignored = [line.split("/", 1) for line in git(tmp_path, "check-ignore", *paths).splitlines()]
    assert {(globs[int(number)], folder) for number, folder in ignored} == expected
