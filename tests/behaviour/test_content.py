"""Bytes, attributes and open files."""

import io
import os
import stat

import pytest

from tests.support.sides import PACKAGE
from zipoverlay.archive import DEFAULT_MTIME_NS

BIG = PACKAGE["big.bin"]


def times(fs, path):
    shown = fs.stat(path)
    return shown.st_mtime_ns, shown.st_ctime_ns


def test_a_write_in_the_middle_keeps_the_rest(fs):
    with fs.open("big.bin", "r+b") as file:
        file.seek(200_000)
        file.write(b"middle")
        assert file.read(4) == BIG[200_006:200_010]
    assert fs.read_bytes("big.bin") == BIG[:200_000] + b"middle" + BIG[200_006:]


def test_append_truncate_and_holes(fs):
    with fs.open("lib/a.js", "ab") as file:
        assert file.tell() == 3
        file.seek(0)
        file.write(b"+")
    fs.truncate("lib/b.js", 2)
    fs.truncate("lib/deep/c.js", 7)
    fs.truncate("index.js", 0)
    with fs.open("empty.txt", "r+b") as file:
        file.seek(2)
        file.write(b"!")
    names = "lib/a.js", "lib/b.js", "lib/deep/c.js", "index.js", "empty.txt"
    assert list(map(fs.read_bytes, names)) == [b"aaa+", b"bb", b"ccccc\0\0", b"", b"\0\0!"]


def test_a_file_without_holes_is_all_data(fs):
    with fs.open("lib/b.js", "rb", buffering=0) as file:
        assert (file.seek(1, os.SEEK_DATA), file.seek(1, os.SEEK_HOLE)) == (1, 4)


def test_text_files(fs):
    assert fs.write_text("new.txt", "é\n", encoding="latin-1", newline="\r\n") == 2
    assert fs.read_bytes("new.txt") == b"\xe9\r\n"
    assert fs.read_text("new.txt", encoding="latin-1") == "é\n"
    with fs.open("index.js", "a+", encoding="utf-8") as file:
        file.write("two\n")
        file.seek(0)
        assert (list(file), file.mode) == (["module.exports = 1;\n", "two\n"], "a+")


def test_a_file_object_refuses_what_its_mode_does_not_allow(fs):
    with fs.open("index.js", "rb") as file, pytest.raises(io.UnsupportedOperation):
        file.write(b"1")
    with pytest.raises(ValueError):
        file.read()
    for mode in ("rw", "wbt", "z"):
        with pytest.raises(ValueError):
            fs.open("index.js", mode)
    assert fs.read_bytes("index.js") == PACKAGE["index.js"]


def test_a_descriptor_shares_the_file_position(fs):
    with fs.open("index.js", "r+b", buffering=0) as file:
        file.write(b"AB")
        os.write(file.fileno(), b"CD")
        file.write(b"EF")
        os.fsync(file.fileno())
    assert fs.read_bytes("index.js") == b"ABCDEF.exports = 1;\n"


def test_an_edit_keeps_the_mode_and_gets_a_fresh_mtime(fs):
    fs.write_bytes("run.sh", b"#!/bin/sh\n")
    with fs.open("lib/a.js", "ab") as file:
        file.write(b"1")
    assert stat.S_IMODE(fs.stat("run.sh").st_mode) == 0o755
    assert min(fs.stat(name).st_mtime_ns for name in ("run.sh", "lib/a.js")) > DEFAULT_MTIME_NS


@pytest.mark.parametrize("path", ["index.js", "lib", ""])
def test_chmod_alone_keeps_the_mtime(fs, path):
    before = fs.stat(path)
    fs.chmod(path, 0o750)
    shown = fs.stat(path)
    assert (stat.S_IMODE(shown.st_mode), shown.st_mtime_ns) == (0o750, before.st_mtime_ns)
    assert shown.st_ctime_ns > DEFAULT_MTIME_NS


@pytest.mark.parametrize("path", ["index.js", "lib", "link"])
@pytest.mark.parametrize("time", [1_700_000_000_123_456_789, -1_500_000_001])
def test_times_keep_their_nanoseconds(fs, path, time):
    fs.utime(path, ns=(time + 1, time), follow_symlinks=False)
    shown = fs.lstat(path)
    assert shown.st_mtime_ns == time
    # Watching the overlay lists its folders and follows its links, and so may move their atimes.
    assert shown.st_atime_ns == time + 1 or path in ("lib", "link")
    assert (shown.st_mtime, shown[8]) == (pytest.approx(time / 1e9), time // 10**9)


def test_a_copy_up_leaves_the_times_of_the_parents_alone(fs):
    before = [times(fs, path) for path in ("", "lib", "lib/deep")]
    fs.write_bytes("lib/deep/c.js", b"edited")
    fs.chmod("lib/a.js", 0o600)
    assert [times(fs, path) for path in ("", "lib", "lib/deep")] == before


@pytest.mark.parametrize(
    "change", [("unlink", "lib/a.js"), ("mkdir", "lib/new"), ("rename", "lib/a.js", "moved")]
)
def test_a_new_or_deleted_name_gives_its_directory_a_fresh_mtime(fs, change):
    getattr(fs, change[0])(*change[1:])
    assert fs.stat("lib").st_mtime_ns > DEFAULT_MTIME_NS
    assert fs.stat("lib/deep").st_mtime_ns == DEFAULT_MTIME_NS


def test_inode_numbers_survive_copy_up_and_rename(fs):
    def numbers(top):
        return [fs.stat(f"{top}{rest}").st_ino for rest in ("", "/a.js", "/deep", "/deep/c.js")]

    before, file = numbers("lib"), fs.stat("index.js").st_ino
    fs.write_bytes("lib/a.js", b"edited")
    assert numbers("lib") == before
    fs.rename("lib", "moved")
    fs.rename("index.js", "src/a.js")
    assert (numbers("moved"), fs.stat("src/a.js").st_ino) == (before, file)

    fs.makedirs("lib/deep")
    fs.write_bytes("lib/a.js", b"")
    fs.write_bytes("lib/deep/c.js", b"")
    assert len({*numbers("lib"), *before, file}) == 9


def test_a_new_file_keeps_its_number_when_it_replaces_a_zipped_one(fs):
    fs.write_bytes("draft", b"saved")
    number = fs.stat("draft").st_ino
    fs.rename("draft", "index.js")
    assert fs.stat("index.js").st_ino == number


def test_an_open_file_sees_a_later_write(fs):
    with fs.open("lib/b.js", "rb", buffering=0) as reader:
        assert reader.read(2) == b"bb"
        fs.write_bytes("lib/b.js", b"123456")
        assert reader.read() == b"3456"


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize("removal", [("unlink", "lib/b.js"), ("rename", "index.js", "lib/b.js")])
def test_a_file_outlives_its_name(fs, removal, edited):
    if edited:
        fs.write_bytes("lib/b.js", b"bbbb")
    with fs.open("lib/b.js", "r+b", buffering=0) as file:
        getattr(fs, removal[0])(*removal[1:])
        after = fs.snapshot()
        assert file.read(2) == b"bb"
        file.write(b"XYZ")
        file.seek(0)
        assert file.read() == b"bbXYZ"
        assert os.fstat(file.fileno())[3:7:3] == (0, 5)
    assert fs.snapshot() == after


def test_an_open_file_follows_the_rename_of_its_directory(fs):
    with fs.open("lib/deep/c.js", "r+b", buffering=0) as file:
        fs.rename("lib", "moved")
        file.write(b"C")
    assert fs.read_bytes("moved/deep/c.js") == b"Ccccc"
