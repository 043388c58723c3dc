"""Whether a lookup's time depends on the size of the overlay, or on the depth of the path."""

import functools
import random
import time
from contextlib import ExitStack

import pytest

from bench import micro, overlays
from bench.results import Row, Target
from zipoverlay import OverlayFS

LOOKUPS = 1000
#: The number of files, their depth, and among how many of them the lookups are spread.
CONTENDERS = {
    "1,000,000 files": (1_000_000, 3, 1000),
    "all over 1,000,000 files": (1_000_000, 3, 1_000_000),
    "1,000 files": (1000, 3, 1000),
    "depth 20": (1000, 20, 1000),
    "depth 2": (1000, 2, 1000),
}
_PAIRS = {
    "the same paths": ("1,000,000 files", "1,000 files"),
    "random paths": ("all over 1,000,000 files", "1,000 files"),
    "by depth": ("depth 20", "depth 2"),
}


def run(settings):
    for files, depth, _ in CONTENDERS.values():
        overlays.cache_with(files, depth)
    for method, samples in micro.run(__file__, settings).items():
        for title, pair in _PAIRS.items():
            # `stat` asks the disk as well, so it says less about the index.
            targets = [Target(1.5, pair[1])] if method == "exists" else []
            work = f"`{method}` of an overlay file, {title}"
            yield Row(work, {name: samples[name] for name in pair}, targets)


@pytest.fixture(scope="module")
def opened():
    with ExitStack() as stack:

        @functools.cache
        def open_settled(files, depth):
            fs = stack.enter_context(OverlayFS(overlays.cache_with(files, depth)))
            fs.exists(overlays.path_of(0, depth))
            _wait_until_idle()
            return fs

        yield open_settled


def _wait_until_idle():
    """The watcher goes over a newly loaded overlay once, in the background."""
    while True:
        before = time.process_time()
        time.sleep(1)
        if time.process_time() - before < 0.02:
            return


@pytest.mark.parametrize("method", ["exists", "stat"])
def test_lookup(measure, opened, contender, method):
    files, depth, spread = CONTENDERS[contender]
    call = getattr(opened(files, depth), method)
    paths = [overlays.path_of(n, depth) for n in random.Random(0).sample(range(spread), LOOKUPS)]

    def check(results):
        assert all(results)
        return len(results)

    measure(method, lambda: list(map(call, paths)), per=LOOKUPS, repeats=20, evidence=check)
