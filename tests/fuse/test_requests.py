"""The mount's speed, guarded by counting the kernel's requests."""

import os
import subprocess
from collections import Counter

import pytest

from tests.support.mounts import plain_mount, requests
from tests.support.zips import make_zip

FOLDERS, FILES = 10, 500


@pytest.fixture
def mount(tmp_path):
    (tmp_path / "cache").mkdir()
    entries = {f"lib{n % FOLDERS}/file{n}.js": b"content %d" % n for n in range(FILES)}
    make_zip(tmp_path / "cache/p.zip", entries)
    with plain_mount(tmp_path / "cache", tmp_path / "mount") as path:
        yield path


def cost(mount, script):
    before = Counter(requests(mount))
    subprocess.run(["sh", "-ec", script], cwd=mount, check=True, capture_output=True, timeout=60)
    return Counter(requests(mount)) - before


def test_a_listing_brings_the_attributes_with_it(mount):
    made = cost(mount, "find . -size +0")
    assert made["LOOKUP"] + made["GETATTR"] <= 2 * (FOLDERS + 2)
    assert made.total() < FILES / 4


def test_a_file_is_read_without_being_opened(mount):
    made = cost(mount, "cat p.zip/*/*")
    assert made["READ"] <= FILES
    assert made.total() - made["READ"] - made["GETATTR"] < FILES / 4


def test_a_second_pass_is_served_by_the_kernel(mount):
    cost(mount, "tar c . | cksum")
    assert cost(mount, "tar c . | cksum").total() <= 2


def test_a_missing_name_is_asked_for_once(mount):
    assert cost(mount, "for n in 1 2 3 4; do test ! -e p.zip/missing; done")["LOOKUP"] == 2


def test_a_new_file_costs_few_requests(mount):
    made = cost(mount, "for n in $(seq 100); do echo $n > p.zip/lib0/new$n; done")
    assert (made["MKNOD"], made["WRITE"]) == (100, 100)
    assert made.total() <= 4 * 100 + 15


def test_a_change_leaves_the_other_files_cached(mount):
    cost(mount, "cat p.zip/lib0/*")
    assert cost(mount, "echo new > p.zip/lib0/file0.js; cat p.zip/lib0/*")["READ"] <= 1


def test_a_large_write_is_not_cut_into_pages(mount):
    assert cost(mount, "dd if=/dev/zero of=p.zip/big bs=1M count=4")["WRITE"] <= 8
    assert os.path.getsize(mount / "p.zip/big") == 4 << 20
