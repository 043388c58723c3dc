"""The file of change records."""

import os
import shutil
from contextlib import ExitStack

import pytest

from zipoverlay.overlay.doorbell import open_bells
from zipoverlay.overlay.journal import CHANGED, LOST, MOVED, Journal

GAP = (LOST, b"", b"")
FIRST, SECOND, THIRD = [(MOVED, b"a.zip/%d" % number, b"b.zip/x") for number in range(3)]


@pytest.fixture
def join(tmp_path):
    """Opens the journal as one more process would, ready to write."""
    with ExitStack() as stack:

        def opened():
            bells = stack.enter_context(open_bells(str(tmp_path)))
            journal = Journal(str(tmp_path), bells)
            stack.callback(journal.close, delete=True)
            journal.read(to_write=True)
            return journal

        yield opened


def test_each_side_reads_only_the_others_changes(join):
    one, other = join(), join()
    one.publish([FIRST])
    other.publish([SECOND])
    one.publish([THIRD])
    assert other.read() == [FIRST, THIRD]
    assert one.read() == [SECOND]
    assert one.read() == []


def test_a_newcomer_reads_no_earlier_record(join):
    join().publish([FIRST])
    assert join().read() == []


def test_it_starts_afresh_when_large_and_says_so(join):
    writer, reader = join(), join()
    batch = [(CHANGED, b"a.zip/%04d" % number + b"x" * 1000, b"") for number in range(5000)]
    writer.publish(batch)
    writer.read(to_write=True)
    writer.publish([FIRST])
    assert os.path.getsize(writer.path) < 100
    assert reader.read() == [*batch, GAP, FIRST]


@pytest.mark.parametrize("accident", [os.unlink, lambda path: os.truncate(path, 0)])
def test_a_reader_is_told_when_it_was_deleted_or_emptied(join, accident):
    writer, reader = join(), join()
    writer.publish([FIRST])
    assert reader.read() == [FIRST]
    accident(writer.path)
    assert GAP in reader.read()
    writer.read(to_write=True)
    writer.publish([SECOND])
    assert reader.read()[-1] == SECOND


def test_a_copy_put_in_its_place_is_a_gap(join, tmp_path):
    writer, reader = join(), join()
    shutil.copy(writer.path, tmp_path / "copy")
    os.rename(tmp_path / "copy", writer.path)
    writer.publish([FIRST])
    assert GAP in reader.read()


def test_half_a_record_costs_a_gap_and_no_later_record(join):
    writer, reader = join(), join()
    with open(writer.path, "ab") as file:
        file.write(b"\0" + b"0123456789")
    assert reader.read() == []
    writer.publish([FIRST])
    assert reader.read() == [FIRST, GAP]


def test_a_record_cannot_lead_out_of_the_overlay(join):
    writer, reader = join(), join()
    writer.publish([(CHANGED, b"a.zip/../..", b"")])
    assert reader.read() == [GAP]


def test_only_a_writer_makes_it_and_the_last_process_removes_it(tmp_path):
    with open_bells(str(tmp_path)) as bells:
        one, other = Journal(str(tmp_path), bells), Journal(str(tmp_path), bells)
        assert (one.read(), os.listdir(tmp_path)) == ([], [])
        one.read(to_write=True)
        other.read()
        one.close(delete=True)
        assert os.listdir(tmp_path) == [".journal"]
        other.close(delete=True)
    assert os.listdir(tmp_path) == []
