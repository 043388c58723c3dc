"""Threads that share one `OverlayFS`."""

import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.robustness.site import LARGE, append, attempt, snapshot


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)


def together(count, action):
    barrier = threading.Barrier(count)

    def run(number):
        barrier.wait()
        return action(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


@pytest.mark.parametrize("content", [b"-" * 8, LARGE], ids=["small", "large"])
def test_first_writes_lose_nothing(site, content):
    site.zip("b.zip", {"file": content})

    def write(number):
        with fs.open("b.zip/file", "r+b") as file:
            file.seek(number)
            file.write(b"%d" % number)

    with site.library() as fs:
        together(6, write)
        assert fs.read_bytes("b.zip/file") == b"012345" + content[6:]


def test_one_thread_wins_an_exclusive_step(site):
    with site.library() as fs:
        for step in (
            lambda number: fs.open("a.zip/lock", "xb").close(),
            lambda number: fs.mkdir("a.zip/lib/made"),
            lambda number: fs.unlink("a.zip/index.js"),
            lambda number: fs.rename("a.zip/lib", f"a.zip/lib-{number}"),
        ):
            assert together(6, lambda number, step=step: attempt(step, number)).count(None) == 1


def test_a_reader_never_meets_a_file_half_replaced(site):
    names = [f"b.zip/{number}" for number in range(40)]
    site.zip("b.zip", {name[6:]: b"old" for name in names})

    def run(number):
        seen = set()
        for name in names:
            if number == 0:
                fs.write_bytes("b.zip/next", b"new")
                fs.rename("b.zip/next", name)
            while number and b"new" not in (found := {fs.read_bytes(name)}):
                seen |= found
        return seen

    with site.library() as fs:
        assert set().union(*together(3, run)) <= {b"old"}


def test_random_work_leaves_the_index_equal_to_the_disk(site):
    names = ["index.js", "lib", "lib/one.js", "lib/deep", "lib/deep/two.js", "empty", "new"]
    paths = [f"a.zip/{name}" for name in names] + ["b.zip/b.js", "b.zip/new"]

    def run(seed):
        generator, fs = random.Random(seed), instances[seed % 2]
        steps = [
            *(fs.unlink, fs.rmdir, fs.mkdir, fs.read_bytes, fs.listdir, fs.stat),
            lambda path: append(fs, path, b"%d" % seed),
            lambda path: fs.rename(path, generator.choice(paths)),
            lambda path: fs.link(path, generator.choice(paths)),
        ]
        for _ in range(250):
            attempt(generator.choice(steps), generator.choice(paths))

    with site.library() as one, site.library() as other:
        instances = one, other
        together(4, run)
        assert snapshot(one) == snapshot(other) == site.snapshot()


def test_a_name_that_another_instance_has_reused_and_renamed_is_followed(site):
    with site.library() as one, site.library() as other:
        one.write_bytes("a.zip/new", b"")
        other.listdir("a.zip/lib")
        with other._tree.lock:  # So that it reads all three changes at once.
            one.rename("a.zip/lib", "a.zip/first")
            one.mkdir("a.zip/lib")
            one.rename("a.zip/lib", "a.zip/second")
        assert snapshot(other) == snapshot(one)
