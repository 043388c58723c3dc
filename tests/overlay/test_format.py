"""The on-disk format: overlays that were written earlier, elsewhere, by hand or by a successor."""

import errno
import os
import re
import stat
import subprocess

import pytest

from tests.robustness.changes import link_edited, mix
from tests.robustness.site import Site, attempt, both_fronts, on_disk, snapshot
from tests.support.mounts import server_log, zipoverlay
from zipoverlay.vfs import Skipped

ZIPPED = {"index.js": b"index", "gone.js": b"gone", "kept.js": b"kept", "lib/old.js": b"old"}
# Users have overlays like this one. If a change makes it fail, raise the format version.
GOLDEN = {
    ".zipoverlay/format": b"version 1\nfingerprint 17269c4d84ecf8c989774ddbb33b286b\n",
    ".zipoverlay/tombstones": b"a5b14bf4/0123456789abcdef\x0064e816c6gone.js\x00a90f3bcclib\x00",
    ".zipoverlay/modes": b"ac3db983555 lib\x00",
    "index.js": b"edited",
    "lib/new.js": b"new",
}


def lay_out(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def contents(fs, top):
    return {path: found[-1] for path, found in snapshot(fs, top).items() if type(found) is tuple}


@both_fronts
def test_a_format_1_overlay_opens(site, front):
    site.zip("b.zip", ZIPPED)
    lay_out(site.overlay / "b.zip", GOLDEN)
    with site.front(front) as fs:
        assert contents(fs, "b.zip") == {
            "b.zip/index.js": b"edited",
            "b.zip/kept.js": b"kept",
            "b.zip/lib/new.js": b"new",
        }
        assert stat.S_IMODE(fs.stat("b.zip/lib").st_mode) == 0o555


def test_format_1_is_what_is_written(site):
    site.zip("b.zip", ZIPPED)
    with site.library() as fs:
        fs.write_bytes("b.zip/index.js", b"edited")
        fs.unlink("b.zip/gone.js")
    folder = site.overlay / "b.zip"
    assert sorted(str(path.relative_to(folder)) for path in folder.rglob("*")) == [
        ".zipoverlay",
        *(f".zipoverlay/{name}" for name in ("base", "format", "tmp", "tombstones")),
        "index.js",
    ]
    assert (folder / ".zipoverlay/format").read_bytes() == GOLDEN[".zipoverlay/format"]
    header, *rest = (folder / ".zipoverlay/tombstones").read_bytes().split(b"\0")
    assert re.fullmatch(rb"[0-9a-f]{8}/[0-9a-f]{16}", header)
    assert rest == [GOLDEN[".zipoverlay/tombstones"].split(b"\0")[1], b""]
    assert (site.overlay / ".gitignore").read_bytes() == b"*\n"


@both_fronts
def test_a_newer_format_is_refused_by_name_and_left_untouched(site, front):
    newer = {".zipoverlay/format": b"version 2\nanything\n", ".zipoverlay/tmp/x": b""}
    lay_out(site.root / "newer", GOLDEN | newer)
    site.overlay.mkdir()
    with site.front(front) as fs:
        (site.root / "newer").rename(site.overlay / "a.zip")
        before = on_disk(site.overlay / "a.zip")
        with pytest.raises(OSError) as caught:
            fs.read_bytes("a.zip/index.js")
        told = str(caught.value) if front == "library" else server_log(site.view)
        assert f"{site.overlay}/a.zip is in overlay format version 2" in told
        assert attempt(fs.write_bytes, "a.zip/new.js", b"") == errno.EIO
        assert attempt(fs.unlink, "a.zip/index.js") == errno.EIO
        assert attempt(fs.chmod, "a.zip", 0o700) == errno.EIO
        fs.write_bytes("b.zip/b.js", b"edited")
    refused = zipoverlay("mount", site.cache, site.view, check=False)
    assert refused.returncode == 1
    assert "a.zip is in overlay format version 2" in refused.stderr
    for unused in ([], ["a.zip"]):
        assert [type(outcome) for outcome in site.gc(unused=unused)] == [Skipped]
    assert on_disk(site.overlay / "a.zip") == before


def test_a_damaged_format_file_is_refused_and_its_remedy_works(site):
    lay_out(site.overlay / "a.zip", {".zipoverlay/format": b"vers", "index.js": b"edited"})
    with site.library() as fs:
        with pytest.raises(OSError, match="format is damaged: delete that file"):
            fs.listdir("a.zip")
        (site.overlay / "a.zip/.zipoverlay/format").unlink()
        assert fs.read_bytes("a.zip/index.js") == b"edited"


@pytest.mark.parametrize(
    "copy",
    [
        'cp -a cache overlay "$0"',
        'tar -cf - cache overlay | tar -xpf - -C "$0"',
        'tar -cf - --exclude=tmp cache overlay | tar -xpf - -C "$0"',
    ],
    ids=["cp", "tar", "tar-without-empty-folders"],
)
@pytest.mark.needs("linux")
def test_a_copied_overlay_opens_whole(site, copy):
    with site.library() as fs:
        mix(fs)
        link_edited(fs)
        fs.rename("a.zip/sealed", "a.zip/still-sealed")
        fs.rmdir("a.zip/lib/deep")
        fs.mkdir("a.zip/lib/deep")
        fs.symlink("nowhere", os.fsdecode(b"a.zip/\xff"))
        fs.write_bytes("a.zip/.wh.other.js", b"ordinary")
    moved = Site(site.root / "elsewhere")
    moved.root.mkdir()
    subprocess.run(["sh", "-c", copy, moved.root], cwd=site.root, check=True)
    assert moved.snapshot() == site.snapshot()
    with moved.library() as fs:
        assert fs.stat("a.zip/index.js").st_ino == fs.stat("a.zip/lib/twin.js").st_ino
        fs.rename("a.zip/other.js", "a.zip/moved.js")
        assert fs.read_bytes("a.zip/moved.js") == b"other"


@both_fronts
def test_a_hand_made_overlay_is_adopted(site, front):
    site.zip("b.zip", ZIPPED)
    lay_out(site.overlay / "b.zip", {"index.js": b"by hand", "lib/new.js": b"new"})
    with site.front(front) as fs:
        assert contents(fs, "b.zip") == {
            **{f"b.zip/{name}": data for name, data in ZIPPED.items()},
            "b.zip/index.js": b"by hand",
            "b.zip/lib/new.js": b"new",
        }
    assert (site.overlay / "b.zip/.zipoverlay/format").read_bytes() == GOLDEN[".zipoverlay/format"]
