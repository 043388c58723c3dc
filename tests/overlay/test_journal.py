"""The ring of change records."""

import os
from contextlib import closing

import pytest

from zipoverlay.overlay.journal import CHANGED, MOVED, Journal

BATCH = [(CHANGED, b"a.zip/%04d" % number + b"x" * 1000, b"") for number in range(100)]


@pytest.fixture
def pair(tmp_path):
    with closing(Journal(str(tmp_path))) as one, closing(Journal(str(tmp_path))) as other:
        yield one, other


def test_each_side_reads_only_the_others_changes(pair):
    one, other = pair
    first, second, third = [(MOVED, b"a.zip/%d" % number, b"b.zip/x") for number in range(3)]
    one.publish([first])
    other.publish([second])
    one.publish([third])
    assert other.read() == [first, third]
    assert one.read() == [second]
    assert one.read() == []


def test_records_survive_the_end_of_the_ring(pair):
    writer, reader = pair
    for _ in range(25):
        writer.publish(BATCH)
        assert reader.read() == BATCH


@pytest.mark.parametrize("batches", [[BATCH] * 11, [BATCH * 3]], ids=["lapped", "too-large"])
def test_a_reader_is_told_when_records_are_lost(pair, batches):
    writer, reader = pair
    for batch in batches:
        writer.publish(batch)
    assert reader.read() is None
    writer.publish(BATCH)
    assert reader.read() == BATCH


def test_the_last_process_removes_the_journal(tmp_path):
    one, other = Journal(str(tmp_path)), Journal(str(tmp_path))
    one.close()
    assert os.path.isdir(other.folder)
    other.close()
    assert not os.path.exists(other.folder)
