"""Making, deleting, renaming and linking, mostly of entries that start in the zip."""

import errno
import os
import stat

import pytest


def test_a_deleted_tree_that_is_made_again_is_empty(fs):
    fs.remove_tree("lib")
    assert not fs.exists("lib/a.js")
    fs.makedirs("lib/deep")
    assert (fs.names("lib"), fs.names("lib/deep")) == (["deep"], [])
    fs.write_bytes("lib/a.js", b"new")
    fs.unlink("lib/a.js")
    assert fs.names("lib") == ["deep"]


def test_a_deleted_copy_does_not_bring_the_original_back(fs):
    fs.write_bytes("index.js", b"edited")
    fs.unlink("index.js")
    assert "index.js" not in fs.names()


def test_a_file_and_a_directory_swap_places(fs):
    fs.unlink("index.js")
    fs.mkdir("index.js")
    fs.write_bytes("index.js/inner", b"1")
    fs.remove_tree("lib")
    fs.write_bytes("lib", b"2")
    assert (fs.read_bytes("index.js/inner"), fs.read_bytes("lib")) == (b"1", b"2")
    with pytest.raises(NotADirectoryError):
        fs.stat("lib/deep/c.js")


def test_a_directory_replaced_by_a_symlink_is_followed(fs):
    fs.remove_tree("lib")
    fs.symlink("src", "lib")
    assert fs.read_bytes("lib/a.js") == fs.read_bytes("link") == b"source"
    fs.write_bytes("lib/new.js", b"new")
    assert fs.names("src") == ["a.js", "new.js"]


@pytest.mark.parametrize("target", ["moved", "void", "src/moved"])
def test_a_directory_is_renamed_whole(fs, target):
    fs.write_bytes("lib/b.js", b"edited")
    fs.unlink("lib/a.js")
    fs.rename("lib", target)
    assert not fs.exists("lib")
    assert fs.names(target) == ["b.js", "deep"]
    assert fs.read_bytes(f"{target}/b.js") == b"edited"
    assert fs.read_bytes(f"{target}/deep/c.js") == b"ccccc"


def test_a_directory_renamed_onto_an_emptied_one_shows_only_its_own_entries(fs):
    fs.remove_tree("lib/deep")
    fs.unlink("lib/a.js")
    fs.unlink("lib/b.js")
    fs.rename("src", "lib")
    assert fs.names("lib") == ["a.js"]
    assert fs.read_bytes("lib/a.js") == b"source"


def test_a_directory_renamed_and_back_is_as_it_was(fs):
    before = fs.snapshot("lib")
    fs.rename("lib", "away")
    fs.rename("away", "lib")
    assert fs.snapshot("lib") == before


def test_a_file_is_renamed_over_another(fs):
    fs.rename("lib/a.js", "index.js")
    assert fs.read_bytes("index.js") == b"aaa"
    assert fs.names("lib") == ["b.js", "deep"]
    fs.unlink("index.js")
    assert not fs.exists("index.js")


def test_renaming_one_link_onto_another_keeps_both(fs):
    fs.link("index.js", "twin")
    fs.rename("index.js", "twin")
    fs.rename("lib", "lib")
    assert fs.stat("index.js").st_nlink == fs.stat("twin").st_nlink == 2


def test_a_hard_link_to_a_zipped_file_is_the_same_file(fs):
    number = fs.stat("index.js").st_ino
    fs.link("index.js", "lib/twin")
    fs.write_bytes("lib/twin", b"shared")
    assert fs.read_bytes("index.js") == b"shared"
    assert [fs.stat(name)[1:4:2] for name in ("index.js", "lib/twin")] == [(number, 2)] * 2
    fs.unlink("index.js")
    assert fs.stat("lib/twin")[1:4:2] == (number, 1)


def test_a_zipped_symlink_is_renamed_and_linked_as_itself(fs):
    fs.rename("link", "moved")
    fs.link("moved", "twin")
    assert fs.readlink("twin") == "lib/a.js"
    assert stat.S_ISLNK(fs.lstat("moved").st_mode)


def test_writing_through_a_dangling_symlink_makes_its_target(fs):
    fs.symlink("lib/later.js", "dangling")
    assert not fs.exists("dangling")
    fs.write_bytes("dangling", b"now")
    assert fs.read_bytes("lib/later.js") == b"now"


def test_makedirs_takes_a_final_dot(fs):
    fs.makedirs("new/deep/.")
    assert fs.names("new") == ["deep"]


def test_dots_are_resolved_after_symlinks(fs):
    fs.symlink("lib/deep", "shortcut")
    assert fs.read_bytes("shortcut/../b.js") == fs.read_bytes("./lib//deep/.././b.js") == b"bbbb"


@pytest.mark.parametrize(
    "name", ["n" * 255, os.fsdecode(b"caf\xe9\xff"), ".wh.index.js", ".zipoverlay", "a b\né\\*"]
)
def test_any_name_is_an_ordinary_one(fs, name):
    fs.write_bytes(f"lib/{name}", b"1")
    fs.rename(f"lib/{name}", f"src/{name}")
    assert fs.names("src") == sorted(["a.js", name])
    assert fs.read_bytes(f"src/{name}") == b"1"
    assert fs.exists("index.js")


def test_a_directory_counts_its_subdirectories(fs):
    assert fs.stat("lib").st_nlink == 3
    fs.rename("void", "lib/void")
    fs.mkdir("lib/new")
    assert fs.stat("lib").st_nlink == 5
    fs.remove_tree("lib/deep")
    assert fs.stat("lib").st_nlink == 4


def test_walk_and_scandir(fs):
    walked = {os.path.relpath(top, fs.root): (sorted(d), sorted(f)) for top, d, f in fs.walk("")}
    assert walked["lib"] == (["deep"], ["a.js", "b.js"])
    assert "lib-link" in walked["."][0] and "lib-link" not in walked
    assert [top for top, _, _ in fs.walk("lib", False)] == [fs.path("lib/deep"), fs.path("lib")]
    with fs.scandir("") as entries:
        link = next(entry for entry in entries if entry.name == "link")
    assert (link.is_symlink(), link.is_file(), link.is_file(follow_symlinks=False)) == (1, 1, 0)
    assert (link.path, link.stat().st_size) == (fs.path("link"), 3)
    assert link.inode() == fs.lstat("link").st_ino


@pytest.mark.parametrize(
    ("code", "method", "arguments"),
    [
        (errno.ENOENT, "stat", ["missing/a"]),
        (errno.ENOENT, "unlink", ["missing"]),
        (errno.ENOENT, "mkdir", ["missing/a"]),
        (errno.ENOENT, "rename", ["missing", "other"]),
        (errno.ENOENT, "rename", ["index.js", "missing/a"]),
        (errno.ENOENT, "symlink", ["", "new"]),
        (errno.ENOTDIR, "stat", ["index.js/a"]),
        (errno.ENOTDIR, "stat", ["index.js/"]),
        (errno.ENOTDIR, "listdir", ["index.js"]),
        (errno.ENOTDIR, "rmdir", ["index.js"]),
        (errno.ENOTDIR, "rmdir", ["lib-link"]),
        (errno.ENOTDIR, "unlink", ["index.js/"]),
        (errno.ENOTDIR, "rename", ["lib", "index.js"]),
        (errno.ENOTDIR, "makedirs", ["index.js/a/b"]),
        (errno.EISDIR, "read_bytes", ["lib"]),
        (errno.EISDIR, "write_bytes", ["lib", b""]),
        (errno.EISDIR, "write_bytes", ["new/", b""]),
        (errno.EISDIR, "unlink", ["lib"]),
        (errno.EISDIR, "truncate", ["lib", 0]),
        (errno.EISDIR, "rename", ["index.js", "void"]),
        (errno.EEXIST, "mkdir", ["lib"]),
        (errno.EEXIST, "mkdir", ["link"]),
        (errno.EEXIST, "makedirs", ["lib/deep"]),
        (errno.EEXIST, "open", ["index.js", "x"]),
        (errno.EEXIST, "symlink", ["a", "index.js"]),
        (errno.EEXIST, "link", ["index.js", "lib"]),
        (errno.ENOTEMPTY, "rmdir", ["lib"]),
        (errno.ENOTEMPTY, "rmdir", ["lib/deep/.."]),
        (errno.ENOTEMPTY, "rename", ["src", "lib"]),
        (errno.ENOTEMPTY, "rename", ["lib/deep", "lib"]),
        (errno.EINVAL, "rename", ["lib", "lib/deep/lib"]),
        (errno.EINVAL, "readlink", ["index.js"]),
        (errno.EINVAL, "rmdir", ["void/."]),
        (errno.EINVAL, "truncate", ["index.js", -1]),
        (errno.EPERM, "link", ["lib", "twin"]),
        (errno.ENAMETOOLONG, "stat", ["n" * 256]),
        (errno.ENAMETOOLONG, "mkdir", ["n" * 256]),
    ],
)
def test_a_refusal_has_the_usual_error_and_changes_nothing(fs, code, method, arguments):
    before = fs.snapshot()
    with pytest.raises(OSError) as caught:
        getattr(fs, method)(*arguments)
    assert caught.value.errno == code
    assert fs.root in (caught.value.filename2 or caught.value.filename)
    assert fs.snapshot() == before


def test_a_symlink_loop_is_refused(fs):
    fs.symlink("loop", "loop")
    with pytest.raises(OSError) as caught:
        fs.read_bytes("loop")
    assert caught.value.errno == errno.ELOOP
