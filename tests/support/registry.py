"""An npm registry on loopback, so that tests get real Yarn zips with contents of their choosing."""

import io
import json
import tarfile
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support.zips import Symlink

# Yarn holds back versions that were published only recently.
PUBLISHED = "2020-01-01T00:00:00.000Z"


class Registry:
    """Serves what was published to it, and nothing else, for the length of a `with` block."""

    def __init__(self):
        self._versions = {}
        self._documents = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.documents = self._documents
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    def publish(self, name, version="1.0.0", files=None, *, tarball=None, **package_json):
        """Add a version, which becomes `latest`. Keywords are fields of its package.json.

        `files` maps paths to text, bytes or a `Symlink`, and a file that starts with `#!` is
        executable. The default is an index.js that exports the string `name@version`. `tarball` is
        an unusual path to serve it at, as private registries have.
        """
        fields = {"name": name, "version": version, **package_json}
        if files is None:
            files = {"index.js": f"module.exports = '{name}@{version}';\n"}
        self.publish_packed(pack({"package.json": json.dumps(fields), **files}), tarball)

    def publish_packed(self, data, tarball=None):
        """Like `publish`, for the bytes of an npm tarball."""
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            fields = json.load(tar.extractfile("package/package.json"))
        name, version = fields["name"], fields["version"]
        tarball = tarball or f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        self._documents[tarball] = data

        versions = self._versions.setdefault(name, {})
        versions[version] = {**fields, "dist": {"tarball": self.url + tarball}}
        self._documents[f"/{name}"] = json.dumps(
            {
                "name": name,
                "dist-tags": {"latest": version},
                "versions": versions,
                "time": dict.fromkeys(versions, PUBLISHED),
            }
        ).encode()


def pack(files):
    """The bytes of an npm tarball that holds `files`."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as tar:
        for path, content in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            if isinstance(content, Symlink):
                entry.type, entry.linkname = tarfile.SYMTYPE, content.target
                tar.addfile(entry)
                continue
            data = content.encode() if isinstance(content, str) else content
            entry.size = len(data)
            entry.mode = 0o755 if data.startswith(b"#!") else 0o644
            tar.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.documents.get(unquote(self.path))
        if body is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Keep requests out of the tests' output."""
