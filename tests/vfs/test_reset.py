"""`reset` gives the chosen paths the zip's content, and leaves all others as they are."""

import itertools
import os
import stat
from pathlib import Path

import pytest

from tests.robustness.processes import KILLED, command, fork, result_of, wait
from tests.robustness.test_crashes import die_at_step
from tests.support.mounts import plain_mount
from tests.support.users import as_ordinary_user
from tests.support.zips import Dir, Symlink, make_zip
from zipoverlay import OverlayFS
from zipoverlay.vfs.reset import reset_paths

ENTRIES = {
    "a.txt": "a",
    "lib/b.txt": "b",
    "lib/deep/c.txt": "c",
    "lib/deep/d.txt": "d",
    "link": Symlink("a.txt"),
    "sealed": Dir(0o555),
    "sealed/e.txt": "e",
}


def delete(fs, path):
    if stat.S_ISDIR(fs.lstat(path).st_mode):
        for name in fs.listdir(path):
            delete(fs, f"{path}/{name}")
        fs.rmdir(path)
    else:
        fs.unlink(path)


def edited(fs):
    for name in ("a.txt", "lib/b.txt", "lib/deep/c.txt", "lib/new.txt", "sealed/e.txt"):
        fs.write_text(f"p.zip/{name}", "edited")
    fs.unlink("p.zip/lib/deep/d.txt")
    fs.chmod("p.zip/lib", 0o700)


def deleted(fs):
    delete(fs, "p.zip/lib")
    delete(fs, "p.zip/a.txt")


def renamed(fs):
    fs.rename("p.zip/lib", "p.zip/src")


def made_again(fs):
    deleted(fs)
    fs.makedirs("p.zip/lib/deep")
    fs.mkdir("p.zip/a.txt")
    for name in ("lib/deep/d.txt", "lib/new.txt", "a.txt/inside"):
        fs.write_text(f"p.zip/{name}", "again")


def replaced_by_symlink(fs):
    renamed(fs)
    fs.symlink("src", "p.zip/lib")


def closed(fs):
    edited(fs)
    fs.chmod("p.zip/lib/deep", 0o500)
    fs.chmod("p.zip/lib", 0o500)


CHANGES = [edited, deleted, renamed, made_again, replaced_by_symlink, closed]
CHOICES = [
    [""],
    ["lib"],
    ["lib/deep"],
    ["lib/deep/c.txt"],
    ["lib/new.txt"],
    ["lib/deep/c.txt", "lib/b.txt", "a.txt", "sealed/e.txt"],
    ["src/deep", "src", "lib/deep/d.txt"],
]


def shown(source, top):
    """Each path's mode and content. `source` is `os` or an `OverlayFS`."""
    found, waiting = {}, source.listdir(top)
    while waiting:
        path = waiting.pop()
        full = f"{top}/{path}"
        mode, content = source.lstat(full).st_mode, None
        if stat.S_ISDIR(mode):
            waiting += [f"{path}/{name}" for name in source.listdir(full)]
        elif stat.S_ISLNK(mode):
            content = source.readlink(full)
        else:
            content = Path(full).read_text() if source is os else source.read_text(full)
        found[path] = mode, content
    return found


def expected(zipped, before, paths):
    def chosen(path):
        return any(not top or path == top or path.startswith(f"{top}/") for top in paths)

    after = {path: value for path, value in before.items() if not chosen(path)}
    for path in filter(chosen, zipped):
        after[path] = zipped[path]
        for above in map(str, Path(path).parents[:-1]):
            if not stat.S_ISDIR(after.get(above, (0,))[0]):
                after[above] = zipped[above]
    return after


def reset(fs, paths):
    reset_paths(fs._tree, b"p.zip", [os.fsencode(path) for path in paths])


def check_every_choice(folder, change_name):
    cache, change = Path(folder, "cache"), globals()[change_name]
    for number, paths in enumerate(CHOICES):
        overlay = Path(folder, f"{change_name}-{number}")
        with OverlayFS(cache, overlay) as fs, OverlayFS(cache, overlay) as other:
            zipped = shown(fs, "p.zip")
            change(fs)
            wanted = expected(zipped, shown(other, "p.zip"), paths)
            reset(fs, paths)
            assert shown(fs, "p.zip") == wanted, paths
            assert shown(other, "p.zip") == wanted, paths
        with OverlayFS(cache, overlay) as fresh:
            assert shown(fresh, "p.zip") == wanted, paths
        assert not [*overlay.glob("*/.zipoverlay/tmp/*"), *overlay.glob(".removing")]
    return len(CHOICES)


@pytest.fixture
def cache(tmp_path):
    return make_zip(tmp_path / "cache/p.zip", ENTRIES).parent


@pytest.mark.parametrize("change", CHANGES)
def test_only_the_chosen_paths_go_back(cache, change):
    assert check_every_choice(cache.parent, change.__name__) == len(CHOICES)


def test_read_only_folders_do_not_stop_an_ordinary_user(cache):
    argv = command(check_every_choice, cache.parent, "closed")
    assert result_of(as_ordinary_user(argv, cwd=cache.parent, owns=[cache.parent])) == len(CHOICES)


def test_a_live_mount_shows_it_at_once(cache, tmp_path):
    with plain_mount(cache, tmp_path / "mnt") as mount, OverlayFS(cache) as fs:
        top = mount / "p.zip"
        zipped = shown(os, top)
        for change, paths in itertools.product(CHANGES, CHOICES):
            change(fs)
            wanted = expected(zipped, shown(os, top), paths)
            assert [(top / path).exists() for path in zipped]  # The kernel keeps absences too.
            reset(fs, paths)
            assert shown(os, top) == wanted, (change.__name__, paths)
            reset(fs, [""])
            assert shown(os, top) == zipped


@pytest.mark.parametrize("paths", [[""], ["new"]])
def test_a_program_keeps_an_added_file_that_it_has_open(cache, tmp_path, paths):
    with plain_mount(cache, tmp_path / "mnt") as mount, OverlayFS(cache) as fs:
        fs.mkdir("p.zip/new")
        fs.write_text("p.zip/new/log", "kept")
        with open(mount / "p.zip/new/log") as file:
            reset(fs, paths)
            assert file.read() == "kept"
        assert not (mount / "p.zip/new").exists()


def test_a_file_put_by_hand_over_a_directory_goes_and_uncovers_nothing_else(cache, tmp_path):
    (tmp_path / "overlay/p.zip").mkdir(parents=True)
    (tmp_path / "overlay/p.zip/lib").write_text("in the way")
    with OverlayFS(cache) as fs:
        reset(fs, ["lib/b.txt"])
        assert fs.listdir("p.zip/lib") == ["b.txt"]


@pytest.mark.parametrize(
    ("change", "paths"),
    [
        (edited, [""]),
        (edited, ["lib", "a.txt"]),
        (made_again, ["lib/deep", "a.txt"]),
        (replaced_by_symlink, ["lib/deep/c.txt"]),
    ],
)
def test_a_crash_leaves_each_path_old_or_new(cache, tmp_path, change, paths):
    def doomed(overlay, step):
        fs = OverlayFS(cache, overlay)
        die_at_step(step)
        reset(fs, paths)

    for step in itertools.count():
        overlay = tmp_path / f"overlay-{step}"
        with OverlayFS(cache, overlay) as fs:
            zipped = shown(fs, "p.zip")
            change(fs)
            old = shown(fs, "p.zip")
        new = expected(zipped, old, paths)
        status = wait(fork(doomed, overlay, step))
        with OverlayFS(cache, overlay) as fs:
            found = shown(fs, "p.zip")
            for path in {*old, *new, *found}:
                assert found.get(path) in (old.get(path), new.get(path)), (step, path)
            reset(fs, paths)
            assert shown(fs, "p.zip") == new
        if status != KILLED:
            break
    assert (status, found) == (0, new) and step > 2
