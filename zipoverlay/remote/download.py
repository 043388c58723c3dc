"""Getting one zip from the remote into the cache, with as many attempts as are worth making."""

import errno
import hashlib
import os
import threading
import time
import zipfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from zipoverlay import system
from zipoverlay.errors import StorageError, ZipOverlayError
from zipoverlay.remote.address import Remote
from zipoverlay.remote.checksums import Checksums, Expectation
from zipoverlay.remote.files import FileTransport
from zipoverlay.remote.pace import paced
from zipoverlay.remote.transport import (
    Absent,
    Failure,
    Forbidden,
    Throttled,
    Transport,
    cut_short,
    too_large,
)
from zipoverlay.yarn.lockfile import checksum_in_name, zip_prefix

#: The wait before each attempt after the first.
PAUSES_SECONDS = (0.2, 0.8)
# A circuit breaker. Failures are not cached, and Node asks a dozen times before it gives up. Once
# all attempts have failed the circuit is open: a download makes one attempt, with a short timeout.
_OPEN_SECONDS = 30
_OPEN_TIMEOUT_SECONDS = 2
_EVERY_ZIP = b""
# Of the pause that a remote asks for: the most that a download waits, and the most that is kept.
_LONGEST_WAIT_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 300

# Whatever the umask, as Yarn has it.
_ZIP_MODE = 0o644
_GITIGNORE = b"/.gitignore\n*.flock\n*.tmp\n"


class FetchError(StorageError):
    """A download has failed."""

    absent = False
    """Whether the remote answered that it has no such zip, or none for us."""
    general = False
    """Whether any other download would probably fail too."""


class _Job(NamedTuple):
    wanted: Expectation
    path: str
    is_dropped: Callable[[], bool]

    def require_needed(self) -> None:
        if self.is_dropped():
            raise Failure("it is no longer needed")


class Downloader:
    """Threads may share one."""

    def __init__(self, remote: Remote, root: Path, *, umask: int, connections: int) -> None:
        self._remote = remote
        self._root = root
        self._umask = umask
        self._connections = connections
        self.checksums = Checksums(root)
        self._lock = threading.Lock()
        self._transport: Transport | None = None
        self._open_until: dict[bytes, float] = {}
        #: When the pause that the remote last asked for ends, and its answer then.
        self._pause: tuple[float, Throttled] | None = None
        #: Whether the remote last had a zip under its other name.
        self._renamed = False

    def download(self, path: str, is_dropped: Callable[[], bool]) -> int:
        """Returns the size of the zip, or 0 if it turns out to be there.

        Once `is_dropped` says so, it fails at its next step, and leaves the cache as it is.
        """
        if os.path.exists(path):
            return 0
        name = os.fsencode(os.path.basename(path))
        wanted = Expectation(name, None, self._remote.allow_unverified)
        try:
            wanted = wanted._replace(entry=self.checksums.entries().get(zip_prefix(name)))
            wanted.require_checkable()
            return self._retry(_Job(wanted, path, is_dropped))
        except (Failure, ZipOverlayError, OSError) as cause:
            text = str(cause)
            if not isinstance(cause, Failure | ZipOverlayError):
                text = (
                    f"{os.path.dirname(path)} cannot take it ({cause.strerror}); "
                    "make that a writable folder with room in it"
                )
            error = FetchError(
                errno.EIO, f"cannot fetch {wanted.label} from {self._remote}: {text}"
            )
            error.absent = isinstance(cause, Absent | Forbidden)
            error.general = cause.general if isinstance(cause, Failure) else True
            raise error from None

    def close(self) -> None:
        if self._transport is not None:
            self._transport.close()

    def _retry(self, job: _Job) -> int:
        open_until, keys = self._open_until, (job.wanted.name, _EVERY_ZIP)
        is_open = any(open_until.get(key, 0) > time.monotonic() for key in keys)
        pauses = [] if is_open else list(PAUSES_SECONDS)
        timeout = self._remote.timeout
        if is_open:
            timeout = min(timeout, _OPEN_TIMEOUT_SECONDS)
        while True:
            self._wait_for_retry_after(_OPEN_TIMEOUT_SECONDS if is_open else _LONGEST_WAIT_SECONDS)
            try:
                size = self._attempt(job, timeout)
            except Failure as failure:
                if isinstance(failure, Throttled):
                    end = time.monotonic() + min(failure.seconds, _LONGEST_PAUSE_SECONDS)
                    with self._lock:
                        if self._pause is None or self._pause[0] < end:
                            self._pause = end, failure
                if failure.transient and pauses:
                    time.sleep(pauses.pop(0))
                    continue
                # Only full attempts open the circuit, or a slow remote would keep it open.
                if failure.transient and not is_open:
                    key = _EVERY_ZIP if failure.general else job.wanted.name
                    open_until[key] = time.monotonic() + _OPEN_SECONDS
                raise
            for key in keys:
                open_until.pop(key, None)
            return size

    def _wait_for_retry_after(self, longest: float) -> None:
        """`Retry-After` speaks for the whole server, so it holds back every download."""
        if self._pause is not None:
            end, answer = self._pause
            if (left := end - time.monotonic()) > longest:
                raise Failure(str(answer), general=True)
            time.sleep(max(left, 0))

    def _attempt(self, job: _Job, timeout: float) -> int:
        names = [job.wanted.name]
        if other := job.wanted.other_name:
            names.insert(0 if self._renamed else 1, other)
        misses: list[Failure] = []
        for name in names:
            try:
                return self._transfer(name, job, timeout)
            except (Absent, Forbidden) as miss:
                misses.append(miss)
        # Under the name that was denied, the zip may well be there.
        raise next((miss for miss in misses if isinstance(miss, Forbidden)), misses[0])

    def _transfer(self, name: bytes, job: _Job, timeout: float) -> int:
        job.require_needed()
        wanted, path = job.wanted, job.path
        remote, folder = self._remote, os.path.realpath(os.path.dirname(path))
        is_local = checksum_in_name(wanted.name) or Path(path).is_relative_to(self._root)
        _make_cache(folder, self._umask, is_global=not is_local)
        chunks = paced(self._get_transport().read(name), first=timeout, timeout=remote.timeout)
        digest, size = hashlib.sha512(), 0
        with system.atomic_create(path, _ZIP_MODE) as file, closing(chunks):
            for chunk in chunks:
                job.require_needed()
                size += len(chunk)
                if size > remote.max_bytes:
                    raise too_large(remote)
                digest.update(chunk)
                file.write(chunk)
            # With no Content-Length, a missing end is the only sign of a cut connection.
            if not zipfile.is_zipfile(file):
                file.seek(0)
                if b"PK".startswith(file.read(2)):
                    raise cut_short()
                raise Failure("the reply is not a zip; check the URL, and that it needs no login")
            wanted.require_match(digest.hexdigest())
            job.require_needed()
        self._renamed = name != wanted.name
        return size

    def _get_transport(self) -> Transport:
        with self._lock:
            if self._transport is None and self._remote.kind == "web":
                from zipoverlay.remote.web import WebTransport

                self._transport = WebTransport(self._remote, self._connections)
            elif self._transport is None:
                self._transport = FileTransport(self._remote)
            return self._transport


def _make_cache(folder: str, umask: int, *, is_global: bool) -> None:
    """As Yarn would have. `umask` is the user's, for a process that has cleared its own."""
    if _make_folders(folder, 0o777 & ~umask) and not is_global:

        def opener(path: str, flags: int) -> int:
            return os.open(path, flags, 0o666 & ~umask)

        with suppress(FileExistsError), open(f"{folder}/.gitignore", "xb", opener=opener) as file:
            file.write(_GITIGNORE)


def _make_folders(folder: str, mode: int) -> bool:
    """Whether it was missing. `os.makedirs` would give the mode to the last folder only."""
    if os.path.isdir(folder):
        return False
    if (parent := os.path.dirname(folder)) != folder:  # A drive can be missing too.
        _make_folders(parent, mode)
    with suppress(FileExistsError):
        os.mkdir(folder, mode)
    return True
