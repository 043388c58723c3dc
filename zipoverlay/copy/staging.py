"""Filling the empty places of new zips: each is unpacked in a staging folder, and then moved in.

Worker processes therefore need no lock, and can start before Yarn has made the places. Each
package's next sync adds the overlay's changes. It also fills any place that failed here, and says
what is wrong.
"""

import os
import pickle
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from subprocess import DEVNULL, PIPE, Popen

from zipoverlay import system
from zipoverlay.archive import InstalledModes
from zipoverlay.copy import clones, unpacking
from zipoverlay.copy.context import Context
from zipoverlay.copy.places import CopySource, Place, Places, join
from zipoverlay.copy.record import PlaceRecord, Record
from zipoverlay.copy.store import Store
from zipoverlay.copy.syncing import current_stamp
from zipoverlay.copy.unpacking import Job

_FOLDER_PREFIX = ".zipoverlay-unpacking"
# Below this, a worker would start only when the work is nearly done.
_WORTH_BYTES = 8 << 20
# One core is Yarn's until the results are wanted, and then this process's.
_WORKERS = min((os.cpu_count() or 1) - 1, 3)
_STALLED_SECONDS = 120
_SECOND_NS = 10**9

#: Each unpacked place's record, by its folder's name in the staging folder.
_Staged = dict[bytes, PlaceRecord]


class Staging:
    """Unpacks zips for one copy, in processes if worthwhile. `close` deletes what is left."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._threads = ThreadPoolExecutor(max(_WORKERS, 1))
        #: Each thread waits for a worker of its own. These are by the thread's id.
        self._workers: dict[int, Popen[bytes]] = {}
        self._started: dict[Job, Future[_Staged]] = {}

    def start(self, jobs: Iterable[Job]) -> None:
        """Give jobs to workers, largest first, if there is enough work. A job may be a guess."""
        by_size = sorted(dict.fromkeys(jobs), key=_size)
        if _WORKERS and sum(map(_size, by_size)) >= _WORTH_BYTES:
            for job in [each for each in reversed(by_size) if each not in self._started]:
                self._started[job] = self._threads.submit(
                    self._in_worker, job, self.folder, self._clone_store
                )

    def results(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, _Staged]]:
        """Yield each job with its result, until a worker stalls.

        This process takes the jobs from the smallest up, until it meets the workers. In between it
        yields what those have finished, or a large project's records would pile up in memory.
        """
        for guess in self._started.keys() - jobs:
            self._started[guess].cancel()
        self.start(jobs)
        left = sorted(jobs, key=_size)
        with suppress(TimeoutError):
            while left:
                largest = self._started.get(left[-1])
                job = left.pop(-1 if largest and largest.done() else 0)
                if (future := self._started.pop(job, None)) is None or future.cancel():
                    yield job, unpacking.unpack(job, self.folder, self._clone_store)
                else:
                    yield job, future.result(_STALLED_SECONDS)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in list(self._workers.values()):
            worker.kill()
        self._threads.shutdown()
        while self._workers:
            with suppress(OSError), self._workers.popitem()[1]:  # Closes its pipes, and reaps it.
                pass
        if folder := vars(self).pop("folder", None):
            _discard(folder)

    @cached_property
    def folder(self) -> str:
        """Beside the records, unless `node_modules` is a volume, as it often is in a container."""
        discard_leftovers(store := self._store)
        os.makedirs(store.folder, exist_ok=True)
        name = f"{_FOLDER_PREFIX}-{os.urandom(4).hex()}"
        os.mkdir(folder := os.path.join(_staging_parents(store)[-1], name))
        with suppress(OSError):
            os.rename(folder, store.path(name))
            return store.path(name)
        return folder

    @cached_property
    def _clone_store(self) -> str | None:
        return clones.find_store(system.encode_path(self.folder) + b"/probe")

    def _in_worker(self, job: Job, folder: str, clone_store: str | None) -> _Staged:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            if (worker := self._workers.get(threading.get_ident())) is None:
                command = [sys.executable, "-m", unpacking.__name__]
                environment = system.python_environment()
                worker = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)
                self._workers[threading.get_ident()] = worker
            assert worker.stdin and worker.stdout
            pickle.dump((job, folder, clone_store), worker.stdin)
            worker.stdin.flush()
            return dict(pickle.load(worker.stdout))
        return {}


def guess_job(umask: int, zip_path: str, folder: str, commands: list[str]) -> Job:
    """The job for a package of the `node-modules` linker, if it gets one place and its commands."""
    modes = InstalledModes(umask, tuple(sorted({f"{folder}/{each}" for each in commands})))
    source = CopySource(os.path.basename(zip_path), system.with_slashes(zip_path), modes=modes)
    return Job(source, (Place(folder.encode(), frozenset({b"node_modules"})),), read_only=False)


def fill_new(context: Context, staging: Staging, new: dict[CopySource, Places]) -> Iterator[Record]:
    """Fill each `new` source whose places are all empty. A new source is one with no record."""
    jobs, names = [], context.disk.names
    for source, places in new.items():
        with suppress(OSError):
            if all(each.skip.issuperset(names(path)) for path, each in places.items()):
                jobs.append(Job(source, tuple(places.values()), context.state.read_only))
    for job, staged in staging.results(jobs):
        record = Record(job.source, {p: PlaceRecord(each) for p, each in new[job.source].items()})
        context.store.write_record(record)
        if staged and _move_in(context, staging.folder, staged, record):
            context.store.write_record(record)
            yield record


def _move_in(context: Context, folder: str, staged: _Staged, record: Record) -> bool:
    """Fill the record's places, and give it their rows. False after any trouble."""
    disk, source, moved = context.disk, record.source, set[bytes]()
    context.store.keep_zip(source)
    if not os.path.lexists(os.path.join(context.state.overlay, source.layer)):
        record.stamp = current_stamp(context, source, record.shown)
    with suppress(OSError):
        for path, (name, each) in zip(list(record.places), staged.items(), strict=True):
            moved |= _move(system.encode_path(folder) + b"/" + name, disk.prefix + path)
            record.places[path] = each
        # Last, since a file that has moved has a new ctime under each of its names.
        for path, each in record.places.items():
            for inner in moved & each.rows.keys() if moved else ():
                old, whole = each.rows[inner], join(path, inner)
                found = disk.finish(whole, old.wanted_mode, old.mtime * _SECOND_NS)
                each.rows[inner] = disk.row(
                    whole, found, old.digest, False, old.wanted_mode, old.version
                )
            found = disk.status(path)
            each.set_top(disk.row(path, found, 0, False, disk.mode(path, found)))
            context.newest_ns = max(context.newest_ns, found.st_ctime_ns)
        return True
    return False


def _move(staged: bytes, place: bytes) -> set[bytes]:
    """Move a folder whole, or else entry by entry. Returns the paths whose rows that outdates."""
    with suppress(OSError):  # Not on Windows, nor over a folder with nested packages.
        system.move(staged, place)
        return set()
    names = system.list_folder(staged)
    for name in names:
        system.move(staged + b"/" + name, place + b"/" + name)
    return {b"", *names}


def discard_leftovers(store: Store) -> None:
    """Delete the staging folders that a kill has left."""
    for home in _staging_parents(store):
        for name in os.listdir(home):
            if name.startswith(_FOLDER_PREFIX):
                _discard(os.path.join(home, name))


def _staging_parents(store: Store) -> list[str]:
    top = [os.path.join(store.copy, "node_modules")] if store.in_place else []
    return list(filter(os.path.isdir, [store.folder, *top]))


def _size(job: Job) -> int:
    with suppress(OSError):
        return os.path.getsize(job.source.path or "")
    return 0


def _discard(folder: str) -> None:
    """Renamed first, so that a worker that still writes there fails, and never ends with a gap."""
    with suppress(OSError):
        os.rename(folder, folder + "~")
        system.remove_tree(folder + "~")
