"""The transports for remotes that are file systems: a folder, or whatever fsspec reaches."""

import errno
import os
from collections.abc import Callable
from typing import IO

from zipoverlay.remote.address import Remote
from zipoverlay.remote.transport import Absent, Chunks, Failure, Forbidden

_CHUNK_BYTES = 1 << 20


class FileTransport:
    def __init__(self, remote: Remote) -> None:
        self._location = remote.location
        self._open: Callable[[str], IO[bytes]] = (
            self._open_on_disk if remote.kind == "folder" else self._open_with_fsspec
        )

    def read(self, name: bytes) -> Chunks:
        try:
            with self._open(os.fsdecode(name)) as file:
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk
        except FileNotFoundError:
            raise Absent from None
        except PermissionError:
            raise Forbidden(os.strerror(errno.EACCES), "your access to it") from None
        except Exception as error:  # Each of fsspec's back ends has error types of its own.
            code = error.errno if isinstance(error, OSError) else None
            raise Failure(
                f"it cannot be read ({os.strerror(code) if code else type(error).__name__}); "
                "check the remote and your access to it",
                transient=not isinstance(error, IsADirectoryError),
            ) from None

    def close(self) -> None:
        """fsspec shares its connections with the rest of the process, so they stay."""

    def _open_on_disk(self, name: str) -> IO[bytes]:
        return open(os.path.join(self._location, name), "rb", buffering=0)

    def _open_with_fsspec(self, name: str) -> IO[bytes]:
        import fsspec

        system, root = fsspec.core.url_to_fs(self._location)
        folder, mark, query = root.partition("?")
        path = f"{folder.rstrip('/')}/{name}{mark}{query}"
        # The default block is so large that a sound download would look stalled.
        file: IO[bytes] = system.open(path, "rb", block_size=_CHUNK_BYTES)
        return file
