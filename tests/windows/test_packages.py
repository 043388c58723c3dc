"""Packages that were made for Linux, in the library and in a copy."""

import errno
import os
import shutil
import stat
from contextlib import closing

import pytest

from tests.support.copies import HOME, Site, content
from tests.support.zips import File, Symlink
from zipoverlay import PackagePath, system
from zipoverlay.overlay import records
from zipoverlay.system.windows.paths import verbatim

A = f"a.zip/{HOME}"
LONG = "/".join(["long" * 20] * 5) + ".js"
AWKWARD = ["aux.js", "nul", "con/inner.js", "dot.", "space ", "é ü/名.js", LONG]
IMPOSSIBLE = ["lib/a:b.js", "lib/what?", "star*/inner.js", "lib/..\\..\\out.js"]
FILES = {
    "package.json": "{}",
    "index.js": "index",
    "lib/one.js": "one",
    "bin/tool": File("#!/bin/sh\n", 0o755),
    "locked": File("locked", 0o444),
    "link": Symlink("index.js"),
    **dict.fromkeys(AWKWARD + IMPOSSIBLE, "zipped"),
}


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path / "my project")
    made.pack("a", FILES)
    yield made
    made.close()


@pytest.fixture
def told(monkeypatch):
    lines = []
    monkeypatch.setattr("zipoverlay.errors._reporter", lambda line, details: lines.append(line))
    return lines


def read(path):
    with open(verbatim(path), "rb") as file:
        return file.read()


def write(path, data):
    with open(verbatim(path), "wb") as file:
        file.write(data)


def test_the_library_takes_backslashes_and_drives(site):
    with site.library() as fs:
        fs.makedirs(site.cache / A / "new" / "deep")
        fs.write_text(r"a.zip\node_modules\a\new\deep\file", "text")
        assert fs.read_text(f"{site.cache.drive.lower()}{str(site.cache / A)[2:]}/index.js")
        assert fs.read_text(rf"\\?\{site.cache / A}\new\deep\file") == "text"
        assert (PackagePath(A, fs=fs) / r"new\deep\file").name == "file"


def test_awkward_names_are_files_like_any_other(site):
    with site.library() as fs:
        for name in AWKWARD:
            fs.write_text(f"{A}/{name}", "library")
    site.start()
    for name in AWKWARD:
        assert read(f"{site.a}/{name}") == b"library"
        write(f"{site.a}/{name}", b"copy")
    site.sync_to_overlay()
    with site.library() as fs:
        assert {fs.read_text(f"{A}/{name}") for name in AWKWARD} == {"copy"}
    system.remove_tree(str(site.overlay / "a.zip"))
    assert not (site.overlay / "a.zip").exists()


def test_the_library_reads_and_deletes_what_it_cannot_store(site):
    with site.library() as fs:
        assert fs.read_text(f"{A}/lib/a:b.js") == "zipped"
        for change in (
            lambda: fs.write_text(f"{A}/lib/a:b.js", "new"),
            lambda: fs.write_text(f"{A}/new?", "new"),
            lambda: fs.rename(f"{A}/lib", f"{A}/moved"),
            lambda: fs.rename(f"{A}/index.js", f"{A}/index:js"),
        ):
            with pytest.raises(OSError, match="Windows cannot have this name"):
                change()
        fs.unlink(f"{A}/lib/what?")
    with site.library() as fs:
        assert sorted(fs.listdir(f"{A}/lib")) == ["..\\..\\out.js", "a:b.js", "one.js"]
        assert fs.read_text(f"{A}/index.js") == "index"


def test_an_impossible_name_is_reported_and_never_deleted(site, told):
    site.start()
    (line,) = (each for each in told if "cannot have that name" in each)
    assert "a:b.js" in line or "out.js" in line
    assert os.listdir(site.a / "lib") == ["one.js"]
    system.remove_tree(str(site.a / "lib"))
    site.sync_to_overlay()
    with site.library() as fs:
        assert sorted(fs.listdir(f"{A}/lib")) == ["..\\..\\out.js", "a:b.js", "what?"]
        assert fs.read_text(f"{A}/star*/inner.js") == "zipped"
        assert fs.readlink(f"{A}/link") == "index.js"


def test_an_edited_program_stays_executable(site):
    site.start()
    site.sync_to_overlay()
    assert not (site.overlay / "a.zip").exists()
    write(site.a / "bin" / "tool", b"edited")
    site.sync_to_overlay()
    with site.library() as fs:
        assert fs.stat(f"{A}/bin/tool").st_mode == stat.S_IFREG | 0o755
        fs.chmod(f"{A}/bin/tool", 0o555)
        assert fs.stat(f"{A}/bin/tool").st_mode == stat.S_IFREG | 0o555
    logged = records.decode((site.overlay / "a.zip/.zipoverlay/modes").read_bytes())[0]
    assert f"755 {HOME}/bin/tool".encode() in logged


def test_a_read_only_file_follows_the_overlay(site):
    site.start()
    assert not os.access(site.a / "locked", os.W_OK)
    with site.library() as fs:
        fs.write_text(f"{A}/new", "new")
        fs.rename(f"{A}/new", f"{A}/locked")
    site.copy.sync_from_overlay()
    assert read(site.a / "locked") == read(site.twin / "locked") == b"new"


def test_a_file_that_is_held_open_is_updated_later(site, told):
    site.start()
    with site.library() as fs:
        fs.write_text(f"{A}/index.js", "new")
        fs.write_text(f"{A}/package.json", "[]")
        fs.unlink(f"{A}/lib/one.js")
    with open(site.a / "index.js"), open(site.a / "lib" / "one.js"):
        site.copy.sync_from_overlay()
    assert read(site.a / "package.json") == b"[]"
    assert any("until another program closes it" in line for line in told)
    site.sync_to_overlay()
    site.copy.sync_from_overlay()
    assert read(site.a / "index.js") == read(site.twin / "index.js") == b"new"
    assert os.listdir(site.a / "lib") == []


def test_the_library_says_when_an_overlay_file_is_held_open(site):
    with site.library() as fs:
        fs.write_text(f"{A}/new", "new")
        with open(site.overlay / A / "new"), pytest.raises(OSError, match="has it open") as raised:
            fs.unlink(f"{A}/new")
        assert raised.value.errno == errno.EBUSY
        assert fs.read_text(f"{A}/new") == "new"


def same_size_and_time(folder):
    before = (folder / "index.js").stat()
    write(folder / "index.js", b"INDEX")
    os.utime(folder / "index.js", ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "same size and time": same_size_and_time,
    "saved by rename": lambda a: (
        write(a / "t", b"new"),
        (a / "t").replace(a / "index.js"),
    ),
    "renamed case": lambda a: (a / "index.js").rename(a / "t").rename(a / "Index.js"),
    "renamed folder": lambda a: (a / "lib").rename(a / "library"),
    "file for folder": lambda a: (shutil.rmtree(a / "lib"), write(a / "lib", b"file")),
    "folder for file": lambda a: (
        (a / "index.js").unlink(),
        (a / "index.js/in").mkdir(parents=True),
    ),
    "hard link": lambda a: os.link(a / "index.js", a / "other.js"),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_reaches_the_overlay_and_the_other_instance(tmp_path, told, change):
    with closing(Site(tmp_path).start()) as site:
        change(site.twin)
        expected = content(site.twin)
        assert expected != site.stored()
        site.sync_to_overlay()
        assert site.stored() == content(site.a) == content(site.twin) == expected
        assert told == []
