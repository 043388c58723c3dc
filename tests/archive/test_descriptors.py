import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.archive.builder import Member, build
from tests.archive.helpers import only_entry, run_python
from tests.support.needs import need
from zipoverlay.archive import Archive, ArchiveError, Pool, reader
from zipoverlay.archive.pool import Cache


def write_zips(folder, count):
    paths = [folder / f"{number}.zip" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_bytes(build(Member(b"f", b"zip %04d" % number)))
    return [str(path) for path in paths]


def count_open(folder):
    need("linux")
    links = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
    return sum(link.startswith(f"{folder}/") for link in links)


def test_the_pool_is_bounded_and_closes(tmp_path):
    pool = Pool(3)
    archives = [Archive(path, pool) for path in write_zips(tmp_path, 10)]
    for number, archive in enumerate(archives):
        assert archive.read_all(only_entry(archive)) == b"zip %04d" % number
        assert count_open(tmp_path) == 3
    pool.close()
    assert count_open(tmp_path) == 0
    assert archives[0].read_all(only_entry(archives[0])) == b"zip 0000"
    assert count_open(tmp_path) == 0


@pytest.mark.parametrize("data", [b"junk", build(Member(b"d/" * 300 + b"f"))], ids=["end", "tree"])
def test_a_kept_error_keeps_no_descriptor(load, tmp_path, data):
    with pytest.raises(ArchiveError) as kept:
        load(data)
    assert kept.traceback
    assert count_open(tmp_path) == 0


def test_an_eviction_spares_a_read_under_way(tmp_path, monkeypatch):
    pool = Pool(1)
    first, second = write_zips(tmp_path, 2)
    archive = Archive(first, pool)
    inodes = []

    def evict_then_read(fd, size, position):
        Archive(second, pool)
        inodes.append(os.fstat(fd).st_ino)
        return os.pread(fd, size, position)

    monkeypatch.setattr(reader, "read_at", evict_then_read)
    assert archive.read_all(only_entry(archive)) == b"zip 0000"
    assert inodes == [os.stat(first).st_ino]
    assert count_open(tmp_path) == 1
    pool.close()


def test_threads_read_through_constant_evictions(tmp_path):
    pool = Pool(2)
    archives = [Archive(path, pool) for path in write_zips(tmp_path, 8)]

    def read_many(seed):
        numbers = random.Random(seed).choices(range(8), k=500)
        found = [archives[n].read(only_entry(archives[n]), 4, 4) for n in numbers]
        return list(map(int, found)) == numbers

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(read_many, range(4)))
    pool.close()
    assert count_open(tmp_path) == 0


@pytest.mark.parametrize(("count", "limit"), [(5000, 1024), (100, 32)])
def test_more_zips_than_the_process_may_open(tmp_path, count, limit):
    write_zips(tmp_path, count)
    code = """
import resource, sys
from zipoverlay.archive import Archive, Pool
count, limit = map(int, sys.argv[2:])
resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
pool = Pool()
archives = [Archive(f"{sys.argv[1]}/{n}.zip", pool) for n in range(count)]
print(sum(a.read_all(a.directories[b""][b"f"]) == b"zip %04d" % n for n, a in enumerate(archives)))
"""
    assert run_python(code, tmp_path, count, limit) == str(count)


def test_the_cache_drops_the_least_recently_used():
    cache, owner = Cache(10), object()
    a, b, c = [(owner, 0, index) for index in range(3)]
    cache.add(a, "a", 4)
    cache.add(b, "b", 4)
    assert cache.add(a, "late", 4) == cache.get(a) == "a"
    cache.add(c, "c", 4)
    assert [key in cache for key in (a, b, c)] == [True, False, True]
    cache.add(b, "b", 10)
    assert [key in cache for key in (a, b, c)] == [False, True, False]
