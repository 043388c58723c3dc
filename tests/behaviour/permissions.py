"""What only an ordinary user meets. `test_ordinary_user.py` runs this file."""

import os
import stat

import pytest


def test_this_is_not_root():
    assert os.geteuid() != 0


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("write_bytes", ["fixed.txt", b"1"]),
        ("open", ["fixed.txt", "r+"]),
        ("truncate", ["fixed.txt", 0]),
        ("write_bytes", ["sealed/new", b"1"]),
        ("mkdir", ["sealed/new"]),
        ("symlink", ["a", "sealed/new"]),
        ("link", ["index.js", "sealed/new"]),
        ("unlink", ["sealed/inside.txt"]),
        ("rename", ["sealed/inside.txt", "out"]),
        ("rename", ["index.js", "sealed/new"]),
        ("rename", ["sealed", "lib/sealed"]),
    ],
)
def test_modes_from_the_zip_are_enforced(fs, method, arguments):
    before = fs.snapshot()
    with pytest.raises(PermissionError):
        getattr(fs, method)(*arguments)
    assert fs.snapshot() == before


def test_a_file_in_a_read_only_directory_can_be_edited(fs):
    fs.write_bytes("sealed/inside.txt", b"edited")
    assert fs.read_bytes("sealed/inside.txt") == b"edited"
    assert stat.S_IMODE(fs.stat("sealed").st_mode) == 0o555


def test_read_only_entries_can_be_renamed_and_deleted(fs):
    fs.rename("fixed.txt", "moved.txt")
    fs.rename("sealed", "moved")
    assert [stat.S_IMODE(fs.stat(n).st_mode) for n in ("moved.txt", "moved")] == [0o444, 0o555]
    assert fs.read_bytes("moved/inside.txt") == b"inside"
    fs.unlink("moved.txt")
    fs.chmod("moved", 0o755)
    fs.remove_tree("moved")
    assert not {"moved", "moved.txt", "sealed", "fixed.txt"} & set(fs.names())


def test_a_read_only_package_root(fs):
    fs.chmod("", 0o555)
    fs.write_bytes("index.js", b"edited")
    fs.unlink("lib/a.js")
    with pytest.raises(PermissionError):
        fs.mkdir("new")
    assert (stat.S_IMODE(fs.stat("").st_mode), fs.read_bytes("index.js")) == (0o555, b"edited")


def test_closed_entries_can_be_opened_up_again(fs):
    fs.write_bytes("lib/deep/new", b"1")
    fs.chmod("lib/deep/c.js", 0)
    with pytest.raises(PermissionError):
        fs.read_bytes("lib/deep/c.js")
    fs.chmod("lib", 0)
    for refused in (("listdir", "lib"), ("stat", "lib/a.js"), ("read_bytes", "lib/deep/new")):
        with pytest.raises(PermissionError):
            getattr(fs, refused[0])(refused[1])
    fs.rename("lib", "moved")
    fs.chmod("moved", 0o700)
    assert (fs.names("moved/deep"), fs.read_bytes("moved/a.js")) == (["c.js", "new"], b"aaa")
    fs.chmod("moved/deep", 0)


def test_an_open_file_stays_writable_when_its_mode_changes(fs):
    with fs.open("index.js", "r+b", buffering=0) as file:
        fs.chmod("index.js", 0o444)
        file.write(b"M")
    assert fs.read_bytes("index.js").startswith(b"Module")
    assert stat.S_IMODE(fs.stat("index.js").st_mode) == 0o444


def test_files_made_read_only_are_written_as_git_does(folder):
    names = [folder / f"object{n}" for n in range(300)]
    descriptors = [os.open(name, os.O_WRONLY | os.O_CREAT, 0o444) for name in names]
    for fd in descriptors:
        os.write(fd, b"data")
        os.close(fd)
    assert {(name.read_bytes(), name.stat().st_mode) for name in names} == {(b"data", 0o100444)}
