"""Speed, guarded by counting the work instead of timing it."""

import subprocess
import sys

import pytest

from tests.support.needs import need
from tests.support.zips import make_zip
from zipoverlay import OverlayFS

DEEP = "/".join(f"d{n}" for n in range(20))
PATHS = {
    "p.zip/top.js": True,
    f"p.zip/{DEEP}/zipped.js": True,
    f"p.zip/{DEEP}/added.js": True,
    f"p.zip/{DEEP}/deleted.js": False,
    f"p.zip/{DEEP}/never.js": False,
    "p.zip/remade/sub/new.js": True,
    "p.zip/remade/sub/old.js": False,
}


@pytest.fixture
def cache(tmp_path):
    cache = tmp_path / "cache"
    cache.mkdir()
    names = "top.js", f"{DEEP}/zipped.js", f"{DEEP}/deleted.js", "remade/sub/old.js"
    make_zip(cache / "p.zip", dict.fromkeys(names, b"zipped"))
    with OverlayFS(cache) as fs:
        fs.write_bytes(f"p.zip/{DEEP}/added.js", b"added")
        fs.unlink(f"p.zip/{DEEP}/deleted.js")
        fs.unlink("p.zip/remade/sub/old.js")
        fs.rmdir("p.zip/remade/sub")
        fs.rmdir("p.zip/remade")
        fs.makedirs("p.zip/remade/sub")
        fs.write_bytes("p.zip/remade/sub/new.js", b"new")
    return cache


def system_calls(cache, statement):
    """What the main thread asks of the kernel to run `statement` for the second time."""
    program = f"""
import os, sys
from zipoverlay import OverlayFS
sys.setswitchinterval(60)
fs = OverlayFS({str(cache)!r})
{statement}
os.access("begin", 0)
{statement}
os.access("end", 0)
"""
    need("strace")
    log = cache.parent / "trace"
    # Memory and locks are the interpreter's own business.
    command = ["strace", "-o", log, "-e", "trace=!%memory,futex", sys.executable, "-c", program]
    subprocess.run(command, check=True, timeout=60)
    between = log.read_text().split('"begin"')[1].split('"end"')[0].splitlines()[1:-1]
    return [line.partition("(")[0] for line in between]


@pytest.mark.parametrize("through_cache", [False, True])
def test_resolving_a_path_takes_one_index_lookup(cache, through_cache):
    class Counting(dict):
        lookups = 0

        def get(self, key):
            self.lookups += 1
            return super().get(key)

    with OverlayFS(cache) as fs:
        fs.listdir("p.zip")
        with fs._tree.lock:
            fs._tree.index.records = records = Counting(fs._tree.index.records)
            for path, exists in PATHS.items():
                records.lookups = 0
                assert fs.exists(cache / path if through_cache else path) == exists
                assert records.lookups == 1, path


def test_resolving_a_path_takes_no_system_call(cache):
    check = f"assert [fs.exists(path) for path in {list(PATHS)}] == {list(PATHS.values())}"
    assert system_calls(cache, f"{check}; fs.stat('p.zip/{DEEP}/zipped.js')") == []


def test_reading_a_small_zipped_file_takes_one_system_call(cache):
    assert system_calls(cache, f"fs.read_bytes('p.zip/{DEEP}/zipped.js')") == ["pread64"]


def test_stat_of_an_overlay_file_takes_one_system_call_at_any_depth(cache):
    assert len(system_calls(cache, f"fs.stat('p.zip/{DEEP}/added.js')")) == 1


def test_a_change_takes_as_many_system_calls_at_any_depth(cache):
    shallow, deep = (
        len(system_calls(cache, f"fs.symlink('x', '{folder}/a'); fs.unlink('{folder}/a')"))
        for folder in ("p.zip/d0", f"p.zip/{DEEP}")
    )
    assert shallow == deep


def test_a_further_change_to_a_folder_opens_nothing(cache):
    calls = system_calls(cache, "fs.symlink('x', 'p.zip/d0/a'); fs.unlink('p.zip/d0/a')")
    assert calls.count("flock") == 4 and "openat" not in calls


def test_reading_and_opening_copy_nothing(tmp_path):
    (tmp_path / "cache").mkdir()
    make_zip(tmp_path / "cache/p.zip", {"lib/a.js": b"1"})
    with OverlayFS(tmp_path / "cache") as fs:
        list(fs.walk("."))
        for mode in ("rb", "r+b", "ab"):
            fs.open("p.zip/lib/a.js", mode).close()
        with pytest.raises(FileExistsError):
            fs.mkdir("p.zip/lib")
    assert not (tmp_path / "overlay").exists()


def test_truncating_to_zero_reads_nothing_from_the_zip(tmp_path):
    (tmp_path / "cache").mkdir()
    archive = make_zip(tmp_path / "cache/p.zip", {"a.js": b"content"})
    archive.write_bytes(archive.read_bytes().replace(b"content", b"damaged"))
    with OverlayFS(tmp_path / "cache") as fs:
        with pytest.raises(OSError, match=r"p\.zip"):
            fs.truncate("p.zip/a.js", 1)
        fs.truncate("p.zip/a.js", 0)
        assert fs.read_bytes("p.zip/a.js") == b""
