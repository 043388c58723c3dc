import random

import pytest

from zipoverlay.patching.gitdiff import find_hunks, split_lines


def spans(old, new):
    return [(hunk.old, hunk.new) for hunk in find_hunks(b"".join(old), b"".join(new))]


def checked_cost(old, new):
    """How many lines the edits remove and add, once they are shown to lead from old to new."""
    rebuilt, done, cost = [], 0, 0
    for removed, added in spans(old, new):
        assert removed.start > done or not cost
        rebuilt += old[done : removed.start]
        assert len(rebuilt) == added.start
        rebuilt += new[added.start : added.stop]
        cost += len(removed) + len(added)
        done = removed.stop
    assert rebuilt + old[done:] == new
    return cost


def least_cost(old, new):
    row = list(range(len(new) + 1))
    for line in old:
        above, row = row, [row[0] + 1]
        for j, other in enumerate(new):
            row.append(above[j] if line == other else min(above[j + 1], row[j]) + 1)
    return row[-1]


def test_only_a_line_feed_ends_a_line():
    assert split_lines(b"a\rb\x0c\r\n\nc") == [b"a\rb\x0c\r\n", b"\n", b"c"]


def test_few_edits_are_the_fewest():
    rng = random.Random(0)
    for _ in range(500):
        words = [b"%d\n" % n for n in range(rng.randint(1, 8))]
        old, new = (rng.choices(words, k=rng.randint(0, 30)) for _ in range(2))
        assert checked_cost(old, new) == least_cost(old, new)


@pytest.fixture(scope="module")
def bundle():
    return [b"%d\n" % n if n % 3 == 0 else b"}\n" if n % 2 else b"\n" for n in range(200_000)]


def test_one_line_of_a_bundle(bundle):
    new = [*bundle[:99_999], b"x\n", *bundle[100_000:]]
    assert spans(bundle, new) == [(range(99_999, 100_000), range(99_999, 100_000))]


def test_edits_all_over_a_bundle_stay_small(bundle):
    new = [line for n, line in enumerate(bundle) if n % 50]
    assert checked_cost(bundle, new) == 4000


def test_a_shuffled_bundle(bundle):
    assert checked_cost(bundle, random.Random(0).sample(bundle, len(bundle))) > 0


def test_many_edits_with_no_unique_line_stay_small():
    old = random.Random(0).choices([b"%d\n" % n for n in range(20)], k=20_000)
    assert checked_cost(old, [line for n, line in enumerate(old) if n % 20]) < 1200
