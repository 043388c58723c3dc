"""Getting one zip from the remote into the cache, with as many attempts as are worth making."""

import errno
import hashlib
import os
import threading
import time
import zipfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from zipoverlay import system
from zipoverlay.errors import StorageError, ZipOverlayError
from zipoverlay.remote import transport
from zipoverlay.remote.address import Remote
from zipoverlay.remote.checksums import WantedZip, lock_entries
from zipoverlay.remote.transport import Absent, Chunks, Failure, Forbidden
from zipoverlay.yarn.lockfile import checksum_in_name, zip_prefix

if TYPE_CHECKING:
    from zipoverlay.remote.web import WebTransport

#: The wait before each attempt after the first.
PAUSES_SECONDS = (0.2, 0.8)
# A circuit breaker. Failures are not cached, and Node asks a dozen times before it gives up. Once
# all attempts have failed the circuit is open: a download makes one attempt, with a short timeout.
_OPEN_SECONDS = 30
_OPEN_TIMEOUT_SECONDS = 2
_EVERY_ZIP = b""
# Limits on `Retry-After`: how long a download waits for it, and how long it is remembered.
_LONGEST_WAIT_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 300

# Whatever the umask, as Yarn has it.
_ZIP_MODE = 0o644
_GITIGNORE = b"/.gitignore\n*.flock\n*.tmp\n"


class FetchError(StorageError):
    """A download has failed."""

    absent = False
    """Whether the remote answered that it lacks the zip, or denied access to it."""
    general = False
    """Whether any other download would probably fail too."""


class Downloader:
    """Threads may share one. A download for which `is_dropped(path)` fails at its next step."""

    def __init__(self, remote: Remote, root: Path, is_dropped: Callable[[str], bool]) -> None:
        self._remote = remote
        self._root = root
        self._is_dropped = is_dropped
        self._lock = threading.Lock()
        self._web: WebTransport | None = None
        self._open_until: dict[bytes, float] = {}
        #: When the pause that the remote has asked for ends, and its answer then.
        self._pause = 0.0, ""
        #: Whether the remote last had a zip under its other name.
        self._renamed = False

    def download(self, path: str) -> int:
        """Returns the size of the zip, or 0 if it turns out to be there."""
        if os.path.exists(path):
            return 0
        wanted = WantedZip(path, None, self._remote.allow_unverified)
        try:
            with self._lock:  # Or each thread would parse the lockfile.
                entries = lock_entries(self._root)
            wanted = wanted._replace(entry=entries.get(zip_prefix(wanted.name)))
            wanted.require_checkable()
            return self._retry(wanted)
        except Failure as cause:
            failure = cause
        except ZipOverlayError as cause:
            failure = Failure(str(cause), general=True)
        except OSError as cause:
            failure = Failure(
                f"{os.path.dirname(path)} cannot take it ({cause.strerror}); "
                "make that a writable folder with room in it",
                general=True,
            )
        text = f"cannot fetch {wanted.label} from {self._remote}: {failure.text}"
        error = FetchError(errno.EIO, text)
        error.absent, error.general = isinstance(failure, Absent | Forbidden), failure.general
        raise error

    def close(self) -> None:
        """Let go of idle connections. fsspec shares its own with the rest of the process."""
        if self._web is not None:
            self._web.close()

    def _retry(self, wanted: WantedZip) -> int:
        open_until, keys = self._open_until, (wanted.name, _EVERY_ZIP)
        is_open = any(open_until.get(key, 0) > time.monotonic() for key in keys)
        pauses, timeout = list(PAUSES_SECONDS), self._remote.timeout
        if is_open:
            pauses, timeout = [], min(timeout, _OPEN_TIMEOUT_SECONDS)
        while True:
            self._wait_for_retry_after(_OPEN_TIMEOUT_SECONDS if is_open else _LONGEST_WAIT_SECONDS)
            try:
                size = self._attempt(wanted, timeout)
            except Failure as failure:
                end = time.monotonic() + min(failure.pause, _LONGEST_PAUSE_SECONDS)
                with self._lock:
                    self._pause = max(self._pause, (end, failure.text))
                if failure.transient and pauses:
                    time.sleep(pauses.pop(0))
                    continue
                # Only full attempts open the circuit, or a slow remote would keep it open.
                if failure.transient and not is_open:
                    key = _EVERY_ZIP if failure.general else wanted.name
                    open_until[key] = time.monotonic() + _OPEN_SECONDS
                raise
            for key in keys:
                open_until.pop(key, None)
            return size

    def _wait_for_retry_after(self, longest: float) -> None:
        """`Retry-After` speaks for the whole server, so it holds back every download."""
        end, answer = self._pause
        if (left := end - time.monotonic()) > longest:
            raise Failure(answer, general=True)
        time.sleep(max(left, 0))

    def _attempt(self, wanted: WantedZip, timeout: float) -> int:
        names = [wanted.name]
        if other := wanted.other_name:
            names.insert(0 if self._renamed else 1, other)
        misses: list[Failure] = []
        for name in names:
            try:
                return self._transfer(name, wanted, timeout)
            except (Absent, Forbidden) as miss:
                misses.append(miss)
        # Under the name that was denied, the zip may well be there.
        raise next((miss for miss in misses if isinstance(miss, Forbidden)), misses[0])

    def _transfer(self, name: bytes, wanted: WantedZip, timeout: float) -> int:
        self._require_needed(wanted)
        self._make_cache(wanted)
        chunks = transport.with_deadlines(self._read(name), timeout, self._remote.timeout)
        digest, size = hashlib.sha512(), 0
        with system.atomic_create(wanted.path, _ZIP_MODE) as file, closing(chunks):
            for chunk in chunks:
                self._require_needed(wanted)
                transport.require_allowed_size(self._remote, size := size + len(chunk))
                digest.update(chunk)
                file.write(chunk)
            # With no Content-Length, a missing end is the only sign of a cut connection.
            if not zipfile.is_zipfile(file):
                file.seek(0)
                if b"PK".startswith(file.read(2)):
                    raise transport.cut_short()
                raise Failure("the reply is not a zip; check the URL, and that it needs no login")
            wanted.require_match(digest.hexdigest())
            self._require_needed(wanted)
        self._renamed = name != wanted.name
        return size

    def _require_needed(self, wanted: WantedZip) -> None:
        if self._is_dropped(wanted.path):
            raise Failure("it is no longer needed")

    def _read(self, name: bytes) -> Chunks:
        if self._remote.kind != "web":
            return transport.read_file(self._remote, name)
        with self._lock:
            from zipoverlay.remote.web import WebTransport

            self._web = self._web or WebTransport(self._remote)
        return self._web.read(name)

    def _make_cache(self, wanted: WantedZip) -> None:
        """Create the cache folder as Yarn does, with a `.gitignore` only in a local one."""
        folder = os.path.realpath(os.path.dirname(wanted.path))
        is_local = checksum_in_name(wanted.name) or Path(wanted.path).is_relative_to(self._root)
        if system.create_folders(folder) and is_local:
            (rules := Path(folder, ".gitignore")).touch(system.user_mode(0o666))
            rules.write_bytes(_GITIGNORE)
