"""The memory that the index takes, as the growth of a process's resident set."""

import json
import sys

from bench import overlays, workspace
from bench.processes import timed
from bench.results import OURS, BenchError, Row, Target

FILES, DEPTH = 1_000_000, 3


def run(settings):
    """Once, whatever the rounds: memory does not vary as time does."""
    caches = [overlays.cache_with(files, DEPTH) for files in (1000, FILES)]
    command = [sys.executable, "-m", "bench.programs.index_size", *caches, str(FILES), str(DEPTH)]
    found = json.loads(timed(command, workspace.BENCH.parent).output)
    if found["counts"] != [FILES, FILES]:
        raise BenchError(f"the index has {found['counts']} of {FILES} files")
    work = f"index memory a file, at {FILES:,} files"
    yield Row(work, {OURS: [found["loaded"] / FILES]}, [Target(150)], "B")
    yield Row(f"{work}, every folder listed", {OURS: [found["listed"] / FILES]}, [], "B")
    yield Row(f"load an overlay of {FILES:,} files", {OURS: [found["seconds"]]})
