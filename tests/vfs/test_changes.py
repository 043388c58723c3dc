"""What counts as a change to a zip."""

import os
import stat

import pytest

from tests.support.zips import Dir, File, Symlink, make_zip
from zipoverlay import OverlayFS
from zipoverlay.vfs.changes import layer_changes

ENTRIES = {
    "a.txt": "a",
    "bin": File("#!", 0o755),
    "empty": Dir(),
    "lib/b.txt": "bb",
    "lib/deep/c.txt": "ccc",
    "link": Symlink("a.txt"),
}


@pytest.fixture
def fs(tmp_path):
    make_zip(tmp_path / "cache/p.zip", ENTRIES)
    with OverlayFS(tmp_path / "cache") as opened:
        yield opened


def changes(fs):
    return layer_changes(fs._tree, b"p.zip")


def summary(fs):
    return [(change.kind, change.path.decode()) for change in changes(fs)]


def delete_lib(fs):
    fs.unlink("p.zip/lib/b.txt")
    fs.unlink("p.zip/lib/deep/c.txt")
    fs.rmdir("p.zip/lib/deep")
    fs.rmdir("p.zip/lib")


def test_each_kind_has_its_modes_size_and_original(fs):
    fs.write_text("p.zip/a.txt", "longer")
    fs.chmod("p.zip/bin", 0o644)
    fs.unlink("p.zip/lib/b.txt")
    fs.symlink("bin", "p.zip/new")
    file, link = stat.S_IFREG, stat.S_IFLNK
    found = changes(fs)
    assert [(c.path, c.kind, c.old_mode, c.new_mode, c.size, c.content_changed) for c in found] == [
        (b"a.txt", "modified", file | 0o644, file | 0o644, 6, True),
        (b"bin", "modified", file | 0o755, file | 0o644, 2, False),
        (b"lib/b.txt", "deleted", file | 0o644, 0, 2, True),
        (b"new", "added", 0, link | 0o777, 3, True),
    ]


def test_what_ends_as_it_began_is_no_change(fs):
    fs.utime("p.zip/bin")
    fs.write_text("p.zip/a.txt", "a")
    fs.unlink("p.zip/link")
    fs.symlink("a.txt", "p.zip/link")
    fs.rename("p.zip/lib", "p.zip/away")
    fs.rename("p.zip/away", "p.zip/lib")
    assert changes(fs) == []


def test_other_bytes_of_the_same_length_are_a_change(fs):
    fs.write_text("p.zip/a.txt", "z")
    assert summary(fs) == [("modified", "a.txt")]


def test_a_renamed_directory_lists_every_file_twice(fs):
    fs.rename("p.zip/lib", "p.zip/src")
    assert summary(fs) == [
        ("deleted", "lib/b.txt"),
        ("deleted", "lib/deep/c.txt"),
        ("added", "src/b.txt"),
        ("added", "src/deep/c.txt"),
    ]


def test_a_directory_that_was_made_again_is_compared_with_the_zips(fs):
    delete_lib(fs)
    fs.mkdir("p.zip/lib", 0o755)
    fs.write_text("p.zip/lib/b.txt", "other")
    assert summary(fs) == [("modified", "lib/b.txt"), ("deleted", "lib/deep/c.txt")]


def test_types_that_swap(fs):
    delete_lib(fs)
    fs.symlink("empty", "p.zip/lib")
    fs.unlink("p.zip/a.txt")
    fs.mkdir("p.zip/a.txt")
    fs.unlink("p.zip/link")
    fs.write_text("p.zip/link", "a.txt")
    assert summary(fs) == [
        ("deleted", "a.txt"),
        ("added", "a.txt"),
        ("added", "lib"),
        ("deleted", "lib/b.txt"),
        ("deleted", "lib/deep/c.txt"),
        ("modified", "link"),
    ]


def test_directories_count_when_empty_or_given_a_mode(fs):
    fs.rmdir("p.zip/empty")
    fs.makedirs("p.zip/new/inner")
    fs.chmod("p.zip/lib", 0o700)
    assert summary(fs) == [("deleted", "empty"), ("modified", "lib"), ("added", "new/inner")]
    assert not any(each.content_changed or each.size for each in changes(fs))


def test_a_direct_edit_of_the_overlay_shows_without_waiting_for_the_watcher(fs, tmp_path):
    fs.write_text("p.zip/a.txt", "edited")
    assert summary(fs) == [("modified", "a.txt")]
    os.rename(tmp_path / "overlay/p.zip/a.txt", tmp_path / "overlay/p.zip/moved")
    assert summary(fs) == [("added", "moved")]
