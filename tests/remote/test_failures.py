import errno
import os
import socket
import sys
import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import fsspec
import pytest

from tests.remote import serving
from tests.remote.clones import PLAIN, cached, read, zip_name
from tests.support.mounts import eventually
from zipoverlay import OverlayFS, ZipOverlayError
from zipoverlay.remote import download

LIMIT = 100_000
TOO_MUCH = b"PK" + bytes(LIMIT)
# The reply, what the message says of it, and how many requests it is worth.
FAULTS = {
    "404": (serving.status(404), "lacks it (404 Not Found)", 2),  # One under each name.
    "401": (serving.status(401), "401 Unauthorized; check ZIPOVERLAY_REMOTE_TOKEN", 1),
    "403": (serving.status(403), "lacks it or denies access (403 Forbidden)", 2),
    "501": (serving.status(501), "501 Not Implemented", 1),
    "522": (serving.status(522), "answered 522", 3),
    "long pause": (serving.status(429, Retry_After="3600"), "asked for a pause", 1),
    "unreadable pause": (serving.status(429, Retry_After="soon"), "429 Too Many Requests; ", 3),
    "503": (serving.status(503), "503 Service Unavailable", 3),
    "silence": (serving.held, "timed out", 3),
    "stall": (serving.held_halfway, "timed out", 3),
    "trickle": (serving.trickled, "timed out", 3),
    "trickled header": (serving.trickled_header, "timed out", 3),
    "hang-up": (serving.hung_up, "connection was cut", 3),
    "cut": (serving.cut, "connection was cut", 3),
    "cut with no length": (serving.cut_unsized, "connection was cut", 3),
    "announced oversize": (serving.announced_huge, "larger than 100,000 bytes", 1),
    "oversize with no length": (serving.instead(TOO_MUCH, serving.unsized), "larger than", 1),
    "oversize once decoded": (serving.instead(TOO_MUCH, serving.gzipped), "larger than", 1),
    "false encoding": (lambda h, data: h.send(data, Content_Encoding="gzip"), "Encoding", 1),
    "login page": (serving.instead(b"<html>"), "not a zip", 1),
    "mismatch": (serving.altered, "does not match the checksum in yarn.lock", 1),
    "redirect loop": (serving.redirect(""), "redirects without end", 11),
}


@pytest.mark.parametrize(("reply", "cause", "count"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_eio_and_leaves_nothing(project, server, monkeypatch, reply, cause, count):
    monkeypatch.setenv("ZIPOVERLAY_REMOTE_MAX_BYTES", str(LIMIT))
    if cause == "timed out":
        monkeypatch.setenv("ZIPOVERLAY_REMOTE_TIMEOUT", "0.15")
    server.reply = reply
    with pytest.raises(ZipOverlayError) as caught:
        read(project, server.url)
    assert caught.value.errno == errno.EIO
    assert str(caught.value).startswith(f"cannot fetch plain@1.0.0 from {server.url}: ")
    assert cause in str(caught.value)
    eventually(lambda: len(server.requests) == count)
    assert cached(project) == []


def test_a_retry_can_succeed(project, server):
    server.script = [serving.status(503), serving.cut]
    assert read(project, server.url) == PLAIN
    assert server.names() == cached(project) * 3


@pytest.fixture
def clock(monkeypatch):
    """The time that downloads see, which passes only as they sleep."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(download, "time", clock)
    return clock


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(project, server, clock, as_date):
    def throttle(handler, data):
        pause = formatdate(time.time() + 50, usegmt=True) if as_date else "50"
        handler.send(b"", 503, Retry_After=pause)

    server.script = [throttle]
    assert read(project, server.url) == PLAIN
    assert len(server.requests) == 2 and 30 < clock.now <= 50


def test_a_long_pause_holds_back_every_zip_but_not_for_ever(project, server, clock):
    server.script = [serving.status(429, Retry_After="86400")]
    with OverlayFS.for_project(project.root, remote=server.url) as fs:
        for name in ("plain", "host", "plain"):
            with pytest.raises(OSError, match="429 Too Many Requests and asked for a pause"):
                (fs.package(name) / "index.js").read_bytes()
        assert (len(server.requests), clock.now) == (1, 0)
        clock.now = 300
        assert (fs.package("plain") / "index.js").read_bytes() == PLAIN


@pytest.mark.parametrize("absent", [403, 404, 410])
def test_the_other_name_is_tried_however_the_server_says_no(project, server, served, absent):
    name = zip_name(served)
    (served / name).rename(served / f"{name.rpartition('-')[0]}-10c0.zip")
    server.absent = absent
    assert read(project, server.url) == PLAIN
    assert cached(project) == [name]


def test_the_other_name_is_tried_where_fsspec_denies_access(project, served, monkeypatch):
    name, memory = zip_name(served), fsspec.filesystem("memory")

    def only_other_name(path, *_, **__):
        if not path.endswith("-10c0.zip"):
            raise PermissionError("Forbidden")
        return open(served / name, "rb")

    monkeypatch.setattr(type(memory), "open", staticmethod(only_other_name))
    assert read(project, "memory://bucket") == PLAIN


def test_a_denial_is_not_hidden_by_the_other_names_404(project, server):
    server.script = [serving.status(403)]
    with pytest.raises(OSError, match=r"403 Forbidden.*ZIPOVERLAY_REMOTE_TOKEN"):
        read(project, server.url)


def test_after_a_failure_each_read_asks_again_but_only_once(project, server):
    server.reply = serving.status(503)
    with OverlayFS.for_project(project.root, remote=server.url) as fs:
        file = fs.package("plain") / "index.js"
        for count in (3, 4, 5):
            with pytest.raises(OSError, match="503"):
                file.exists()
            assert len(server.requests) == count
        server.reply, server.script = serving.whole, [serving.cut]
        assert b"host" in (fs.package("host") / "index.js").read_bytes(), (
            "others keep their retries"
        )
        assert file.read_bytes() == PLAIN


def test_a_slow_remote_gets_its_full_time_again(project, server, monkeypatch):
    monkeypatch.setattr(download, "_OPEN_TIMEOUT_SECONDS", 0.01)
    server.script, server.reply = [serving.status(503)] * 3, serving.held
    with OverlayFS.for_project(project.root, remote=server.url) as fs:
        file = fs.package("plain") / "index.js"
        for cause in ("503", "timed out"):
            with pytest.raises(OSError, match=cause):
                file.read_bytes()
        clock = download.time.monotonic
        monkeypatch.setattr(download.time, "monotonic", lambda: clock() + download._OPEN_SECONDS)
        threading.Timer(0.1, server.released.set).start()
        assert file.read_bytes() == PLAIN


def test_a_closed_port(project, served):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(OSError, match=r"cannot be reached \(Connection refused\)"):
            read(project, f"http://127.0.0.1:{reserved.getsockname()[1]}")


def test_a_cache_that_cannot_be_written(project, served):
    project.cache.write_text("in the way")
    with (
        OverlayFS.for_project(project.root, remote=served) as fs,
        pytest.raises(OSError, match=r"cache cannot take it \(Not a directory\)"),
    ):
        fs.listdir(zip_name(served))


def test_with_no_nameless_files_the_zip_still_lands_alone(project, served, monkeypatch):
    real_open = os.open

    def open_as_on_nfs(path, flags, *arguments, **options):
        if sys.platform == "linux" and flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")
        return real_open(path, flags, *arguments, **options)

    monkeypatch.setattr(os, "open", open_as_on_nfs)
    assert read(project, served) == PLAIN
    assert cached(project) == [zip_name(served)]
    assert project.zip_of("plain").stat().st_mode & 0o777 == 0o644
