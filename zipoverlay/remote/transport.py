"""Reading one file from a remote: how that fails, and how long it may take."""

import errno
import os
import threading
import time
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from queue import Empty, Queue
from typing import IO

from zipoverlay.remote.address import MAX_BYTES, TIMEOUT, Remote

Chunks = Generator[bytes, None, None]

# How much must arrive within each timeout.
_STRIDE_BYTES = 64 << 10
_CHUNK_BYTES = 1 << 20
_CHUNKS_AHEAD = 4


@dataclass(eq=False)
class Failure(Exception):
    text: str
    """The cause, then the remedy. The same fault always has the same words, and no secret."""
    transient: bool = False
    """Whether another attempt may go better."""
    general: bool = False
    """Whether any other zip would probably fail too."""
    pause: float = 0
    """For how many seconds the remote has asked us to stay away."""


class Absent(Failure):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the remote lacks it ({cause}); copy it there, or run `yarn install`")


class Forbidden(Failure):
    """It may be absent too: S3 does not tell a caller who may not list the bucket."""

    def __init__(self, cause: str, credentials: str) -> None:
        super().__init__(
            f"the remote lacks it or denies access ({cause}); "
            f"check that it is there, and check {credentials}"
        )


def timed_out(*, general: bool) -> Failure:
    text = f"the download timed out; check the remote, or raise {TIMEOUT}"
    return Failure(text, transient=True, general=general)


def cut_short() -> Failure:
    return Failure("the connection was cut; check the remote, and try again", transient=True)


def require_allowed_size(remote: Remote, size: int) -> None:
    if size > remote.max_bytes:
        raise Failure(
            f"the reply is larger than {remote.max_bytes:,} bytes; "
            f"check the remote, or raise {MAX_BYTES}"
        )


def read_file(remote: Remote, name: bytes) -> Chunks:
    """The transport for a folder, and for whatever fsspec reaches."""
    try:
        with _open(remote, os.fsdecode(name)) as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
    except FileNotFoundError:
        raise Absent("no such file") from None
    except PermissionError:
        raise Forbidden(os.strerror(errno.EACCES), "your access to it") from None
    except Exception as error:  # Each of fsspec's back ends has error types of its own.
        code = error.errno if isinstance(error, OSError) else None
        raise Failure(
            f"it cannot be read ({os.strerror(code) if code else type(error).__name__}); "
            "check the remote and your access to it",
            transient=not isinstance(error, IsADirectoryError),
        ) from None


def _open(remote: Remote, name: str) -> IO[bytes]:
    if remote.kind == "folder":
        return open(os.path.join(remote.location, name), "rb", buffering=0)
    import fsspec

    filesystem, root = fsspec.core.url_to_fs(remote.location)
    folder, mark, query = root.partition("?")
    path = f"{folder.rstrip('/')}/{name}{mark}{query}"
    # The default block is so large that a sound download would look stalled.
    file: IO[bytes] = filesystem.open(path, "rb", block_size=_CHUNK_BYTES)
    return file


def with_deadlines(chunks: Chunks, first: float, timeout: float) -> Chunks:
    """`chunks`, with `first` seconds allowed for the first byte, and `timeout` for each stride.

    A socket's timeout starts again with every byte, and a disk has none. So the transport runs on
    a thread of its own, which can be left behind wherever it is stuck.
    """
    queue: Queue[bytes | Exception] = Queue(_CHUNKS_AHEAD)
    abandoned = threading.Event()

    def pump() -> None:
        try:
            with closing(chunks):
                for chunk in chunks:
                    if abandoned.is_set():
                        return
                    queue.put(chunk)
            queue.put(b"")
        except Exception as error:
            queue.put(error)

    threading.Thread(target=pump, name="transport", daemon=True).start()
    deadline, received, next_stride = time.monotonic() + first, 0, 1
    try:
        while item := queue.get(timeout=max(0, deadline - time.monotonic())):
            if isinstance(item, Exception):
                raise item
            yield item
            received += len(item)
            if received >= next_stride:
                deadline, next_stride = time.monotonic() + timeout, received + _STRIDE_BYTES
    except Empty:
        raise timed_out(general=not received) from None
    finally:
        abandoned.set()
        with suppress(Empty):  # Makes room for whatever the thread still has to put.
            while True:
                queue.get_nowait()
