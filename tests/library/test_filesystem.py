"""What is particular to `OverlayFS`. `tests/behaviour` has what it shares with a directory."""

import errno
import os
from pathlib import Path

import pytest

from tests.support.zips import Symlink, make_zip
from zipoverlay import OverlayFS, ZipOverlayError

FILE = "bar-xyz.zip/node_modules/bar/index.js"


@pytest.fixture
def fs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.makedirs(".yarn/cache")
    make_zip(Path(".yarn/cache/bar-xyz.zip"), {"node_modules/bar/index.js": b"bar"})
    make_zip(Path(".yarn/cache/foo.zip"), {"to-bar": Symlink(f"../{FILE}"), "lib/a": b"a"})
    Path(".yarn/cache/.gitignore").touch()
    with OverlayFS(".yarn/cache") as opened:
        yield opened


def test_a_change_is_a_plain_file_in_the_sibling_overlay(fs):
    before = Path(".yarn/cache/bar-xyz.zip").read_bytes()
    fs.makedirs("bar-xyz.zip/node_modules/bar/.cache")
    fs.write_bytes(".yarn/cache/bar-xyz.zip/node_modules/bar/.cache/a", b"1")
    assert Path(".yarn/overlay/bar-xyz.zip/node_modules/bar/.cache/a").read_bytes() == b"1"
    assert Path(".yarn/overlay/.gitignore").read_text() == "*\n"
    assert Path(".yarn/cache/bar-xyz.zip").read_bytes() == before
    assert fs.listdir("bar-xyz.zip") == ["node_modules"]


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "./",
        ".yarn/cache/",
        "{cwd}/.yarn/cache/",
        "./.yarn/../.yarn/cache//",
        "{cwd}/.yarn/__virtual__/bar-virtual-0123456789/0/cache/",
    ],
)
@pytest.mark.parametrize("kind", [str, Path])
def test_every_spelling_of_a_path(fs, prefix, kind):
    assert fs.read_bytes(kind(prefix.format(cwd=os.getcwd()) + FILE)) == b"bar"


@pytest.mark.parametrize("top", [".", ".yarn/cache"])
def test_the_folder_above_the_archives_lists_them(fs, top):
    assert fs.listdir(top) == ["bar-xyz.zip", "foo.zip"]
    assert f"{top}/foo.zip/lib" in [folder for folder, _, _ in fs.walk(top)]


@pytest.mark.parametrize("path", ["nope.zip/a/b", "elsewhere/a", "/etc/passwd", ""])
def test_a_path_outside_the_archives_does_not_exist(fs, path):
    assert not fs.exists(path)
    for call in (fs.stat, fs.makedirs, lambda path: fs.write_bytes(path, b"")):
        with pytest.raises(FileNotFoundError):
            call(path)
    assert not os.path.exists(".yarn/overlay")


def test_a_nul_in_a_path_is_a_value_error(fs):
    with pytest.raises(ValueError):
        fs.stat("foo.zip/a\0")
    assert not fs.exists("foo.zip/a\0")


def test_symlinks_renames_and_links_cross_archives(fs):
    assert fs.read_bytes("foo.zip/to-bar") == b"bar"
    fs.symlink(os.path.abspath(f".yarn/cache/{FILE}"), "foo.zip/absolute")
    assert fs.read_bytes("foo.zip/absolute") == b"bar"
    fs.rename("foo.zip/lib", "bar-xyz.zip/lib")
    fs.link("bar-xyz.zip/lib/a", "foo.zip/twin")
    assert (fs.read_bytes("foo.zip/twin"), fs.exists("foo.zip/lib")) == (b"a", False)


def test_an_archive_itself_stays(fs):
    for call, arguments in ((fs.rmdir, ["foo.zip"]), (fs.rename, ["foo.zip", "bar-xyz.zip/in"])):
        with pytest.raises(OSError) as caught:
            call(*arguments)
        assert caught.value.errno == errno.EBUSY


def test_the_reserved_name_cannot_be_seen_or_made(fs):
    fs.write_bytes("foo.zip/new", b"")
    assert not fs.exists("foo.zip/.zipoverlay/format")
    with pytest.raises(PermissionError):
        fs.mkdir("foo.zip/.zipoverlay")


def test_read_only(fs):
    fs.write_bytes(FILE, b"edited")
    with OverlayFS(".yarn/cache", read_only=True) as reader:
        assert reader.read_bytes(FILE) == b"edited"
        for call in (reader.unlink, lambda path: reader.open(path, "a")):
            with pytest.raises(OSError) as caught:
                call(FILE)
            assert caught.value.errno == errno.EROFS


def test_a_bad_encoding_loses_nothing(fs):
    with pytest.raises(LookupError):
        fs.open(FILE, "w", encoding="no-such-encoding")
    with pytest.raises(UnicodeEncodeError):
        fs.write_text(FILE, "é", encoding="ascii")
    assert fs.read_bytes(FILE) == b"bar"


def test_a_closed_overlay_refuses_and_an_open_file_keeps_its_overlay(fs):
    fs.read_bytes(FILE)
    fs.close()
    for call in (fs.read_bytes, fs.stat, fs.exists):
        with pytest.raises(ValueError, match="closed"):
            call(FILE)
    with OverlayFS(".yarn/cache").open(FILE) as file:
        assert file.read() == "bar"


def test_a_wrong_cache_or_overlay_is_refused(fs):
    with pytest.raises(FileNotFoundError):
        OverlayFS("missing")
    with pytest.raises(NotADirectoryError):
        OverlayFS(".yarn/cache/foo.zip")
    with pytest.raises(ZipOverlayError, match="own overlay"):
        OverlayFS(".yarn/cache", ".yarn/cache")
