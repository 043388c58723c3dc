"""The log of deletions, torn and damaged."""

import pytest

from zipoverlay.overlay import records

NAMES = ["first", "second", "third", "kept", "later"]


@pytest.fixture
def log(site):
    site.zip("b.zip", dict.fromkeys(NAMES, b""))
    with site.library() as fs:
        for name in NAMES[:3]:
            fs.unlink(f"b.zip/{name}")
    return site.overlay / "b.zip/.zipoverlay/tombstones"


def shown(site):
    with site.library() as fs:
        return set(fs.listdir("b.zip"))


def damage(log, word):
    log.write_bytes(log.read_bytes().replace(word, word.upper()))


def test_a_record_holds_any_path():
    paths = [b"a", b"new\nline", b"\xff\xfe", b"deadbeef", b" "]
    data = b"".join(map(records.encode, paths))
    assert records.decode(data) == (paths, len(data), 0)


def test_no_flipped_bit_makes_a_record_say_something_else():
    paths = [b"first", b"second", b"third"]
    data = b"".join(map(records.encode, paths))
    for bit in range(8 * len(data)):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        read = records.decode(bytes(flipped))[0]
        assert set(read) < set(paths)
        # Losing the NUL between two records costs both.
        assert len(read) >= (2 if data[bit // 8] else 1)


def test_a_log_cut_anywhere_keeps_its_whole_records_and_takes_new_ones(site, log, caplog):
    whole = log.read_bytes()
    for length in range(len(whole)):
        log.write_bytes(whole[:length])
        left = {name for name in NAMES if f"{name}\0".encode() not in whole[:length]}
        with site.library() as fs:
            assert set(fs.listdir("b.zip")) == left
            fs.unlink("b.zip/later")
        assert shown(site) == left - {"later"}
    assert not caplog.text


@pytest.mark.parametrize("tail", [bytes(4096), b"\xff" * 50, b"00000000kept\0"])
def test_a_tail_of_rubbish_is_trimmed_by_the_next_deletion(site, log, tail):
    whole = log.read_bytes()
    log.write_bytes(whole + tail)
    with site.library() as fs:
        fs.unlink("b.zip/later")
    assert log.read_bytes() == whole + records.encode(b"later")


def test_a_damaged_record_costs_only_its_own_deletion(site, log):
    damage(log, b"second")
    with site.library() as fs:
        fs.unlink("b.zip/later")
    assert shown(site) == {"second", "kept"}
    site.gc()
    assert b"SECOND" not in log.read_bytes()
    assert shown(site) == {"second", "kept"}


def test_a_damaged_record_is_reported(site, log, caplog):
    damage(log, b"second")
    assert "second" in shown(site)
    assert "b.zip" in caplog.text
    assert "damaged" in caplog.text


def test_a_damaged_header_costs_nothing(site, log):
    log.write_bytes(b"?" + log.read_bytes()[1:])
    assert shown(site) == {"kept", "later"}


def test_a_live_writer_appends_to_the_log_that_gc_rewrote(site):
    with site.library() as fs:
        fs.unlink("a.zip/lib/deep/two.js")
        fs.rmdir("a.zip/lib/deep")
        site.gc()
        fs.unlink("a.zip/index.js")
    log = (site.overlay / "a.zip/.zipoverlay/tombstones").read_bytes()
    assert records.decode(log)[0][1:] == [b"lib/deep", b"index.js"]
