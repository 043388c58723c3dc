"""The merge of one file, beside `git merge-file`."""

import random

import pytest

from tests.support.patches import git
from zipoverlay.patching.gitdiff import merge_text

LABELS = "new", "your changes (old)"
WORDS = [b"", b"}", b"\t", b"\xc3\xa9", b"\xff", b"=======", *(b"line %d" % n for n in range(25))]


def variant(rng, lines, words):
    lines = list(lines)
    for _ in range(rng.randint(0, 3)):
        at = rng.randint(0, len(lines))
        lines[at : at + rng.choice([0, 1, 3])] = rng.choices(words, k=rng.choice([0, 1, 4]))
    return lines


def test_random_merges_agree_with_git(tmp_path):
    rng, clean = random.Random(15), 0
    for _ in range(300):
        words = rng.sample(WORDS, rng.choice([3, 10, len(WORDS)]))
        base = rng.choices(words, k=rng.choice([0, 2, 12, 60]))
        shared = variant(rng, base, words) if rng.random() < 0.3 else base
        end = rng.choice([b"\n", b"\n", b"\r\n"])
        texts = {
            name: end.join(lines) + rng.choice([end] * 5 + [b""])
            for name, lines in zip(
                ("base", "ours", "theirs"),
                (base, variant(rng, shared, words), variant(rng, shared, words)),
                strict=True,
            )
        }
        for name, text in texts.items():
            (tmp_path / name).write_bytes(text)
        labels = "-L", LABELS[0], "-L", "base", "-L", LABELS[1]
        expected = git(tmp_path, "merge-file", "-p", *labels, "ours", "base", "theirs")

        assert merge_text(*texts.values(), LABELS) == (expected.stdout, not expected.returncode)
        clean += not expected.returncode
    assert 75 < clean < 225


@pytest.mark.parametrize("ends", ["nrn", "nnr", "rnr", "rrn", "rnn", "nrr"])
def test_line_ends_cause_no_conflict(ends):
    def text(words, end):
        return b"".join(word + {"n": b"\n", "r": b"\r\n"}[end] for word in words.split())

    base, ours, theirs = map(text, (b"a b c d", b"A b c d", b"a b c D"), ends)
    assert merge_text(base, ours, theirs, LABELS) == (text(b"A b c D", ends[1]), True)


def test_a_late_nul_is_kept():
    filler = b"x\n" * 5000
    merged = merge_text(filler + b"\0\n", b"a\n" + filler + b"\0\n", filler + b"\0\nz\n", LABELS)
    assert merged == (b"a\n" + filler + b"\0\nz\n", True)
