"""Whether a lookup's time depends on the size of the overlay, or on the depth of the path."""

import functools
import random
from contextlib import ExitStack

import pytest

from bench import micro, overlays
from bench.results import Row, Target
from zipoverlay import OverlayFS

LOOKUPS = 1000
#: The number of files and their depth.
CONTENDERS = {
    "1,000,000 files": (1_000_000, 3),
    "1,000 files": (1000, 3),
    "depth 20": (1000, 20),
    "depth 2": (1000, 2),
}
_PAIRS = {"by size": ("1,000,000 files", "1,000 files"), "by depth": ("depth 20", "depth 2")}


def run(settings):
    for shape in CONTENDERS.values():
        overlays.cache_with(*shape)
    for method, samples in micro.run(__file__, settings).items():
        for title, pair in _PAIRS.items():
            # `stat` asks the disk as well, so it says less about the index.
            targets = [Target(1.5, pair[1])] if method == "exists" else []
            work = f"`{method}` of an overlay file, {title}"
            yield Row(work, {name: samples[name] for name in pair}, targets)


@pytest.fixture(scope="module")
def opened():
    with ExitStack() as stack:
        yield functools.cache(lambda *s: stack.enter_context(OverlayFS(overlays.cache_with(*s))))


@pytest.mark.parametrize("method", ["exists", "stat"])
def test_lookup(measure, opened, contender, method):
    files, depth = CONTENDERS[contender]
    call = getattr(opened(files, depth), method)
    paths = [overlays.path_of(n, depth) for n in random.Random(0).sample(range(files), LOOKUPS)]

    def check(results):
        assert all(results)
        return len(results)

    measure(method, lambda: list(map(call, paths)), per=LOOKUPS, repeats=20, evidence=check)
