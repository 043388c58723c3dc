"""Renaming the largest package's folder, which copies all of it into the overlay."""

import os
import time
from collections import defaultdict
from pathlib import Path

from bench import processes, workspace
from bench.results import OURS, Evidence, Row, Target, digest, turns
from zipoverlay import OverlayFS

UNZIP = "unzip"
EDITED = "after an edit in it"


def run(settings):
    name, files = max(workspace.listing().items(), key=lambda item: len(item[1]))
    inner = os.path.commonpath(list(files))
    for zips in settings.zips:
        archive = workspace.archives(zips)[name]
        evidence, samples = Evidence(), defaultdict(list)
        for contender in turns([OURS, UNZIP, EDITED], settings.rounds):
            with workspace.scratch() as folder:
                os.sync()  # Or the rename would pay for the last contender's writes.
                if contender == UNZIP:
                    seconds = processes.timed([UNZIP, "-q", archive], cwd=folder).seconds
                    made = folder / inner
                else:
                    edited = next(iter(files)) if contender == EDITED else None
                    seconds = _rename(archive, inner, folder, edited)
                    made = folder / archive.name / f"{inner}-moved"
                samples[contender].append(seconds)
                evidence.add(contender, _contents(made))
        work = f"rename a folder of {len(files):,} files, {zips}"
        yield Row(work, {each: samples[each] for each in (OURS, UNZIP, EDITED)}, [Target(2, UNZIP)])


def _rename(archive, inner, overlay, edited):
    with OverlayFS(archive.parent, overlay) as fs:
        if edited:
            fs.utime(f"{archive.name}/{edited}")
        started = time.perf_counter()
        fs.rename(f"{archive.name}/{inner}", f"{archive.name}/{inner}-moved")
        return time.perf_counter() - started


def _contents(top):
    files = filter(Path.is_file, top.rglob("*"))
    return [f"{path.relative_to(top)} {digest(path.read_bytes())}" for path in files]
