"""Unpacking all the new zips, with a second process if there are many: threads would not help.

Both processes go down one list, and each unpacks the zips that it claims first. The helper reports
nothing: the pass then visits every source as usual, and so does whatever the helper has not.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from zipoverlay import system
from zipoverlay.copy.context import Context
from zipoverlay.copy.plan import Places
from zipoverlay.copy.store import HELPER_LOCK, Store
from zipoverlay.copy.unpacking import unpack
from zipoverlay.view.sources import Source

# Below this, the helper would start only when the work is nearly done.
_WORTH_BYTES = 8 << 20
_FINISH_SECONDS = 120
_READY, _DONE = b"r", b"d"


def unpack_new(context: Context, places: dict[Source, Places]) -> None:
    """Of these zips, which have no record, fill those whose places are all empty."""
    sizes = _new_zips(context, places)
    jobs = {each: places[each] for each in sorted(sizes, key=sizes.__getitem__, reverse=True)}
    if sum(sizes.values()) < _WORTH_BYTES or len(sizes) < 2 or (os.cpu_count() or 1) < 2:
        for source in jobs:
            unpack(context, source, jobs[source])
        return
    # Without the skeleton, which is large and says nothing of an empty place.
    with _helper(context.store, pickle.dumps((replace(context.state, skeleton={}), jobs))):
        _unpack_unclaimed(context, jobs)


@contextmanager
def _helper(store: Store, orders: bytes) -> Iterator[None]:
    store.before_writing()
    flags = [] if getattr(sys, "frozen", False) else ["-P"]
    command = [sys.executable, *flags, "-m", __name__, store.copy, "in place" * store.in_place]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=nowhere) as helper:
        talking = threading.Thread(target=_give, args=(helper, orders), daemon=True)
        talking.start()
        try:
            yield
            talking.join(_FINISH_SECONDS)
        finally:
            helper.kill()
            talking.join()
            with suppress(OSError):
                helper.communicate()


def _unpack_unclaimed(context: Context, jobs: dict[Source, Places]) -> None:
    for source, places in jobs.items():
        if claim(context.store, source):
            unpack(context, source, places)


def claim(store: Store, source: Source) -> bool:
    with suppress(FileExistsError), open(store.path("tmp", f"{store.key(source)}.claim"), "xb"):
        return True
    return False


def _new_zips(context: Context, places: dict[Source, Places]) -> dict[Source, int]:
    sizes, names = {}, context.disk.names
    for source, its_places in places.items():
        with suppress(OSError):
            if all(each.skip.issuperset(names(path)) for path, each in its_places.items()):
                sizes[source] = os.path.getsize(source.path or "")
    return sizes


def _give(helper: subprocess.Popen[bytes], orders: bytes) -> None:
    """Returns when the helper is done or dead."""
    assert helper.stdin and helper.stdout
    with suppress(OSError):
        # Not before it has its lock, or it could outlive this pass unnoticed by the next.
        if helper.stdout.read(1) == _READY:
            helper.stdin.write(orders)
            helper.stdin.flush()
            helper.stdout.read(1)


def _help(folder: str, in_place: bool) -> None:
    store = Store(folder, in_place=in_place, helping=True)
    held = system.lock(store.path(HELPER_LOCK), create=True, timeout=1)
    if held is None:
        return
    os.write(sys.stdout.fileno(), _READY)
    state, jobs = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    context = Context(store, state)
    _unpack_unclaimed(context, jobs)
    context.disk.restore_modes()
    context.wait_for_clock()
    os.write(sys.stdout.fileno(), _DONE)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _help(sys.argv[1], bool(sys.argv[2]))
