"""Unpacking all the new zips, with a second process if there are many: threads would not help.

Both processes go down one list, and each unpacks the zips that it claims first. The helper reports
nothing: the pass then visits every source as usual, and so unpacks whatever the helper has left.
"""

from __future__ import annotations

import os
import pickle
import sys
from contextlib import suppress
from dataclasses import replace
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from threading import Thread

from zipoverlay import system
from zipoverlay.copy.context import Context
from zipoverlay.copy.plan import Places
from zipoverlay.copy.sources import CopySource
from zipoverlay.copy.store import HELPER_LOCK, Store
from zipoverlay.copy.unpacking import unpack

# Below this, the helper would start only when the work is nearly done.
_WORTH_BYTES = 8 << 20
_FINISH_SECONDS = 120


def unpack_new(context: Context, places: dict[CopySource, Places]) -> None:
    """Of these zips, which have no record, fill those whose places are all empty."""
    store, names, sizes = context.store, context.disk.names, {}
    for source, its_places in places.items():
        with suppress(OSError):
            if all(each.skip.issuperset(names(path)) for path, each in its_places.items()):
                sizes[source] = os.path.getsize(source.path or "")
    jobs = {each: places[each] for each in sorted(sizes, key=sizes.__getitem__, reverse=True)}
    if sum(sizes.values()) < _WORTH_BYTES or len(sizes) < 2 or (os.cpu_count() or 1) < 2:
        for source in jobs:
            unpack(context, source, jobs[source])
        return
    with open(orders := store.temporary(), "wb") as file:
        # Without the skeleton, which is large and says nothing of an empty place.
        pickle.dump((store.copy, store.in_place, replace(context.state, skeleton={}), jobs), file)
    flags = [] if getattr(sys, "frozen", False) else ["-P"]
    command = [sys.executable, *flags, "-m", __name__, os.fsdecode(orders)]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as helper:
        try:
            _unpack_unclaimed(context, jobs)
            with suppress(TimeoutExpired):
                helper.wait(_FINISH_SECONDS)
        finally:
            helper.kill()


def _unpack_unclaimed(context: Context, jobs: dict[CopySource, Places]) -> None:
    for source, places in jobs.items():
        if claim(context.store, source):
            unpack(context, source, places)


def claim(store: Store, source: CopySource) -> bool:
    with suppress(FileExistsError), open(store.path("tmp", f"{store.key(source)}.claim"), "xb"):
        return True
    return False


def _help(orders: str) -> None:
    with open(orders, "rb") as file:
        folder, in_place, state, jobs = pickle.load(file)
    store = Store(folder, in_place=in_place, helping=True)
    if held := system.lock(store.path(HELPER_LOCK), create=True, timeout=1):
        # Fails if the parent has died. The next pass may then have checked this lock already.
        os.write(sys.stdout.fileno(), b".")
        Thread(target=_end_with_parent, daemon=True).start()
        _unpack_unclaimed(context := Context(store, state), jobs)
        context.disk.restore_modes()
        context.wait_for_clock()
        held.release()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _help(sys.argv[1])
