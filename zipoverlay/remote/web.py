"""The transport for HTTP and HTTPS."""

import base64
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from http.client import responses
from urllib.parse import quote, unquote_to_bytes, urlsplit

import requests
import urllib3.exceptions
from requests.adapters import HTTPAdapter
from requests.utils import get_netrc_auth

from zipoverlay import __version__
from zipoverlay.remote import transport
from zipoverlay.remote.address import TOKEN, Remote
from zipoverlay.remote.transport import Absent, Chunks, Failure, Forbidden

_CHUNK_BYTES = 1 << 18
_MOST_REDIRECTS = 10
_MOST_IDLE_CONNECTIONS = 32
# An unknown 5xx counts as 500 (RFC 9110), and CDNs have several. The two left out never get better.
_TRANSIENT_STATUSES = frozenset((408, 425, 429, *range(500, 600))) - {501, 505}


class _Session(requests.Session):
    """Follows redirects with less trust in the environment than requests has."""

    def rebuild_auth(self, request: requests.PreparedRequest, response: requests.Response) -> None:
        """requests would go on to put the entry of `.netrc` in place of the user's credentials."""
        before, after = response.url, request.url or ""
        if self.should_strip_auth(before, after):  # type: ignore[no-untyped-call]
            request.headers.pop("Authorization", None)
        is_downgrade = before.startswith("https:") and not after.startswith("https:")
        if "Authorization" not in request.headers and not is_downgrade:
            request.prepare_auth(get_netrc_auth(after))

    def rebuild_proxies(self, request: requests.PreparedRequest, proxies: object) -> dict[str, str]:
        """requests would keep the first address's proxy, even for a host in NO_PROXY."""
        found: dict[str, str] = super().rebuild_proxies(request, {})  # type: ignore[no-untyped-call]
        return found


def _authorization(remote: Remote) -> str | None:
    """Left to itself, requests ranks `.netrc` above the URL, and drops a name with no password."""
    if remote.token:
        return f"Bearer {remote.token}"
    url = urlsplit(remote.location)
    if not (url.username or url.password):
        return None
    pair = b":".join(unquote_to_bytes(part or "") for part in (url.username, url.password))
    return f"Basic {base64.b64encode(pair).decode()}"


class WebTransport:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._base = urlsplit(remote.location)
        self._session = session = _Session()
        if authorization := _authorization(remote):
            session.headers["Authorization"] = authorization
            session.auth = lambda request: request  # Keeps requests from finding its own.
        session.max_redirects = _MOST_REDIRECTS
        session.headers["User-Agent"] = f"zipoverlay/{__version__}"
        # Yarn 4 stores its entries uncompressed, so this can save three quarters of the bytes.
        session.headers["Accept-Encoding"] = "gzip"
        session.hooks["response"].append(_drop_body_of_redirect)
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(pool_maxsize=_MOST_IDLE_CONNECTIONS))

    def read(self, name: bytes) -> Chunks:
        remote = self._remote
        path = f"{self._base.path.rstrip('/')}/{quote(name, safe='@')}"
        url = self._base._replace(path=path, fragment="").geturl()
        try:
            with self._session.get(
                url, stream=True, timeout=remote.timeout, verify=remote.certificates or True
            ) as response:
                _require_success(response)
                transport.require_allowed_size(remote, response.raw.length_remaining or 0)
                # `read1` returns whatever has come, so a reader that gives up is noticed at once.
                while chunk := response.raw.read1(_CHUNK_BYTES, decode_content=True):
                    yield chunk
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise _explain(error) from None

    def close(self) -> None:
        self._session.close()


def _drop_body_of_redirect(response: requests.Response, **_: object) -> None:
    """requests would read it into memory, however long it is."""
    if response.is_redirect and response.raw.length_remaining != 0:
        response.close()


def _require_success(response: requests.Response) -> None:
    status = response.status_code
    if status == 200:
        return
    answer = f"{status} {responses.get(status, '')}".rstrip()
    if status in (404, 410):
        raise Absent(answer)
    if status == 403:
        raise Forbidden(answer, TOKEN)
    if status == 401:
        raise Failure(f"the server answered {answer}; check {TOKEN}", general=True)
    if status == 407:
        raise Failure(f"the proxy answered {answer}; check HTTP_PROXY", general=True)
    if status in _TRANSIENT_STATUSES and (pause := response.headers.get("Retry-After")):
        with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
            text = f"the server answered {answer} and asked for a pause; try again later"
            seconds = urllib3.Retry().parse_retry_after(pause)
            raise Failure(text, transient=True, general=True, pause=seconds)
    raise Failure(
        f"the server answered {answer}; check the remote, and try again",
        transient=status in _TRANSIENT_STATUSES,
    )


def _explain(error: Exception) -> Failure:
    """The errors' own texts quote the URL, and so only their types and codes are used."""
    chain = list(_causes(error))

    def among(*types: type[BaseException]) -> bool:
        return any(isinstance(each, types) for each in chain)

    inner = chain[-1]
    reason = inner.strerror if isinstance(inner, OSError) and inner.strerror else "no connection"
    if isinstance(inner, ssl.SSLCertVerificationError):
        return Failure(
            f"its certificate is not trusted ({inner.verify_message}); "
            "name the authority's file in SSL_CERT_FILE",
            general=True,
        )
    if among(requests.exceptions.ProxyError):
        text = f"the proxy failed ({reason}); check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"
        return Failure(text, transient=True, general=True)
    if among(TimeoutError):
        return transport.timed_out(general=isinstance(error, requests.Timeout))
    if among(urllib3.exceptions.NewConnectionError, socket.gaierror):
        text = f"the server cannot be reached ({reason}); check the URL and the network"
        return Failure(text, transient=True, general=True)
    if among(requests.TooManyRedirects):
        return Failure("the server redirects without end; check the URL")
    if among(urllib3.exceptions.DecodeError):
        return Failure("the reply's Content-Encoding is wrong; check the server's settings")
    if among(urllib3.exceptions.ProtocolError, ConnectionError, ssl.SSLEOFError):
        return transport.cut_short()
    if isinstance(inner, ssl.SSLError):
        text = f"TLS failed ({inner.reason}); check the URL's scheme and SSL_CERT_FILE"
        return Failure(text, general=True)
    if type(error) is OSError:  # How requests reports a missing bundle.
        return Failure("the trusted certificates are missing; check SSL_CERT_FILE", general=True)
    return Failure(f"the request failed ({type(error).__name__}); check the URL and the proxy")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
