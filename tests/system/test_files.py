"""What `system` promises of files, folders and locks, on every platform."""

import errno
import os
import stat
import subprocess
import sys
import time

import pytest

from zipoverlay import system

CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    (tmp_path / "empty").mkdir()
    (tmp_path / "full").mkdir()
    (tmp_path / "full" / "inner").write_bytes(b"inner")
    return system.OpenFolder(str(tmp_path))


def test_descriptors_are_binary_and_take_offsets(folder, tmp_path):
    fd = folder.open(b"new", CREATE)
    system.write_all(fd, b"a\r\nb\n\x1a")
    assert system.write_at(fd, memoryview(b"X"), 8) == 1
    assert system.append(fd, b"\n") == 1
    assert [system.read_at(fd, 4, at) for at in (1, 8, 99)] == [b"\r\nb\n", b"X\n", b""]
    assert not os.get_inheritable(fd)
    os.close(fd)
    assert (tmp_path / "new").read_bytes() == b"a\r\nb\n\x1a\0\0X\n"


@pytest.mark.parametrize(
    "call, code",
    [
        (lambda f: f.lstat(b"missing"), errno.ENOENT),
        (lambda f: f.open(b"file", CREATE), errno.EEXIST),
        (lambda f: f.open(b"empty", CREATE), errno.EEXIST),
        (lambda f: f.open(b"empty", os.O_WRONLY), errno.EISDIR),
        (lambda f: f.mkdir(b"file", 0o755), errno.EEXIST),
        (lambda f: f.rmdir(b"full"), errno.ENOTEMPTY),
        (lambda f: f.rmdir(b"file"), errno.ENOTDIR),
        (lambda f: f.rename(b"file", f, b"empty"), errno.EISDIR),
        (lambda f: f.rename(b"empty", f, b"file"), errno.ENOTDIR),
        (lambda f: f.rename(b"empty", f, b"full"), errno.ENOTEMPTY),
        (lambda f: system.OpenFolder(b"file", f), errno.ENOTDIR),
    ],
)
def test_errors_are_those_of_linux(folder, call, code):
    with pytest.raises(OSError) as raised:
        call(folder)
    assert raised.value.errno == code
    assert raised.value.filename
    assert folder.scan() == {b"file": stat.S_IFREG, b"empty": stat.S_IFDIR, b"full": stat.S_IFDIR}


def test_a_folder_replaces_an_empty_one(folder, tmp_path):
    folder.rename(b"full", folder, b"empty")
    assert (tmp_path / "empty" / "inner").read_bytes() == b"inner"


@pytest.mark.parametrize("mode", [0o644, 0o444])
@pytest.mark.parametrize("replaced", [True, False])
def test_an_open_file_can_lose_its_name(folder, tmp_path, mode, replaced):
    folder.set_mode(b"file", mode)
    assert stat.S_IMODE(folder.lstat(b"file").st_mode) == mode
    fd = folder.open(b"file", os.O_RDONLY)
    if replaced:
        system.OpenFolder(b"full", folder).rename(b"inner", folder, b"file")
    else:
        folder.unlink(b"file")
        assert b"file" not in folder.scan()
        (tmp_path / "file").write_bytes(b"inner")
    assert system.read_at(fd, 9, 0) == b"old"
    system.sync_files([fd])
    os.close(fd)
    assert (tmp_path / "file").read_bytes() == b"inner"


def test_a_deleted_folder_has_no_links(folder):
    inner = system.OpenFolder(b"empty", folder)
    assert inner.status().st_nlink
    folder.rmdir(b"empty")
    assert inner.status().st_nlink == 0


def test_a_change_shows_even_with_its_size_and_time_put_back(tmp_path):
    path = system.encode_path(tmp_path / "file")
    system.create_file(path, [b"one"], 0o644, 10**18)
    before = system.status(path)
    time.sleep(system.until_settled(before.st_ctime_ns))
    (tmp_path / "file").write_bytes(b"two")
    system.set_times(path, (10**18, 10**18))
    after = system.status(path)
    assert after.st_mtime_ns == before.st_mtime_ns == 10**18
    assert system.signature(after) != system.signature(before)
    assert system.signatures(system.encode_path(tmp_path), [b"file"]) == [system.signature(after)]


def test_a_tree_goes_with_its_read_only_files(folder, tmp_path):
    system.set_mode(tmp_path / "full" / "inner", 0o444)
    (tmp_path / "full" / "folder").mkdir()
    system.remove_tree(str(tmp_path / "full"))
    assert b"full" not in folder.scan()


@pytest.mark.skipif(os.name == "nt", reason="Wine has no links")
def test_removing_a_tree_follows_no_link(folder, tmp_path):
    system.place_link(str(tmp_path / "empty" / "link"), str(tmp_path / "full"))
    with pytest.raises(OSError):
        system.remove_tree(str(tmp_path / "empty" / "link"))
    system.remove_tree(str(tmp_path / "empty"))
    assert sorted(folder.scan()) == [b"file", b"full"]
    assert (tmp_path / "full" / "inner").exists()


def test_whole_files(folder, tmp_path):
    path = tmp_path / "file"
    with pytest.raises(KeyError), system.atomic_replace(path) as file:
        file.write(b"half")
        raise KeyError
    with system.atomic_create(str(path), 0o644) as file:
        file.write(b"late")
    with system.atomic_create(str(tmp_path / "made"), 0o644) as file:
        file.write(b"made\n")
    assert system.rewrite(path, lambda old: old + b"\n")
    assert (path.read_bytes(), (tmp_path / "made").read_bytes()) == (b"old\n", b"made\n")
    assert sorted(folder.scan()) == [b"empty", b"file", b"full", b"made"]


@pytest.mark.parametrize("name", ["file", "full"])
def test_locks_exclude_each_other_and_nothing_else(folder, tmp_path, name):
    first, second = (system.lock(tmp_path / name, shared=True) for _ in range(2))
    assert system.lock(tmp_path / name, timeout=0.01) is None
    assert not first.is_last()
    first.release()
    assert second.is_last()
    assert system.lock(name.encode(), inside=folder, shared=True) is None
    (tmp_path / "file").write_bytes(b"written")
    os.rename(tmp_path / name, tmp_path / "empty" / name)
    assert system.lock(tmp_path / "empty" / name) is None
    second.release()
    with system.lock(tmp_path / "empty" / name) as held:
        assert held.is_last()


def test_a_lock_ends_with_its_process(tmp_path):
    script = (
        "import sys; from zipoverlay import system;"
        "held = system.lock(sys.argv[1]); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        assert system.lock(tmp_path) is None
        holder.kill()
    with system.lock(tmp_path, timeout=30) as held:
        assert held.is_at(str(tmp_path))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can name an unnamed file")
def test_a_created_file_never_has_a_temporary_name(tmp_path):
    with system.atomic_create(str(tmp_path / "made"), 0o640) as file:
        written = os.fstat(file.fileno())
        assert os.listdir(tmp_path) == []
    assert os.path.samestat(written, made := os.stat(tmp_path / "made"))
    assert stat.S_IMODE(made.st_mode) == 0o640
