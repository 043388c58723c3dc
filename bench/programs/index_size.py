"""Loads a large overlay in a process that has done nothing else, and prints what that took."""

import gc
import json
import os
import sys
import time

from bench.overlays import FOLDER_SIZE, path_of
from bench.processes import memory
from zipoverlay import OverlayFS

# The watcher's tables count too, and it builds them in the background.
SETTLE_SECONDS = 0.5


def settled_memory():
    gc.collect()
    earlier = None
    while (now := memory("self")) != earlier:
        earlier = now
        time.sleep(SETTLE_SECONDS)
    return now


def main(small_cache, cache, files, depth):
    # Modules that are imported on first use are no part of the index.
    with OverlayFS(small_cache) as fs:
        fs.listdir(os.path.dirname(path_of(0, depth)))
    before, start = settled_memory(), time.perf_counter()
    firsts = range(0, files, FOLDER_SIZE)
    with OverlayFS(cache) as fs:
        found = sum(fs.exists(path_of(number, depth)) for number in firsts) * FOLDER_SIZE
        seconds, loaded = time.perf_counter() - start, settled_memory() - before
        names = sum(len(fs.listdir(os.path.dirname(path_of(number, depth)))) for number in firsts)
        listed = settled_memory() - before
    report = {"counts": [found, names], "seconds": seconds, "loaded": loaded, "listed": listed}
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
