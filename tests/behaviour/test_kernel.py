"""What programs expect of a filesystem beyond the methods of the library."""

import ctypes
import errno
import fcntl
import mmap
import os
import shutil
import socket
import stat
import struct
import subprocess
import sys

import pytest

libc = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, RENAME_NOREPLACE = -100, 1
IN_MODIFY, IN_CREATE, IN_DELETE = 0x2, 0x100, 0x200


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, timeout=60, **options).stdout


def test_rename_noreplace(folder):
    def rename(source, target):
        paths = bytes(folder / source), bytes(folder / target)
        failed = libc.renameat2(AT_FDCWD, paths[0], AT_FDCWD, paths[1], RENAME_NOREPLACE)
        return ctypes.get_errno() if failed else 0

    assert (rename("index.js", "lib/a.js"), rename("lib", "void")) == (errno.EEXIST,) * 2
    (folder / "lib/a.js").unlink()
    assert rename("index.js", "lib/a.js") == 0
    assert (folder / "lib/a.js").read_bytes().startswith(b"module")


def test_a_mapping_sees_the_write_of_another_process(folder):
    with open(folder / "big.bin", "rb") as file, mmap.mmap(file.fileno(), 0, prot=1) as mapped:
        assert mapped[:2] == b"\0\1"
        run(sys.executable, "-c", "open('big.bin', 'r+b').write(b'new')", cwd=folder)
        assert mapped[:4] == b"new\3"


def test_a_write_through_a_mapping_reaches_the_file(folder, world):
    with open(folder / "big.bin", "a+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[5000:5003] = b"new"
        mapped.flush()
    stored = world.overlay / folder.name if folder.parent.name == "mount" else folder
    data = (stored / "big.bin").read_bytes()
    assert (data[5000:5003], len(data)) == (b"new", 307_200)


def test_programs_and_libraries_run(folder):
    assert run(folder / "run.sh") == b"ran\n"
    shutil.copy(shutil.which("echo"), folder / "echo")
    assert run(folder / "echo", "native") == b"native\n"
    with open("/proc/self/maps") as maps:
        shutil.copy(next(line.split()[-1] for line in maps if "/libm." in line), folder / "m.node")
    program = "import ctypes; print(ctypes.CDLL('./m.node').ilogb(ctypes.c_double(8)))"
    assert run(sys.executable, "-c", program, cwd=folder) == b"3\n"


def test_a_git_repository_lives_in_a_package(folder):
    def git(*arguments):
        identity = "-c", "user.name=T", "-c", "user.email=t@example.invalid"
        env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
        return run("git", *identity, *arguments, cwd=folder, env=env)

    git("init")
    git("add", ".")
    git("commit", "-m", "one")
    shutil.rmtree(folder / "lib")
    assert git("status", "--short").count(b" D lib/") == 3
    git("checkout", ".")
    git("gc")
    git("fsck", "--strict")
    assert git("status", "--short") == b""


def test_fifos_and_sockets(folder):
    os.mkfifo(folder / "lib/pipe")
    pipe = os.open(folder / "lib/pipe", os.O_RDWR)
    (folder / "lib/pipe").unlink()
    os.write(pipe, b"through")
    assert os.read(pipe, 7) == b"through"
    assert (stat.S_ISFIFO(os.fstat(pipe).st_mode), os.fstat(pipe).st_nlink) == (True, 0)
    os.close(pipe)

    here = os.open(folder, os.O_PATH)
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind(f"/proc/self/fd/{here}/socket")
        server.listen()
        client.connect(f"/proc/self/fd/{here}/socket")
    os.close(here)
    assert stat.S_ISSOCK((folder / "socket").stat().st_mode)


def test_statfs_describes_the_disk_that_takes_the_writes(folder, world):
    ours, disk = os.statvfs(folder), os.statvfs(world.base)
    assert (ours.f_blocks, ours.f_frsize, ours.f_namemax) == (disk.f_blocks, disk.f_frsize, 255)


def test_a_lock_holds_across_a_copy_up(folder):
    with open(folder / "index.js") as first:
        fcntl.flock(first, fcntl.LOCK_EX)
        (folder / "index.js").write_text("edited")
        with open(folder / "index.js") as second, pytest.raises(BlockingIOError):
            fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_inotify_reports_changes(folder):
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        mask = IN_MODIFY | IN_CREATE | IN_DELETE
        assert libc.inotify_add_watch(events.fileno(), bytes(folder / "lib"), mask) > 0
        os.truncate(folder / "lib/a.js", 1)
        (folder / "lib/b.js").unlink()
        (folder / "lib/c.js").touch()
        heard = struct.iter_unpack("4xI8x16s", events.read(4096))
    expected = [(IN_MODIFY, b"a.js"), (IN_DELETE, b"b.js"), (IN_CREATE, b"c.js")]
    assert [(mask, name.rstrip(b"\0")) for mask, name in heard] == expected


def test_an_unlinked_zipped_file_has_no_links_and_takes_a_chmod(folder):
    with open(folder / "index.js") as file:
        (folder / "index.js").unlink()
        assert os.fstat(file.fileno()).st_nlink == 0
        os.fchmod(file.fileno(), 0o600)
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
        assert file.read().startswith("module")


def test_more_open_files_than_the_server_keeps_descriptors_for(folder):
    files = [open(folder / f"file{n}", "w+b", buffering=0) for n in range(300)]  # noqa: SIM115
    for n, file in enumerate(files):
        (folder / f"file{n}").unlink()
        file.write(b"%d" % n)
    assert [os.pread(file.fileno(), 9, 0) for file in files] == [b"%d" % n for n in range(300)]
    for file in files:
        file.close()


def test_a_working_directory_follows_its_rename(folder):
    script = "mv ../../lib ../../moved && cat c.js && /bin/pwd && ls -a .."
    output = run("sh", "-c", script, cwd=folder / "lib/deep").decode()
    assert output == f"ccccc{folder}/moved/deep\n.\n..\na.js\nb.js\ndeep\n"


def test_a_listing_gives_the_inode_numbers_that_stat_gives(folder):
    (folder / "lib/a.js").write_text("edited")
    (folder / "lib/new").mkdir()
    with os.scandir(folder / "lib") as entries:
        assert all(entry.inode() == entry.stat().st_ino for entry in entries)


def test_fallocate_extends_a_zipped_file(folder):
    with open(folder / "lib/a.js", "r+b") as file:
        os.posix_fallocate(file.fileno(), 0, 5)
        assert file.read() == b"aaa\0\0"


@pytest.mark.parametrize("entries", [{f"many/{n:05}": b"" for n in range(30_000)}], ids=["many"])
def test_a_listing_under_change_has_each_lasting_name_once(folder):
    many, seen, deleted = folder / "many", [], set()
    with os.scandir(many) as listing:
        for count, entry in enumerate(listing):
            seen.append(entry.name)
            if count % 1000 == 0:
                for name in {entry.name, f"{(29_999 - count) % 30_000:05}"} - deleted:
                    (many / name).unlink()
                    deleted.add(name)
                (many / f"!{count}").touch()
                with os.scandir(many) as second_reader:
                    next(second_reader)
    assert len(seen) == len(set(seen))
    assert set(seen) >= {f"{n:05}" for n in range(30_000)} - deleted
    assert len(os.listdir(many)) == 30_000 - len(deleted) + len(range(0, len(seen), 1000))


def test_a_listing_of_files_that_were_just_made_agrees_with_their_status(folder):
    (made := folder / "made").mkdir()
    (made / "file").write_bytes(b"five!")
    (made / "link").symlink_to("file")
    (made / "folder").mkdir()
    with os.scandir(made) as entries:
        listed = {e.name: (e.inode(), e.is_symlink(), e.is_dir()) for e in entries}
    assert listed == {
        name: (os.lstat(made / name).st_ino, name == "link", name == "folder")
        for name in ("file", "link", "folder")
    }
    assert (made / "link").read_bytes() == b"five!"
