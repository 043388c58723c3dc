"""Nothing in a zip or in the overlay leads outside them, and other users stay out."""

import errno
import os
import shutil
import socket
import stat
import tempfile
from pathlib import Path

import pytest

from tests.robustness.changes import CHANGES, edit, mix
from tests.robustness.processes import command, result_of
from tests.robustness.site import append, attempt, both_fronts, on_disk, snapshot
from tests.support.mounts import eventually, mounted_below
from tests.support.users import as_ordinary_user
from tests.support.zips import Symlink
from zipoverlay import OverlayFS, system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.overlay import records
from zipoverlay.server import control


@pytest.fixture
def outside(site):
    """A folder beside the overlay, with names to collide with. It must end as it began."""
    folder = site.root / "outside"
    for name in ("secret", "one.js", "deep/two.js", "tmp/leftover"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"secret")
    before = on_disk(folder)
    yield folder
    assert on_disk(folder) == before


@both_fronts
def test_entry_names_stay_inside_their_archive(site, front, outside):
    names = ["../../outside/secret", "lib/../../../outside/new", f"{outside}/secret"]
    reserved = {".zipoverlay/format": b"version 9", ".zipoverlay/tombstones": b""}
    site.zip("b.zip", dict.fromkeys(names, b"zipped") | reserved, parents=False)
    with site.front(front) as fs:
        (top,) = fs.listdir("b.zip")
        append(fs, f"b.zip{outside}/secret", b"+")
        fs.rename(f"b.zip/{top}", "b.zip/moved")
        assert attempt(fs.mkdir, "b.zip/.zipoverlay") == errno.EPERM
        assert attempt(fs.read_bytes, "b.zip/.zipoverlay/format") == errno.ENOENT
    assert [path.read_bytes() for path in site.overlay.rglob("secret")] == [b"zipped+"]


@pytest.mark.parametrize("origin", ["zip", "overlay"])
def test_the_library_follows_no_symlink_out(site, outside, origin):
    targets = {"absolute": str(outside), "relative": "../../outside"}
    if origin == "zip":
        site.zip("b.zip", {name: Symlink(target) for name, target in targets.items()})
    with site.library() as fs:
        for name, target in targets.items() if origin == "overlay" else ():
            fs.symlink(target, f"b.zip/{name}")
        for way in ("b.zip/absolute", "b.zip/relative", "b.zip/../../outside"):
            secret = f"{way}/secret"
            for call, *arguments in [
                *((each, secret) for each in (fs.read_bytes, fs.stat, fs.unlink)),
                *((each, way) for each in (fs.listdir, fs.utime)),
                (fs.write_bytes, secret, b"x"),
                (fs.truncate, secret, 0),
                (fs.chmod, way, 0o700),
                (fs.mkdir, f"{way}/made"),
                (fs.rename, secret, "b.zip/taken"),
                (fs.rename, "a.zip/index.js", secret),
                (fs.link, secret, "b.zip/taken"),
            ]:
                assert attempt(call, *arguments) == errno.EACCES, (call, arguments)


@both_fronts
def test_changing_a_symlink_leaves_its_target_alone(site, front, outside):
    site.zip("b.zip", {"tree/link": Symlink(str(outside))})
    with site.front(front) as fs:
        fs.utime("b.zip/tree/link", ns=(1, 1), follow_symlinks=False)
        fs.rename("b.zip/tree", "b.zip/moved")
        assert fs.readlink("b.zip/moved/link") == str(outside)
    site.gc(unused=["b.zip"])
    assert not (site.overlay / "b.zip").exists()


SWAPS = {
    "a.zip": "",
    "a.zip/lib": "",
    "a.zip/.zipoverlay": "",
    "a.zip/.zipoverlay/tmp": "",
    "a.zip/.zipoverlay/tombstones": "secret",
    "a.zip/.zipoverlay/format": "secret",
    "a.zip/.zipoverlay/modes": "secret",
    ".gitignore": "made",
}


def swap(site, name, target):
    path = site.overlay / name
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    path.symlink_to(target)


@pytest.mark.parametrize("name", SWAPS)
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_symlink_swapped_into_the_overlay_is_not_followed(site, outside, name, when):
    with site.library() as early, site.library() as late:
        mix(early)
        snapshot(early)
        swap(site, name, outside / SWAPS[name])
        fs = early if when == "during" else late
        assert attempt(fs.read_bytes, "a.zip/lib/one.js") != b"secret"
        for _, change in CHANGES.values():
            attempt(change, fs)
        assert "secret" not in repr(attempt(snapshot, fs))
    site.gc()


@pytest.mark.parametrize("moved", ["a.zip/lib/deep", "a.zip/lib", "a.zip"])
@pytest.mark.parametrize("leaves_link", [False, True])
def test_a_folder_that_has_left_the_overlay_gets_no_change(site, moved, leaves_link):
    away = site.root / "away"
    with site.library() as fs:
        for name in "first", "second":
            fs.write_bytes(f"a.zip/lib/deep/{name}", b"")
        (site.overlay / moved).rename(away)
        if leaves_link:
            (site.overlay / moved).symlink_to(away)
        attempt(fs.mkdir, "a.zip/lib/deep/late")
    assert list(away.rglob("second")) and not list(away.rglob("late"))


def test_the_server_follows_no_symlink_swapped_into_the_overlay(site, outside):
    # The kernel follows a symlink that the view shows, for the caller: that is not the server.
    hidden = [name for name in SWAPS if name != "a.zip/lib"]
    with site.mount() as view:
        for number, name in enumerate(hidden):
            archive = f"{number}.zip"
            os.link(site.cache / "a.zip", site.cache / archive)
            view.unlink(f"{archive}/lib/deep/two.js")
            swap(site, name.replace("a.zip", archive), outside / SWAPS[name])
            attempt(view.write_bytes, f"{archive}/one.js", b"x")
            attempt(view.unlink, f"{archive}/index.js")
            attempt(view.rename, f"{archive}/lib", f"{archive}/deep")
            assert "secret" not in repr(attempt(snapshot, view, archive))

        (site.overlay / ".gitignore").unlink()
        view.mkdir("b.zip/lib")
        folder = os.open(site.view / "b.zip/lib", os.O_RDONLY)
        try:
            swap(site, "b.zip/lib", outside)
            assert attempt(lambda: os.mkdir("made", dir_fd=folder)) is not None
        finally:
            os.close(folder)


@pytest.mark.parametrize("place", [".stale", ".removing"])
def test_a_symlink_in_place_of_a_holding_folder_receives_nothing(site, outside, place):
    with site.library() as fs:
        edit(fs)
    (site.overlay / place).symlink_to(outside)
    if place == ".stale":
        site.zip("a.zip", {"index.js": b"v2"})
        with site.library() as fs:
            attempt(edit, fs)
    else:
        site.gc(unused=["a.zip"])
    assert sorted(os.listdir(outside)) == ["deep", "one.js", "secret", "tmp"]


def test_a_logged_path_cannot_climb_out(site, outside):
    metadata = site.overlay / "a.zip/.zipoverlay"
    with site.library() as fs:
        fs.unlink("a.zip/index.js")
        (metadata / "modes").write_bytes(records.encode(b"777 ../../outside/secret"))
        with open(metadata / "tombstones", "ab") as log:
            log.write(b"".join(map(records.encode, [b"../../outside", b".", b"other.js"])))
        eventually(lambda: not fs.exists("a.zip/other.js"))
        assert fs.listdir("a.zip") == ["empty", "lib", "link", "sealed"]


def test_a_runtime_folder_that_others_can_enter_is_refused(site, monkeypatch):
    # Not under the site, whose path is too long for a socket's.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        monkeypatch.setenv("ZIPOVERLAY_RUNTIME_DIR", folder)
        with pytest.raises(ZipOverlayError, match="not yours alone"):
            OverlayFS(site.cache)
        assert not os.listdir(folder)


def visit(view, *sockets):
    def connect(path):
        with socket.socket(socket.AF_UNIX) as channel:
            return channel.connect_ex(path)

    return [
        attempt(Path(view, "a.zip/index.js").read_text),
        attempt(Path(view, "a.zip/index.js").write_text, "guest"),
        *map(connect, sockets),
    ]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
@pytest.mark.parametrize(("options", "read"), [((), errno.EACCES), (["--allow-other"], "index")])
def test_other_users_need_allow_other_and_never_reach_the_socket(site, options, read):
    site.root.chmod(0o755)
    with site.mount(*options):
        (mount,) = mounted_below(site.view)
        endpoint = system.endpoint(control.key_in(mount.source))
        assert stat.S_ISSOCK(os.stat(endpoint).st_mode)
        done = as_ordinary_user(command(visit, site.view, endpoint), cwd=site.root)
    assert result_of(done) == [read, errno.EACCES, errno.EACCES]
