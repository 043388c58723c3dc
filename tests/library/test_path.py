"""`PackagePath` beside `pathlib.Path`, on an unzipped copy of the same package."""

import errno
import os
import sys
from importlib.resources import as_file
from importlib.resources.abc import Traversable
from pathlib import Path, PurePosixPath

import pytest

from tests.support.sides import PACKAGE, Side, unzip
from tests.support.zips import Symlink, make_zip
from zipoverlay import OverlayFS, ZipOverlayError
from zipoverlay.library.path import PackagePath

ENTRIES = {
    **PACKAGE,
    "package.json": b'{"name": "p", "version": "1.0.0"}',
    ".hidden.js": b"hidden",
    "lib/deep/lib/a.min.js": b"min",
    "lib/caf\u00e9 [1].txt": "caf\u00e9\r\n".encode(),
    "dangling": Symlink("nowhere"),
}
ROOT = "p.zip/node_modules/p"


@pytest.fixture
def fs(tmp_path):
    make_zip(tmp_path / "cache/p.zip", {f"node_modules/p/{k}": v for k, v in ENTRIES.items()})
    with OverlayFS(tmp_path / "cache") as opened:
        yield opened


@pytest.fixture
def ours(fs):
    return PackagePath(ROOT, fs=fs)


@pytest.fixture
def real(tmp_path):
    return unzip(ENTRIES, tmp_path / "real")


def names(root, paths):
    return sorted(path.relative_to(root).as_posix() for path in paths)


def outcome(action, root):
    try:
        result = action(root)
    except OSError as error:
        return type(error), error.errno
    except (ValueError, TypeError, NotImplementedError) as error:
        return type(error)
    return str(result).removeprefix(str(root)) if isinstance(result, Path | PackagePath) else result


PURE = {
    "parts": lambda p: (str(p), p.parts, p.name, p.stem, p.suffix, p.suffixes, p.is_absolute()),
    "parents": lambda p: (str(p.parent), [str(each) for each in p.parents]),
    "join": lambda p: [str(each) for each in (p / "x//y/", p.joinpath("x", "/y"), "top" / p)],
    "join a number": lambda p: p / 1,
    "with_name": lambda p: str(p.with_name("n.txt")),
    "with a bad name": lambda p: p.with_name("x/y"),
    "with_stem": lambda p: str(p.with_stem("n")),
    "with_suffix": lambda p: str(p.with_suffix(".md")),
    "match": lambda p: (p.match("*.js"), p.match("lib/*")),
    "relative_to": lambda p: str(p.relative_to("p.zip")),
    "is_relative_to": lambda p: (p.is_relative_to("p.zip"), p.is_relative_to("p.z")),
}


@pytest.mark.parametrize("action", PURE)
def test_names_are_those_of_pathlib(fs, action):
    for text in ("p.zip", "p.zip/lib/a.min.js", "./p.zip//lib/", "p.zip/../.rc", "/c/p.zip/a", "."):
        expected = outcome(PURE[action], PurePosixPath(text))
        assert outcome(PURE[action], PackagePath(text, fs=fs)) == expected, text


def test_a_relative_path_joins_to_any_path(ours, real):
    relative = (ours / "lib/a.js").relative_to(ours)
    assert (real / relative).read_bytes() == (ours / relative).read_bytes() == b"aaa"
    assert (ours / "lib").relative_to(ours / "src", walk_up=True) == PurePosixPath("../lib")


def test_equality_hashing_and_order(ours, fs, tmp_path):
    assert {ours / "lib", ours / "lib/", ours / "./lib", next(ours.glob("li[b]"))} == {ours / "lib"}
    assert ours == PackagePath(ROOT.encode(), fs=fs) != PurePosixPath(ROOT)
    texts = ["a-b", "a/b", "a", "a.b"]
    in_order = [str(each) for each in sorted(PackagePath(text, fs=fs) for text in texts)]
    assert in_order == [str(each) for each in sorted(map(PurePosixPath, texts))]
    assert ours <= ours < ours / "a"
    assert repr(ours) == f"PackagePath({ROOT!r})"
    with OverlayFS(tmp_path / "cache", tmp_path / "other") as other:
        foreign = PackagePath(ROOT, fs=other)
        assert foreign != ours
        with pytest.raises(TypeError):
            sorted([ours, foreign])
        with pytest.raises(OSError) as raised:
            (ours / "index.js").rename(foreign / "moved.js")
        assert raised.value.errno == errno.EXDEV


QUESTIONS = ["exists", "is_dir", "is_file", "is_symlink", "is_fifo", "is_socket", "read_bytes"]


@pytest.mark.parametrize("name", ["nul\0", "lone\ud800"])
def test_an_impossible_name_is_missing_for_info_and_glob(ours, name):
    info = (ours / name).info
    assert not (info.exists() or info.is_dir() or info.is_file() or info.is_symlink())
    assert not list(ours.glob(name))


def test_info_and_glob_fail_after_close(ours):
    info = (ours / "absent").info
    ours.fs.close()
    for ask in (info.exists, lambda: list(ours.glob("index.js"))):
        with pytest.raises(ValueError, match="closed"):
            ask()


def test_every_path_answers_as_a_real_one(ours, real):
    for name in (*ENTRIES, "", "lib", "absent", "index.js/below", "lib-link/a.js", "nul\0"):
        for question in (*QUESTIONS, "is_block_device", "is_char_device"):

            def ask(root, name=name, question=question):
                return getattr(root / name, question)()

            assert outcome(ask, ours) == outcome(ask, real), (name, question)


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "*",
            "*.js",
            ".*",
            "?ib",
            "[lr]*",
            "*/a.js",
            "*/*",
            "*/",
            "lib/",
            "lib/a.js",
            "lib/absent",
        ),
        *("**/*.js", "**/", "**/lib/**/*.js", "lib/**/*", "lib/../src/*", "./lib//*.js"),
        *("index.js/*", "absent/**/*", "lib-link/*", "lib/*[[]1].txt", "*.JS"),
    ],
)
def test_glob_finds_what_pathlib_finds(ours, real, pattern):
    assert names(ours, ours.glob(pattern)) == sorted(set(names(real, real.glob(pattern))))


@pytest.mark.parametrize("pattern", ["*", "*.js", "a.js", "deep/*", "deep"])
def test_rglob_finds_what_pathlib_finds(ours, real, pattern):
    assert names(ours, ours.rglob(pattern)) == names(real, real.rglob(pattern))


def test_a_final_double_star_matches_files_too(ours):
    expected = [".", "c.js", "lib", "lib/a.min.js"]
    assert names(ours / "lib/deep", ours.glob("lib/deep/**")) == expected


def test_glob_follows_symlinks_only_when_asked(ours):
    followed = ours.rglob("b.js", recurse_symlinks=True)
    assert names(ours, followed) == ["lib-link/b.js", "lib/b.js"]
    (ours / "lib/up").symlink_to("..")
    (ours / "src/up").symlink_to("..")
    assert names(ours, ours.rglob("b.js")) == ["lib/b.js"]


def test_glob_starts_anywhere(ours, fs):
    assert list(PackagePath(fs=fs).glob("*/node_modules/*")) == [ours]
    (ours / "[x]*").mkdir()
    (ours / "[x]*/f").touch()
    assert names(ours, (ours / "[x]*").rglob("*")) == ["[x]*/f"]


def test_bad_patterns_are_refused(ours):
    with pytest.raises(ValueError, match="pattern"):
        ours.glob("")
    with pytest.raises(NotImplementedError):
        ours.rglob("/etc/*")


@pytest.mark.parametrize("top_down", [True, False])
def test_walk_visits_what_os_walk_visits(ours, real, top_down):
    walked = [(str(p.relative_to(ours)), sorted(d + f)) for p, d, f in ours.walk(top_down)]
    expected = [(os.path.relpath(p, real), sorted(d + f)) for p, d, f in os.walk(real)]
    assert sorted(walked) == sorted(expected)
    assert walked[0 if top_down else -1][0] == "."


def rewrite(root):
    with (root / "lib/b.js").open("r+") as file:
        file.seek(1)
        return file.write("X"), file.read()


ACTIONS = {
    "iterdir": lambda p: names(p, (p / "lib").iterdir()),
    "iterdir of a file": lambda p: list((p / "index.js").iterdir()),
    "read_text": lambda p: (p / "lib/caf\u00e9 [1].txt").read_text("utf-8"),
    "stat": lambda p: ((p / "link").stat().st_size, (p / "link").lstat().st_mode),
    "samefile": lambda p: [(p / "link").samefile(p / name) for name in ("lib/a.js", "src/a.js")],
    "readlink": lambda p: str((p / "link").readlink()),
    "readlink of a file": lambda p: (p / "index.js").readlink(),
    "write_text": lambda p: (p / "index.js").write_text("\u00e9\n", "latin-1", newline="\r\n"),
    "write_text of bytes": lambda p: (p / "index.js").write_text(b"x"),
    "write_bytes": lambda p: (p / "new").write_bytes(b"new"),
    "write with no folder": lambda p: (p / "absent/new").write_bytes(b"new"),
    "open": rewrite,
    "mkdir": lambda p: (p / "new").mkdir(0o700),
    "mkdir again": lambda p: (p / "lib").mkdir(parents=True),
    "mkdir, exist_ok": lambda p: (p / "lib").mkdir(exist_ok=True),
    "mkdir on a file": lambda p: (p / "index.js").mkdir(exist_ok=True),
    "mkdir with no parent": lambda p: (p / "x/y").mkdir(),
    "mkdir with parents": lambda p: (p / "x/y/z").mkdir(0o750, parents=True),
    "touch a new file": lambda p: (p / "new").touch(),
    "touch with a mode": lambda p: [(p / oct(mode)).touch(mode) for mode in (0o600, 0o777)],
    "touch a zip's file": lambda p: (p / "index.js").touch(0o600),
    "touch exclusively": lambda p: (p / "index.js").touch(exist_ok=False),
    "touch a dangling link": lambda p: (p / "dangling").touch(),
    "chmod": lambda p: (p / "link").chmod(0o600),
    "unlink": lambda p: (p / "link").unlink(),
    "unlink nothing": lambda p: (p / "absent").unlink(),
    "unlink, missing_ok": lambda p: (p / "absent").unlink(missing_ok=True),
    "rmdir": lambda p: (p / "void").rmdir(),
    "rmdir of a full folder": lambda p: (p / "lib").rmdir(),
    "rename": lambda p: (p / "lib").rename(p / "moved"),
    "replace": lambda p: (p / "index.js").replace(str(p / "lib/a.js")),
    "symlink_to": lambda p: (p / "new").symlink_to("./lib/"),
    "hardlink_to": lambda p: (p / "new").hardlink_to(p / "index.js"),
}


@pytest.mark.parametrize("action", ACTIONS)
def test_an_action_has_the_result_and_effect_of_pathlibs(ours, real, action):
    assert outcome(ACTIONS[action], ours) == outcome(ACTIONS[action], real)
    assert Side(ROOT, ours.fs).snapshot() == Side(real).snapshot()


def test_a_listed_path_does_not_remember_its_type(ours):
    (listed,) = (ours / "src").iterdir()
    listed.unlink()
    assert not listed.is_file()


def test_copy(ours):
    copied = (ours / "lib").copy_into(str(ours / "void"))
    assert names(copied, copied.rglob("*")) == names(ours / "lib", (ours / "lib").rglob("*"))
    with pytest.raises(OSError, match="same file"):
        (ours / "lib/a.js").copy(ours / "link")
    assert (ours / "link").read_bytes() == (copied / "a.js").read_bytes() == b"aaa"


def test_a_damaged_zip_or_a_closed_overlay_is_no_missing_file(fs, ours, tmp_path):
    (tmp_path / "cache/bad.zip").write_bytes(b"no zip")
    with pytest.raises(ZipOverlayError):
        PackagePath("bad.zip/a", fs=fs).is_file()
    with pytest.raises(ZipOverlayError):
        PackagePath("bad.zip/a", fs=fs).info.exists()
    assert not list(PackagePath("", fs=fs).glob("*/a"))
    fs.close()
    with pytest.raises(ValueError, match="closed"):
        ours.is_dir()


def test_the_operating_system_does_not_take_it(ours):
    with pytest.raises(TypeError):
        os.fspath(ours)


def test_it_is_a_traversable(ours):
    assert isinstance(ours, Traversable)
    with as_file(ours.joinpath("lib", "deep/c.js")) as path:
        assert (path.read_bytes(), path.suffix) == (b"ccccc", ".js")
    assert not path.exists()


@pytest.mark.skipif(sys.version_info < (3, 12), reason="as_file takes directories from 3.12 on")
def test_as_file_copies_a_directory(ours, real):
    with as_file(ours / "lib") as path:
        assert names(path, path.rglob("*")) == names(real / "lib", (real / "lib").rglob("*"))
        assert (path / "deep/c.js").read_bytes() == b"ccccc"
