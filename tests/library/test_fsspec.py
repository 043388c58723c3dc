import pickle
import posixpath
import shutil
import subprocess
import sys

import fsspec
import pytest
from fsspec.tests import abstract

from tests.support.sides import PACKAGE
from tests.support.zips import make_zip
from zipoverlay import ZipOverlayError


@pytest.fixture
def cache(tmp_path):
    return make_zip(tmp_path / "cache/p.zip", PACKAGE).parent


@pytest.fixture
def zfs(cache):
    opened = fsspec.filesystem("zipoverlay", cache=cache)
    yield opened
    opened.close()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Each test of fsspec's suite removes what it has made."""
    cache = make_zip(tmp_path_factory.mktemp("fsspec") / "cache/p.zip", PACKAGE).parent
    opened = fsspec.filesystem("zipoverlay", cache=cache)
    yield opened
    opened.close()


class Fixtures(abstract.AbstractFixtures):
    @pytest.fixture
    def fs(self, shared):
        return shared

    @pytest.fixture
    def fs_path(self):
        return "p.zip/lib"

    @pytest.fixture
    def fs_join(self):
        return posixpath.join


class TestCopy(abstract.AbstractCopyTests, Fixtures):
    pass


class TestGet(abstract.AbstractGetTests, Fixtures):
    pass


class TestPut(abstract.AbstractPutTests, Fixtures):
    pass


class TestOpen(abstract.AbstractOpenTests, Fixtures):
    pass


class TestPipe(abstract.AbstractPipeTests, Fixtures):
    pass


def test_a_url_reads_the_zip_and_writes_the_overlay(zfs, cache):
    before = (cache / "p.zip").read_bytes()
    with fsspec.open("zipoverlay://p.zip/lib/a.js", "a", cache=cache) as file:
        file.write("!")
    with fsspec.open(f"zipoverlay://{cache}/p.zip/lib/a.js", cache=cache) as file:
        assert file.read() == (cache.parent / "overlay/p.zip/lib/a.js").read_bytes() == b"aaa!"
    assert (cache / "p.zip").read_bytes() == before


def test_listings(zfs):
    assert zfs.ls("", detail=False) == ["p.zip"]
    assert zfs.ls("p.zip/index.js", detail=False) == ["p.zip/index.js"]
    assert zfs.glob("*/**/a.js") == ["p.zip/lib/a.js", "p.zip/src/a.js"]
    assert zfs.du("p.zip/lib") == 12
    assert zfs.modified("p.zip/index.js").year == 1984
    with pytest.raises(FileNotFoundError):
        zfs.ls("p.zip/absent")


def test_ranges(zfs):
    data = PACKAGE["big.bin"]
    for start, end in ((None, None), (5, 300), (-7, None), (None, -9), (9, 3), (10**7, None)):
        assert zfs.cat_file("p.zip/big.bin", start, end) == data[start:end]
    assert zfs.read_block("p.zip/big.bin", 256, None) == data[256:]


def test_symlinks_are_read_through_but_not_walked_or_emptied(zfs):
    assert zfs.isdir("p.zip/lib-link")
    found = zfs.info("p.zip/link")
    assert (found["type"], found["size"], found["destination"]) == ("file", 3, "lib/a.js")
    assert "p.zip/lib-link/a.js" not in zfs.find("p.zip")
    with pytest.raises(shutil.SameFileError):
        zfs.copy("p.zip/lib/a.js", "p.zip/link")
    zfs.rm("p.zip/lib-link", recursive=True)
    assert not zfs.lexists("p.zip/lib-link")
    assert zfs.cat("p.zip/lib/a.js") == b"aaa"


def test_rm(zfs):
    with pytest.raises(IsADirectoryError):
        zfs.rm("p.zip/lib")
    for whole in ("p.zip", ""):
        with pytest.raises(OSError, match="busy"):
            zfs.rm(whole, recursive=True)
    zfs.rm("p.zip/lib", recursive=True, maxdepth=1)
    assert zfs.find("p.zip/lib") == ["p.zip/lib/deep/c.js"]
    zfs.rm("p.zip/lib/**", recursive=True)
    assert not zfs.exists("p.zip/lib")


def test_mv(zfs):
    zfs.mv("p.zip/run.sh", "p.zip/bin/")
    assert zfs.info("p.zip/bin/run.sh")["mode"] & 0o777 == 0o755
    zfs.mv("p.zip/lib", "p.zip/new/lib", recursive=True)
    zfs.mv("p.zip/new/lib/*.js", "p.zip/void/")
    assert zfs.find("p.zip/new") == ["p.zip/new/lib/deep/c.js"]
    assert zfs.cat("p.zip/void/*") == {"p.zip/void/a.js": b"aaa", "p.zip/void/b.js": b"bbbb"}


def test_touch_can_keep_the_content(zfs):
    zfs.touch("p.zip/lib/a.js", truncate=False)
    assert zfs.cat("p.zip/lib/a.js") == b"aaa"
    assert zfs.modified("p.zip/lib/a.js").year > 1984


def test_a_transaction_commits_or_leaves_nothing(zfs):
    with pytest.raises(KeyError), zfs.transaction:
        zfs.pipe("p.zip/src/new.js", b"dropped")
        raise KeyError
    with zfs.transaction:
        zfs.write_text("p.zip/src/a.js", "kept")
        assert zfs.cat("p.zip/src/a.js") == b"source"
    assert zfs.cat(zfs.find("p.zip/src")) == {"p.zip/src/a.js": b"kept"}


def test_options(cache, tmp_path):
    fs = fsspec.filesystem("zipoverlay", cache=cache, overlay=tmp_path / "changes")
    fs.pipe("p.zip/new", b"new")
    fs.close()
    fs = fsspec.filesystem("zipoverlay", cache=cache, overlay=tmp_path / "changes", read_only=True)
    assert fs.cat("p.zip/new") == (tmp_path / "changes/p.zip/new").read_bytes() == b"new"
    with pytest.raises(OSError, match="Read-only"):
        fs.pipe("p.zip/new", b"")
    fs.close()
    with pytest.raises(ZipOverlayError, match="no Yarn project"):
        fsspec.filesystem("zipoverlay", project=tmp_path)
    (tmp_path / "yarn.lock").touch()
    with pytest.raises(ValueError, match="not both"):
        fsspec.filesystem("zipoverlay", cache=cache, project=tmp_path)


def test_a_closed_instance_is_not_handed_out_again(zfs, cache):
    assert fsspec.filesystem("zipoverlay", cache=str(cache)) is zfs
    zfs.close()
    again = fsspec.filesystem("zipoverlay", cache=cache)
    assert again.exists("p.zip/index.js")
    again.close()


def test_each_folder_has_its_own_project(tmp_path, monkeypatch):
    for name in ("one", "two"):
        root = tmp_path / name
        make_zip(root / ".yarn/cache/p.zip", {"node_modules/p/name": name})
        (root / "yarn.lock").touch()
        (root / ".pnp.cjs").write_text(
            'const RAW_RUNTIME_STATE =\n\'{"packageLocation": '
            '"./.yarn/cache/p.zip/node_modules/p/"}\';'
        )
        monkeypatch.chdir(root / ".yarn")
        fs = fsspec.filesystem("zipoverlay")
        assert fs.read_text("p.zip/node_modules/p/name") == name
        fs.close()


def test_a_pickle_works_in_another_process_and_folder(zfs, cache, monkeypatch):
    monkeypatch.chdir(cache.parent)
    relative = fsspec.filesystem("zipoverlay", cache="cache")
    assert relative is zfs
    pickled = pickle.dumps(relative)
    script = "import pickle, sys; pickle.load(sys.stdin.buffer).pipe('p.zip/new', b'theirs')"
    subprocess.run([sys.executable, "-c", script], input=pickled, cwd="/", check=True, timeout=60)
    assert zfs.cat("p.zip/new") == b"theirs"
