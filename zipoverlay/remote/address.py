"""Where a remote is, and the settings for reaching it."""

import math
import os
import re
from typing import Literal
from urllib.parse import unquote, urlsplit

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError

TOKEN = "ZIPOVERLAY_REMOTE_TOKEN"
TIMEOUT = "ZIPOVERLAY_REMOTE_TIMEOUT"
MAX_BYTES = "ZIPOVERLAY_REMOTE_MAX_BYTES"
AHEAD = "ZIPOVERLAY_REMOTE_AHEAD"

_DEFAULT_TIMEOUT_SECONDS = 15
_LONGEST_TIMEOUT_SECONDS = 86400
_DEFAULT_MAX_BYTES = 1 << 30
_CERTIFICATES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")
# The first choice is for a password with a bare slash in it, as cloud keys have.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^/?#@:\[]*:(?!\d+[/?#]).*@|[^/?#]*@)", re.DOTALL)
_QUERY = re.compile(r"[?#].*", re.DOTALL)


class Remote:
    """A checked address. Paths are made absolute now, because a server leaves the folder."""

    def __init__(self, given: str, *, allow_unverified: bool = False) -> None:
        self.kind: Literal["web", "folder", "fsspec"]
        #: With its secrets: for a transport, and for nothing else.
        self.location: str
        scheme, is_url, _ = given.strip().partition("://")
        # With an @ or a ? before it, a `://` is part of a secret in a URL that lacks its scheme.
        if not is_url or re.search("[@?]", scheme):
            self.kind, self.location = "folder", _folder(given)
        elif scheme.lower() == "file":
            self.kind, self.location = "folder", _folder(_path_of(given.strip()))
        elif scheme.lower() in ("http", "https"):
            self.kind, self.location = "web", _web(given.strip())
        else:
            self.kind, self.location = "fsspec", _fsspec(given.strip())
        self.allow_unverified = allow_unverified
        self.timeout = min(_positive(TIMEOUT, _DEFAULT_TIMEOUT_SECONDS), _LONGEST_TIMEOUT_SECONDS)
        self.max_bytes = int(_positive(MAX_BYTES, _DEFAULT_MAX_BYTES))
        self.ahead = os.environ.get(AHEAD, "").strip().lower() not in ("0", "false", "no", "off")
        self.token = _token() if self.kind == "web" else None
        certificates = next(filter(None, map(os.environ.get, _CERTIFICATES)), None)
        self.certificates = certificates and os.path.abspath(certificates)

    def __str__(self) -> str:
        """The address without credentials or query."""
        if self.kind == "folder":
            return self.location
        return _QUERY.sub("", _CREDENTIALS.sub("", self.location)).removesuffix("/")


def _folder(path: str) -> str:
    if not os.path.isdir(path):
        # A URL that lacks its scheme ends up here, with its secrets.
        shown = "" if re.search("[@?]", path) else f" {path}"
        raise ZipOverlayError(
            f"the remote{shown} is not a folder: name a copy of a Yarn cache, "
            "or give a URL that starts with https://"
        )
    return os.path.realpath(path)


def _path_of(url: str) -> str:
    host, slash, path = url.partition("://")[2].partition("/")
    if host not in ("", "localhost"):
        raise ZipOverlayError("a file:// remote cannot name a host: write file:///absolute/path")
    return system.from_portable(unquote(slash + path, errors="surrogateescape"))


def _web(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid:
        raise ZipOverlayError(
            "the remote's URL has no valid host and port: write it as https://host/folder, "
            "with any password percent-encoded"
        )
    return url


def _fsspec(url: str) -> str:
    protocol = re.split("::|://", url)[0]
    try:
        import fsspec
    except ImportError:
        raise ZipOverlayError(
            f"a {protocol}:// remote needs fsspec: use an https:// address, "
            "or install zipoverlay for Python with its extra `fsspec`"
        ) from None
    try:
        fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        raise ZipOverlayError(f"a {protocol}:// remote needs another package: {error}") from None
    except ValueError:
        raise ZipOverlayError(
            f"{protocol}:// is no known kind of remote: use https://, a folder or an fsspec URL"
        ) from None
    return url


def _positive(variable: str, default: float) -> float:
    text = os.environ.get(variable)
    try:
        number = float(text or default)
    except ValueError:
        number = 0
    if not 0 < number < math.inf:
        raise ZipOverlayError(f"{variable} is {text!r}: set it to a number above 0, or unset it")
    return number


def _token() -> str | None:
    token = os.environ.get(TOKEN, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise ZipOverlayError(
            f"{TOKEN} has a character that HTTP cannot carry: set it to the token alone"
        )
    return token or None
