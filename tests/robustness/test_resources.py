"""Descriptors and memory stay bounded."""

import os
import resource
import zipfile
import zlib
from pathlib import Path

from tests.robustness.changes import CHANGES
from tests.robustness.processes import OWN_NAMESPACE, isolated, small_disk
from tests.robustness.site import LARGE, Site, append, attempt, both_fronts, snapshot
from tests.support.mounts import eventually, server_pid

ARCHIVES = 5000
WRITTEN = 1100
MEGABYTE = 1 << 20


def use_every_archive(root, front):
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    site, _ = small_disk(root, "size=64m")  # On a real one, the syncs would take most of the time.
    with site.front(front) as fs:
        names = sorted(fs.listdir("."))
        for name in names[:WRITTEN]:
            append(fs, f"{name}/new.js", b"new")
        zipped = sum(fs.read_bytes(f"{name}/b.js") == b"b" for name in names)
        return zipped, sum(fs.read_bytes(f"{name}/new.js") == b"new" for name in names[:WRITTEN])


@both_fronts
def test_5000_archives_need_fewer_than_1024_descriptors(site, front):
    (site.cache / "a.zip").unlink()
    for number in range(ARCHIVES - 1):
        os.link(site.cache / "b.zip", site.cache / f"{number}.zip")
    counts = isolated(use_every_archive, site.root, front, under=OWN_NAMESPACE)
    assert counts == [ARCHIVES, WRITTEN]


def open_below(pid, folder):
    targets = (attempt(os.readlink, path) for path in Path(f"/proc/{pid}/fd").iterdir())
    return [target for target in targets if str(target).startswith(str(folder))]


def descriptors_after_each_use(root):
    site, counts = Site(root), []
    site.zip("c.zip", {"large": LARGE}, method=zipfile.ZIP_DEFLATED)
    (site.cache / "d.zip").write_bytes(b"damaged")
    for number in range(2):
        site.overlay = site.root / f"overlay-{number}"
        with site.library() as fs:
            for steps in CHANGES.values():
                for step in steps:
                    attempt(step, fs)
            with fs.open("c.zip/large", "r+b") as file:
                file.write(file.read(10))
                os.fsync(file.fileno())
            attempt(snapshot, fs)
            (site.overlay / "c.zip/outside").touch()
            eventually(lambda: fs.exists("c.zip/outside"))
        counts.append(len(os.listdir("/proc/self/fd")))
    return counts, open_below("self", root) + open_below(
        "self", os.environ["ZIPOVERLAY_RUNTIME_DIR"]
    )


def test_a_closed_library_holds_no_descriptor(site):
    (first, second), held = isolated(descriptors_after_each_use, site.root)
    assert not held
    # The first use starts watchdog's one inotify instance, which stays for the next.
    assert second <= first


def test_the_server_lets_go_of_deleted_files_and_departed_writers(site):
    with site.mount() as view:
        pid = server_pid(site.view)
        for number in range(50):
            view.write_bytes(f"a.zip/{number}", b"x")
            with site.library() as fs:
                (fs if number % 2 else view).unlink(f"a.zip/{number}")
            assert not view.exists(f"a.zip/{number}")
        eventually(lambda: not any("(deleted)" in path for path in open_below(pid, site.overlay)))
        eventually(lambda: len(open_below(pid, "socket:")) < 10)


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def test_a_large_deflated_entry_streams_in_bounded_memory(site):
    chunk, count, crc = LARGE[:MEGABYTE], 300, 0
    with zipfile.ZipFile(site.cache / "c.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip:
        with zip.open("large", "w") as entry:
            for _ in range(count):
                entry.write(chunk)
        expected = zip.getinfo("large").CRC
    with site.mount() as view, view.open("c.zip/large", "rb", buffering=0) as file:
        while data := file.read(MEGABYTE):
            crc = zlib.crc32(data, crc)
        assert crc == expected
        assert peak_megabytes(server_pid(site.view)) < 150
