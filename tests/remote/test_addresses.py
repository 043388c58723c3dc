import base64
import sys
import traceback

import fsspec
import pytest
import trustme

from tests.remote import serving
from tests.remote.clones import PLAIN, cached, read, zip_name
from tests.remote.serving import Server
from zipoverlay import OverlayFS, ZipOverlayError
from zipoverlay.remote.address import Remote
from zipoverlay.remote.web import WebTransport


@pytest.fixture
def secure(served, tmp_path):
    """An HTTPS server, whose authority is in `ca.pem`."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Server(served, authority.issue_cert("127.0.0.1")) as started:
        yield started


def authorizations(server):
    return [request.headers.get("Authorization") for request in server.requests]


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


@pytest.mark.parametrize("reply", [serving.whole, serving.unsized, serving.gzipped])
def test_the_zip_arrives_as_it_is(project, server, served, reply):
    server.reply = reply
    assert read(project, server.url) == PLAIN
    assert project.zip_of("plain").read_bytes() == (served / zip_name(served)).read_bytes()


def test_one_connection_serves_many_zips(project, server):
    with OverlayFS.for_project(project.root, remote=server.url) as fs:
        assert {tuple(fs.listdir(name)) for name in fs.listdir()} == {("node_modules",)}
    assert len(server.requests) == 5
    assert len({request.port for request in server.requests}) == 1


def test_a_name_is_quoted(server, served):
    name = "@a-b c+d#e?f%41é.zip"
    (served / name).write_bytes(b"found")
    source = WebTransport(Remote(f"{server.url}/a%20b/"))
    assert b"".join(source.read(name.encode())) == b"found"
    assert server.requests[0].target == "/a%20b/@a-b%20c%2Bd%23e%3Ff%2541%C3%A9.zip"


def test_secrets_in_the_url_reach_the_server_and_no_message(project, server):
    url = f"http://me:hunter%2F2@{server.address}/cache/?sig=hunter%2B3"
    for reply in (serving.status(403), serving.hung_up, serving.redirect("//[hunter")):
        server.reply = reply
        with pytest.raises(OSError) as caught:
            read(project, url)
        assert f"from {server.url}/cache: " in str(caught.value)
        assert "hunter" not in "".join(traceback.format_exception(caught.value))
    server.reply = serving.whole
    assert read(project, url) == PLAIN
    assert server.requests[-1].target == f"/cache/{cached(project)[0]}?sig=hunter%2B3"
    assert set(authorizations(server)) == {basic("me:hunter/2")}


def test_the_token_follows_a_redirect_only_within_its_server(project, server, served, monkeypatch):
    monkeypatch.setenv("ZIPOVERLAY_REMOTE_TOKEN", "hunter2\n")
    with Server(served) as other:
        server.script = [serving.redirect("/moved"), serving.redirect(other.url)]
        assert read(project, server.url) == PLAIN
    server.script = [serving.redirect(server.url.replace("127.0.0.1", "localhost"))]
    assert read(project, server.url, "host")
    assert authorizations(server) == ["Bearer hunter2"] * 3 + [None]
    assert authorizations(other) == [None]


@pytest.mark.parametrize(
    ("token", "in_url", "sent"),
    [
        ("hunter2", "", "Bearer hunter2"),
        ("", "me:%E2%82%AC@", basic("me:€")),
        ("", "hunter2@", basic("hunter2:")),
        ("", "", basic("net:rc")),
    ],
)
def test_netrc_only_stands_in_for_missing_credentials(
    project, server, served, tmp_path, monkeypatch, token, in_url, sent
):
    (tmp_path / "netrc").write_text("default login net password rc\n")
    monkeypatch.setenv("ZIPOVERLAY_REMOTE_TOKEN", token)
    with Server(served) as other:
        server.script = [serving.redirect("/moved"), serving.redirect(other.url)]
        assert read(project, f"http://{in_url}{server.address}") == PLAIN
    assert (authorizations(server), authorizations(other)) == ([sent] * 2, [basic("net:rc")])


def test_https(project, secure, server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login net password rc\n")
    monkeypatch.setenv("ZIPOVERLAY_REMOTE_TOKEN", "hunter2")
    with pytest.raises(OSError, match=r"certificate is not trusted .* SSL_CERT_FILE"):
        read(project, secure.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    with pytest.raises(OSError, match="certificates are missing"):
        read(project, secure.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert read(project, secure.url) == PLAIN

    secure.reply = serving.redirect(server.url)
    assert read(project, secure.url, "host")
    assert (authorizations(secure), authorizations(server)) == (["Bearer hunter2"] * 2, [None])


def test_a_proxy(project, server, served, monkeypatch):
    with Server(served) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert read(project, server.url) == PLAIN
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert read(project, server.url, "host")
        monkeypatch.delenv("NO_PROXY")
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)  # It opens no tunnels.
        with pytest.raises(OSError, match="the proxy failed"):
            read(project, f"https://{server.address}", "plugin")
    assert [each.target for each in proxy.requests] == [f"{server.url}/{zip_name(served)}"]
    assert server.names() == [zip_name(served, "host")]


def test_no_proxy_holds_after_a_redirect(project, server, served, monkeypatch):
    with Server(served) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", "localhost")
        proxy.script = [serving.redirect(server.url.replace("127.0.0.1", "localhost"))]
        assert read(project, server.url) == PLAIN
    assert len(proxy.requests) == len(server.requests) == 1


def test_folders_and_fsspec_urls(project, served, tmp_path):
    folder = served.rename(tmp_path / "a b")
    assert read(project, folder) == PLAIN
    assert b"host" in read(project, folder.as_uri(), "host")
    bucket, name = f"memory://{tmp_path.name}", zip_name(folder, "plugin")
    with pytest.raises(OSError, match="the remote lacks it"):
        read(project, bucket, "plugin")
    fsspec.filesystem("memory").pipe(f"{bucket}/{name}", (folder / name).read_bytes())
    assert b"require" in read(project, bucket, "plugin")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:hunter2@localhost:8/a/?sig=hunter2#x", "https://localhost:8/a"),
        ("https://hunter2@localhost", "https://localhost"),
        ("https://localhost:8?sig=a@hunter2", "https://localhost:8"),
        ("https://localhost?sig=a:b@hunter2", "https://localhost"),
        ("http://localhost:8/@team/cache", "http://localhost:8/@team/cache"),
        ("memory://key:hun/ter2@bucket/cache", "memory://bucket/cache"),
    ],
)
def test_how_a_remote_is_shown(url, shown):
    assert str(Remote(url)) == shown
    assert "hunter2" not in repr(Remote(url))


@pytest.mark.parametrize(
    ("url", "settings", "words"),
    [
        ("localhost/cache", {}, "localhost/cache is not a folder"),
        ("me:hunter2@localhost/cache", {}, "not a folder"),
        ("me:hunter2@localhost/cache?next=https://localhost", {}, "not a folder"),
        ("htps://me:hunter2@localhost", {}, "htps:// is no known kind"),
        ("https://me:hunter2/x@localhost", {}, "no valid host and port"),
        ("http://", {}, "no valid host and port"),
        ("file://cache/zips", {}, "cannot name a host"),
        ("http://localhost", {"TOKEN": "hunter2\nmore"}, "HTTP cannot carry"),
        ("http://localhost", {"TIMEOUT": "5s"}, "a number above 0"),
        ("http://localhost", {"MAX_BYTES": "nan"}, "a number above 0"),
    ],
)
def test_bad_settings_are_refused_at_once(monkeypatch, url, settings, words):
    for name, value in settings.items():
        monkeypatch.setenv(f"ZIPOVERLAY_REMOTE_{name}", value)
    with pytest.raises(ZipOverlayError, match=words) as caught:
        Remote(url)
    assert "hunter2" not in str(caught.value)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(ZipOverlayError, match="its extra `fsspec`"):
        Remote("memory://bucket")
