"""A static file server on loopback, whose replies a test can script."""

import gzip
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

# Bounds whatever a reply waits for or repeats, should a test fail to stop it.
PATIENCE_SECONDS = 30


class Request(NamedTuple):
    target: str
    name: str
    headers: dict[str, str]
    port: int


class Server:
    """Serves `folder` at any path. It is a proxy too, for a test that calls it one."""

    def __init__(self, folder, certificate=None):
        self.folder = folder
        self.requests = []
        #: How to answer the next requests, and then all others.
        self.script = []
        self.reply = whole
        #: The status for a file that is not there.
        self.absent = 404
        self.released = threading.Event()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        if certificate is not None:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
        self.address = f"127.0.0.1:{self._http.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.address}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._http.shutdown()
        self._http.server_close()

    def names(self):
        return [request.name for request in self.requests]


class _Http(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """Clients hang up on bad replies, as they should."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.owner = owner = self.server.owner
        self.name = unquote(urlsplit(self.path).path.rpartition("/")[2])
        request = Request(self.path, self.name, dict(self.headers), self.client_address[1])
        owner.requests.append(request)
        reply = owner.script.pop(0) if owner.script else owner.reply
        try:
            data = (owner.folder / self.name).read_bytes()
        except FileNotFoundError:
            reply, data = status(owner.absent), b""
        with suppress(ConnectionError):
            reply(self, data)

    def send(self, data, code=200, *, sized=True, **headers):
        self.send_response(code)
        if sized:
            headers.setdefault("Content_Length", len(data))
        self.close_connection = headers.get("Content_Length") != len(data)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        """Keep requests out of the tests' output."""


def whole(handler, data):
    handler.send(data)


def unsized(handler, data):
    handler.send(data, sized=False)


def gzipped(handler, data):
    handler.send(gzip.compress(data), Content_Encoding="gzip")


def status(code, **headers):
    return lambda handler, data: handler.send(b"no", code, **headers)


def instead(other, reply=whole):
    return lambda handler, data: reply(handler, other)


def redirect(url):
    return lambda handler, data: handler.send(b"moved", 302, Location=f"{url}/{handler.name}")


def altered(handler, data):
    """Still a sound zip: only a time in its first header differs."""
    handler.send(data[:10] + bytes([data[10] ^ 1]) + data[11:])


def cut(handler, data):
    handler.send(data[: len(data) // 2], Content_Length=len(data))


def cut_unsized(handler, data):
    handler.send(data[: len(data) // 2], sized=False)


def hung_up(handler, data):
    handler.close_connection = True


def announced_huge(handler, data):
    handler.send(b"", Content_Length=1 << 40)


def held(handler, data):
    handler.owner.released.wait(PATIENCE_SECONDS)
    handler.send(data)


def held_halfway(handler, data):
    cut(handler, data)
    handler.owner.released.wait(PATIENCE_SECONDS)
    handler.wfile.write(data[len(data) // 2 :])


def trickled(handler, data):
    handler.send(b"", Content_Length=len(data))
    _drip(handler, data)


def trickled_header(handler, data):
    _drip(handler, b"HTTP/1.1 200 OK\r\nServer: " + b"x" * 1000)


def _drip(handler, data, pause=0.03):
    for byte in data[: int(PATIENCE_SECONDS / pause)]:
        handler.wfile.write(bytes([byte]))
        if handler.owner.released.wait(pause):
            break
    handler.close_connection = True
