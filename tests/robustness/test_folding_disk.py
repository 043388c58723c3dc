"""An overlay on a disk that ignores case and Unicode form: no name takes another's place."""

import errno
import os

import pytest

from tests.archive.builder import Member, build
from tests.robustness.site import append, attempt, both_fronts, snapshot
from zipoverlay import ZipOverlayError, vfs
from zipoverlay.system import BAD_NAME

PAIRS = [("README", "readme"), ("caf\u00e9", "cafe\u0301"), ("\u00c9t\u00e9", "\u00e9t\u00e9")]
TWINS = {name: name.encode() for pair in PAIRS for name in pair}


@pytest.fixture
def site(site, folding_path):
    site.overlay = folding_path / "overlay"
    folders = {f"both/{name}": data for name, data in TWINS.items()}
    site.zip("c.zip", TWINS | folders | {"Lib/a.js": b"upper", "lib/a.js": b"lower", "x": b"x"})
    return site


@both_fronts
def test_every_way_to_store_the_second_name_is_refused(site, front):
    with site.front(front) as fs:
        fs.write_bytes("c.zip/spare", b"spare")
        for one, _ in PAIRS:
            fs.write_bytes(f"c.zip/{one}", b"edited")
        fs.write_bytes("c.zip/Lib/a.js", b"edited")
        fs.write_bytes("c.zip/New", b"new")
        before = snapshot(fs)
        for name in (*(other for _, other in PAIRS), "lib/a.js", "new", ".ZIPOVERLAY"):
            path = f"c.zip/{name}"
            assert attempt(fs.write_bytes, path, b"other") == errno.EEXIST, name
            assert attempt(append, fs, path, b"other") == errno.EEXIST, name
            assert attempt(fs.rename, "c.zip/spare", path) == errno.EEXIST, name
        assert attempt(fs.mkdir, "c.zip/new") == errno.EEXIST
        assert attempt(fs.symlink, "x", "c.zip/new") == errno.EEXIST
        assert attempt(fs.link, "c.zip/spare", "c.zip/new") == errno.EEXIST
        assert attempt(fs.rename, "c.zip/both", "c.zip/moved") == errno.EEXIST
        assert snapshot(fs) == site.snapshot() == before
    assert not os.listdir(site.overlay / "c.zip/.zipoverlay/tmp")


def test_the_refusal_names_both_and_the_cause(site):
    with site.library() as fs:
        fs.write_bytes("c.zip/README", b"edited")
        with pytest.raises(ZipOverlayError, match=r"c\.zip/readme beside README.*ignores case"):
            fs.write_bytes("c.zip/readme", b"other")
        with pytest.raises(ZipOverlayError, match=r"c\.zip/ReadMe beside README"):
            fs.open("c.zip/ReadMe", "x")
        with pytest.raises(ZipOverlayError, match=r"c\.zip/both/readme beside README"):
            fs.rename("c.zip/both", "c.zip/moved")


def test_a_file_saved_whole_does_not_replace_its_twin(site):
    with site.library() as fs:
        fs.write_bytes("c.zip/README", b"edited")
        tree = fs._tree
        with pytest.raises(ZipOverlayError, match="beside README"):
            tree.run(vfs.names.store_file, tree, tree.root(b"c.zip"), b"readme", b"other", 0o644, 0)
        assert fs.read_bytes("c.zip/README") == b"edited"


@both_fronts
def test_deleting_one_name_neither_takes_nor_shows_the_others_copy(site, front):
    with site.front(front) as fs, site.library() as other:
        snapshot(fs)
        for one, twin in PAIRS:
            other.write_bytes(f"c.zip/{one}", b"edited")
            other.unlink(f"c.zip/{twin}")
            assert (fs.read_bytes(f"c.zip/{one}"), fs.exists(f"c.zip/{twin}")) == (b"edited", False)
        other.write_bytes("c.zip/Lib/a.js", b"edited")
        site.gc()
        assert fs.read_bytes("c.zip/lib/a.js") == b"lower"
        assert snapshot(fs) == site.snapshot()


@pytest.mark.parametrize(("name", "new_name"), [("index.js", "Index.js"), ("lib", "LIB")])
def test_a_rename_may_change_only_the_spelling(site, name, new_name):
    with site.library() as fs, site.library() as other:
        before = snapshot(other, "a.zip")
        fs.rename(f"a.zip/{name}", f"a.zip/{new_name}")
        wanted = {k.replace(f"a.zip/{name}", f"a.zip/{new_name}"): v for k, v in before.items()}
        assert snapshot(fs, "a.zip") == snapshot(other, "a.zip") == wanted
        assert snapshot(fs) == site.snapshot()


def test_a_name_that_the_disk_cannot_have_can_be_deleted_and_harms_no_other(site):
    (site.cache / "d.zip").write_bytes(build(Member(b"caf\xe9"), Member(b"other")))
    with site.library() as fs, site.library() as other:
        snapshot(other)
        assert attempt(fs.write_bytes, "d.zip/caf\udce9", b"") in BAD_NAME
        fs.unlink("d.zip/caf\udce9")
        assert other.listdir("d.zip") == ["other"]


def test_two_zips_whose_names_differ_in_case_share_no_folder(site):
    site.zip("B.zip", {"b.js": b"b"})
    with site.library() as fs:
        fs.write_bytes("b.zip/b.js", b"edited")
        assert fs.read_bytes("B.zip/b.js") == b"b"
        with pytest.raises(ZipOverlayError, match=r"B\.zip beside b\.zip"):
            fs.write_bytes("B.zip/b.js", b"other")
        assert fs.read_bytes("b.zip/b.js") == b"edited"
