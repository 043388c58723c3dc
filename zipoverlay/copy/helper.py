"""A second process for a large first unpack, which threads would not speed up.

Both processes go down one list of sources, and each unpacks those that it claims first. The helper
only fills places that are empty, and reports nothing: the pass then visits every source as usual,
and so does whatever the helper has not.
"""

from __future__ import annotations

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from zipoverlay import system
from zipoverlay.copy.context import Context
from zipoverlay.copy.plan import Places
from zipoverlay.copy.record import Depth, Record
from zipoverlay.copy.store import HELPER_LOCK, Store
from zipoverlay.copy.turn import synchronize
from zipoverlay.view.sources import Source

# Below this, the helper would start only when the work is nearly done.
_WORTH_BYTES = 8 << 20
# Unpacking takes memory for each of a zip's files, so only one process takes on larger zips.
_LARGEST_BYTES = 8 << 20
_FINISH_SECONDS = 120
_READY, _DONE = b"r", b"d"


@contextmanager
def sharing(context: Context, places: dict[Source, Places]) -> Iterator[Iterable[Source]]:
    """Gives the sources that the caller should unpack, while a helper does the others.

    Where a helper would not pay, there are none.
    """
    sizes = _new_zips(context, places)
    if sum(sizes.values()) < _WORTH_BYTES or len(sizes) < 2 or (os.cpu_count() or 1) < 2:
        yield ()
        return
    store, order = context.store, sorted(sizes, key=sizes.__getitem__, reverse=True)
    jobs = {each: places[each] for each in order if sizes[each] <= _LARGEST_BYTES}
    # Without the skeleton, which is large and says nothing of an empty place.
    orders = pickle.dumps((replace(context.state, skeleton={}), jobs))
    store.before_writing()
    flags = [] if getattr(sys, "frozen", False) else ["-P"]
    command = [sys.executable, *flags, "-m", __name__, store.copy, "in place" * store.in_place]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=nowhere) as helper:
        talking = threading.Thread(target=_give, args=(helper, orders), daemon=True)
        talking.start()
        try:
            yield _one_at_a_time(order, jobs)
            talking.join(_FINISH_SECONDS)
        finally:
            helper.kill()
            talking.join()
            with suppress(OSError):
                helper.communicate()


def claim(store: Store, source: Source) -> bool:
    try:
        system.create_file(
            system.encode_path(store.path("tmp", f"{store.key(source)}.claim")), (), 0o644, 0
        )
    except FileExistsError:
        return False
    return True


def _one_at_a_time(sources: list[Source], small: dict[Source, Places]) -> Iterator[Source]:
    """A closed zip's index is a cycle, so a large one would still be there beside the next."""
    for source in sources:
        yield source
        if source not in small:
            gc.collect()


def _new_zips(context: Context, places: dict[Source, Places]) -> dict[Source, int]:
    recorded, sizes = set(context.store.record_keys()), {}
    for source, its_places in places.items():
        if source.is_zip and context.store.key(source) not in recorded:
            names = context.disk.names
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
    for source in jobs:
        if claim(store, source):
            synchronize(context, Record(source), jobs[source], Depth.NONE)
    context.wait_for_clock()
    os.write(sys.stdout.fileno(), _DONE)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _help(sys.argv[1], bool(sys.argv[2]))
