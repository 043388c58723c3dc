"""A bad zip, or a bad entry, fails alone and is never copied into the overlay."""

import errno
import random
import zipfile

import pytest

from tests.robustness.site import append, attempt, both_fronts
from tests.support.mounts import eventually, server_log
from zipoverlay.errors import ZipOverlayError


@both_fronts
def test_a_damaged_or_half_written_zip_fails_alone(site, front):
    whole = (site.cache / "a.zip").read_bytes()
    broken = {
        "empty.zip": b"",
        "half.zip": whole[: len(whole) // 2],
        "noise.zip": random.Random(1).randbytes(5000),
        "scrambled.zip": whole.replace(b"PK\x01\x02", b"PK\x01\x09"),
    }
    for name, data in broken.items():
        (site.cache / name).write_bytes(data)
    with site.front(front) as fs:
        assert sorted(fs.listdir(".")) == ["a.zip", "b.zip", *broken]
        for name in broken:
            with pytest.raises(OSError) as caught:
                fs.listdir(name)
            assert caught.value.errno == errno.EIO
            assert name in (str(caught.value) if front == "library" else server_log(site.view))
            assert attempt(fs.write_bytes, f"{name}/new.js", b"new") == errno.EIO
        append(fs, "a.zip/index.js", b"+")
        assert fs.read_bytes("a.zip/index.js") == b"index+"
        assert [path.name for path in site.overlay.glob("*.zip")] == ["a.zip"]

        with open(site.cache / "half.zip", "ab") as file:
            file.write(whole[len(whole) // 2 :])
        assert fs.read_bytes("half.zip/index.js") == b"index"


@both_fronts
def test_a_zip_past_a_limit_fails_alone(site, front):
    site.zip("b.zip", {"d/" * 300 + "file": b""}, parents=False)
    with site.front(front) as fs:
        assert attempt(fs.listdir, "b.zip") == errno.EFBIG
        assert fs.read_bytes("a.zip/index.js") == b"index"


@both_fronts
def test_changes_outlast_a_download_that_is_half_done(site, front):
    whole = (site.cache / "a.zip").read_bytes()
    with site.front(front) as fs:
        fs.write_bytes("a.zip/index.js", b"edited")
        fs.unlink("a.zip/other.js")
        (site.cache / "a.zip").write_bytes(whole[:100])
        eventually(lambda: attempt(fs.listdir, "a.zip") == errno.EIO)
        (site.cache / "a.zip").write_bytes(whole)
        eventually(lambda: attempt(fs.read_bytes, "a.zip/index.js") == b"edited")
        assert not fs.exists("a.zip/other.js")


@both_fronts
def test_a_copy_up_checks_the_crc(site, front):
    generator = random.Random(2)
    contents = {"small": generator.randbytes(100), "large": generator.randbytes(1_500_000)}
    methods = {"stored.zip": zipfile.ZIP_STORED, "deflated.zip": zipfile.ZIP_DEFLATED}
    for archive, method in methods.items():
        entries = {f"{name}/file": data for name, data in contents.items()}
        path = site.zip(archive, entries | {"good": b"good"}, method=method)
        data = path.read_bytes()
        # Deflate leaves noise as it is, so the flipped bit spoils nothing but the CRC.
        for content in contents.values():
            assert content[40:60] in data
            data = data.replace(content[40:60], bytes([content[40] ^ 1]) + content[41:60])
        path.write_bytes(data)

    with site.front(front) as fs:
        for archive in methods:
            for name in contents:
                folder = f"{archive}/{name}"
                with pytest.raises(OSError) as caught:
                    append(fs, f"{folder}/file", b"+")
                assert caught.value.errno == errno.EIO
                if front == "library":
                    assert isinstance(caught.value, ZipOverlayError)
                told = str(caught.value) if front == "library" else server_log(site.view)
                assert f"{archive}: {name}/file: the content fails its CRC check" in told
                assert attempt(fs.chmod, f"{folder}/file", 0o600) == errno.EIO
                assert attempt(fs.rename, folder, f"{archive}/moved") == errno.EIO
                assert not (site.overlay / folder / "file").exists()
                fs.write_bytes(f"{folder}/file", b"mended")
                assert fs.read_bytes(f"{folder}/file") == b"mended"
            assert fs.read_bytes(f"{archive}/good") == b"good"
    assert not list(site.overlay.glob("*/.zipoverlay/tmp/*"))
