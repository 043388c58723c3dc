"""Deleting beside other processes, and only what is known to be unused."""

import os
import shutil

import pytest

from tests.robustness.changes import edit
from tests.robustness.processes import command, result_of
from tests.robustness.site import Site
from tests.support.users import as_ordinary_user
from zipoverlay import system
from zipoverlay.overlay import trash
from zipoverlay.system import tree_size

CALLS = {
    os: ("lstat", "scandir", "access", "open", "unlink", "rmdir", "mkdir"),
    system: ("status", "move"),
}


def at_every_step(tmp_path, monkeypatch, action, interference):
    """Runs `action` on fresh overlays, with `interference` ahead of each call in turn."""
    for number in range(1000):
        overlay, left = tmp_path / str(number), number
        for name in ("a.zip/lib/deep/one", "a.zip/lib/two", "a.zip/three"):
            (overlay / name).parent.mkdir(parents=True, exist_ok=True)
            (overlay / name).write_text("x")

        def counted(call, overlay=overlay):
            def step(*arguments, **options):
                nonlocal left
                if (left := left - 1) == -1:
                    interference(overlay)
                return call(*arguments, **options)

            return step

        with monkeypatch.context() as patch:
            for module, names in CALLS.items():
                for name in names:
                    patch.setattr(module, name, counted(getattr(module, name)))
            result = action(str(overlay))
        yield overlay, result
        if left >= 0:
            assert number > 3
            return


def vanish(overlay):
    shutil.rmtree(overlay / "a.zip", ignore_errors=True)


def test_a_tree_may_vanish_while_it_is_weighed(tmp_path, monkeypatch):
    runs = at_every_step(tmp_path, monkeypatch, lambda top: tree_size(f"{top}/a.zip"), vanish)
    assert {size for _, size in runs} == {0, 1, 2, 3}


def add_a_file(overlay):
    if (overlay / "a.zip/lib").is_dir():
        (overlay / "a.zip/lib/late").touch()


@pytest.mark.parametrize("interference", [vanish, add_a_file])
def test_a_tree_may_change_while_it_is_erased(tmp_path, monkeypatch, interference):
    runs = at_every_step(
        tmp_path, monkeypatch, lambda top: trash.erase(f"{top}/a.zip"), interference
    )
    assert not any(os.listdir(overlay) for overlay, _ in runs)


def test_an_empty_batch_may_be_collected_while_a_folder_moves_into_it(tmp_path, monkeypatch):
    def move(top):
        return trash.move_aside(top, trash.SET_ASIDE, f"{top}/a.zip")

    def collect(overlay):
        for batch in trash.batches(str(overlay), trash.SET_ASIDE) or [f"{overlay}/.stale/none"]:
            trash.remove_if_empty(batch)

    assert {tree_size(path) for _, path in at_every_step(tmp_path, monkeypatch, move, collect)} == {
        3
    }


def collect(root):
    return [str(each) for each in Site(root).gc()]


@pytest.mark.skipif(
    os.name == "nt" or os.geteuid() != 0, reason="only root can become another user"
)
def test_another_users_closed_temporary_file_is_no_leftover(tmp_path):
    site = Site(tmp_path).fill()
    with site.library() as fs:
        edit(fs)
    scratch = site.overlay / "a.zip/.zipoverlay/tmp"
    (scratch / "own").touch(0)
    as_ordinary_user(["true"], cwd=tmp_path, owns=[tmp_path])
    (scratch / "foreign").touch(0o600)
    result_of(as_ordinary_user(command(collect, tmp_path), cwd=tmp_path))
    assert os.listdir(scratch) == ["foreign"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no dir_fd")
def test_a_tree_with_paths_past_path_max_is_erased(tmp_path):
    (top := tmp_path / "a.zip").mkdir()
    folder = os.open(top, os.O_RDONLY)
    for _ in range(25):
        os.mkdir("d" * 200, dir_fd=folder)
        above, folder = folder, os.open("d" * 200, os.O_RDONLY, dir_fd=folder)
        os.close(above)
    os.close(folder)

    trash.erase(str(top))

    assert not top.exists()
