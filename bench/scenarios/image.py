"""An exported EROFS image, newly mounted, beside the same export as a folder. It needs root."""

import os
from collections import defaultdict
from contextlib import contextmanager

from bench import workspace
from bench.processes import timed
from bench.results import DISK, OURS, BenchError, Evidence, Row, Target, digest, turns

_WORK = {
    # With the order, times and modes fixed, the two streams are the same bytes.
    "`tar`": ["tar", "--sort=name", "--format=gnu", "--mtime=@0", "--mode=0", "-cf", "-", "."],
    # Last, because Babel leaves a cache in the folder.
    "`node load.js`": ["node", "-r", "./loaded.js", "load.js"],
}


def run(settings):
    if os.geteuid() != 0:
        raise BenchError("only root can mount an image")
    with workspace.scratch() as scratch:
        sources = {OURS: scratch / "app.erofs", DISK: scratch / "app"}
        for source in sources.values():
            timed([workspace.ZIPOVERLAY, "export", source], workspace.project("stored"))
        timed(["sync", "--file-system", scratch])
        sizes = {name: [_disk_use(source)] for name, source in sources.items()}
        yield Row("EROFS image: size", sizes, unit="B")
        for work, command in _WORK.items():
            for state, prepare in (("cold", _evict), ("cached", _read)):
                seconds, evidence = defaultdict(list), Evidence()
                for name in turns(sources, settings.rounds):
                    prepare(sources[name])
                    with _as_folder(sources[name]) as folder:
                        done = timed(command, folder)
                    seconds[name].append(done.seconds)
                    output = done.output.replace(bytes(folder.resolve()), b"")
                    is_tar = command[0] == "tar"
                    evidence.add(name, [digest(output)] if is_tar else output.decode().splitlines())
                yield Row(f"EROFS image: first {work}, {state}", dict(seconds), [Target(1.2, DISK)])


@contextmanager
def _as_folder(source):
    if source.is_dir():
        yield source
        return
    point = source.with_name("mounted")
    point.mkdir(exist_ok=True)
    timed(["mount", "-t", "erofs", "-o", "loop,ro", source, point])
    try:
        yield point
    finally:
        timed(["umount", point])


def _files(source):
    return [path for path in (source, *source.rglob("*")) if path.is_file()]


def _evict(source):
    """Only the content: a folder's inodes stay cached, which is to its advantage."""
    for path in _files(source):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _read(source):
    for path in _files(source):
        path.read_bytes()


def _disk_use(source):
    return int(timed(["du", "-sB1", source]).output.split()[0])
