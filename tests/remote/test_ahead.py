import os
from contextlib import closing

import pytest

from tests.remote import serving
from tests.remote.clones import PLAIN, cached, in_view, read, zip_name
from tests.server.sample import cli
from tests.support.graphs import graph_of
from tests.support.mounts import eventually
from zipoverlay.remote import ahead, fetcher
from zipoverlay.remote.address import Remote
from zipoverlay.yarn.project import Project

GRAPH = {
    "app@workspace:.": "a@1 alone@1 plugin@1#x lib@workspace:lib",
    "lib@workspace:lib": "alone@1 plugin@1#y",
    "a@1": "b@1 c@1 @types/t@1",
    "b@1": "deep@1",
    "deep@1": "a@1",
    "@types/t@1": "@types/u@1",
    "plugin@1#x": "^c@1 ^unmet",
    "plugin@1#y": "^c@2 ^lib@workspace:lib",
}


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("alone@1", ""),
        ("a@1", "b@1 c@1 deep@1"),
        ("@types/t@1", "@types/u@1"),
        ("plugin@1", "c@1 c@2"),
        ("unknown@1", ""),
    ],
)
def test_the_forecast(wanted, expected):
    graph = graph_of(GRAPH)
    paths = {p.archive: f"{p.name}@{p.version[0]}" for p in graph.packages.values() if p.archive}
    assert ahead.forecast(graph, paths, wanted) == expected.split()


def idle(running):
    return running._prefetches.workers == running._readers.workers == 0


def narrow(running):
    running._prefetches._width = running._readers._width = 1


@pytest.fixture
def fetch(project, server, served):
    """Fetches a package with its dependencies, which for `plugin` are both versions of `host`."""
    manifest = Project(project.root).read_manifest()
    with closing(fetcher.Fetcher(Remote(server.url), project.root)) as running:

        def fetch(name):
            running.fetch(manifest.archives[os.fsencode(zip_name(served, name))], manifest)

        fetch.fetcher = running
        yield fetch


def for_hosts(reply):
    return lambda handler, data: (reply if "host" in handler.name else serving.whole)(handler, data)


def test_no_reader_waits_behind_a_prefetch_and_none_is_fetched_twice(
    project, server, served, fetch
):
    narrow(fetch.fetcher)
    server.reply = for_hosts(serving.held)
    fetch("plugin")
    eventually(lambda: len(server.requests) == 2)
    fetch("plain")
    assert cached(project) == [zip_name(served), zip_name(served, "plugin")]
    server.released.set()
    fetch("host")
    eventually(lambda: idle(fetch.fetcher))
    assert sorted(server.names()) == cached(project) and len(cached(project)) == 4


def test_a_failed_prefetch_is_not_repeated_but_a_reader_retries(project, server, served, fetch):
    server.reply = for_hosts(serving.altered)
    for _ in range(2):
        fetch("plugin")
        eventually(lambda: idle(fetch.fetcher))
    assert len(server.requests) == 3
    server.reply = serving.whole
    fetch("host")
    assert zip_name(served, "host") in cached(project)


def test_prefetching_stops_when_the_remote_refuses_everything(server, fetch):
    narrow(fetch.fetcher)
    server.reply = for_hosts(serving.status(401))
    fetch("plugin")
    eventually(lambda: idle(fetch.fetcher))
    assert len(server.requests) == 2


def test_a_dropped_prefetch_never_lands_unless_a_reader_joined_it(project, server, served, fetch):
    server.reply = for_hosts(serving.held_halfway)
    fetch("plugin")
    eventually(lambda: len(server.requests) == 3)
    joined = fetch.fetcher.start(str(project.cache / zip_name(served, "host")))
    fetch.fetcher.close()
    server.released.set()
    assert joined.result(30)
    eventually(lambda: idle(fetch.fetcher))
    assert cached(project) == [zip_name(served, "host"), zip_name(served, "plugin")]


def test_the_library_fetches_only_what_it_reads(project, server, served):
    read(project, server.url, "plugin")
    assert server.names() == [zip_name(served, "plugin")]


@pytest.mark.parametrize(("setting", "count"), [("", 4), ("0", 2)])
def test_a_mount_fetches_ahead_unless_told_not_to(project, server, served, setting, count):
    cli(project, "mount", "--remote", server.url, env={"ZIPOVERLAY_REMOTE_AHEAD": setting})
    assert (in_view(project, served, "plugin") / "index.js").read_bytes()
    assert (in_view(project, served) / "index.js").read_bytes() == PLAIN
    eventually(lambda: len(cached(project)) == count)
    assert len(server.requests) == count
