"""`OverlayFS` beside `os`, `zipfile` and fsspec's zip filesystem."""

import functools
import zipfile
from contextlib import ExitStack, closing

import pytest
from fsspec.implementations.zip import ZipFileSystem

from bench import micro, workspace
from bench.readers import FSSPEC, READERS, ZIPFILE, call_all, small_files
from bench.results import DISK, OURS, Row, Target
from zipoverlay import OverlayFS

CONTENDERS = list(READERS)


def stat(settings):
    return _rows("test_stat", settings, [Target(1, DISK)])


def read(settings):
    return _rows("test_read", settings, [Target(0.5, ZIPFILE), Target(0.5, DISK)])


def open_large(settings):
    return _rows("test_open", settings, [Target(0.35, ZIPFILE)])


def _rows(test, settings, targets):
    workspace.unzipped()
    for zips in settings.zips:
        workspace.project(zips)
    for work, samples in micro.run(f"{__file__}::{test}", settings).items():
        yield Row(work, samples, targets)


@pytest.fixture(scope="module")
def readers():
    with ExitStack() as stack:
        yield functools.cache(lambda name, zips: stack.enter_context(READERS[name](zips)))


def _setup(reader, operation, forget):
    def setup():
        if forget:
            reader.forget()
        return (reader.calls(operation, small_files()),), {}

    return setup


@pytest.mark.parametrize("time", ["first", "repeated"])
def test_stat(measure, readers, contender, zips, time):
    reader = readers(contender, zips)
    measure(
        f"`stat` of a zip's file, {time}, {zips}",
        call_all,
        setup=_setup(reader, "stat", forget=time == "first"),
        per=len(small_files()),
        evidence=lambda results: [reader.size(each) for each in results],
    )


def test_read(measure, readers, contender, zips):
    setup = _setup(readers(contender, zips), "read", forget=True)
    measure(f"`read_bytes` of {len(small_files()):,} small files, {zips}", call_all, setup=setup)


def test_open(measure, contender, zips):
    if contender == DISK:
        pytest.skip("it has no archive to open")
    archive, files = max(workspace.listing().items(), key=lambda item: len(item[1]))
    path, name = workspace.archives(zips)[archive], list(files)[len(files) // 2]
    with zipfile.ZipFile(path) as opened:
        entries = len(opened.infolist())

    with workspace.scratch() as scratch, ExitStack() as stack:
        keep, inner = stack.enter_context, f"{path.name}/{name}"
        open_and_read = {
            OURS: lambda: keep(OverlayFS(path.parent, scratch / "overlay")).read_bytes(inner),
            ZIPFILE: lambda: keep(zipfile.ZipFile(path)).read(name),
            FSSPEC: lambda: keep(closing(ZipFileSystem(str(path)))).cat_file(name),
        }
        work = f"open the {entries:,}-entry archive and read a file, {zips}"
        measure(work, open_and_read[contender], setup=stack.close, repeats=3)
