"""The reserved folder of a layer: its format, its fingerprint and its scratch space."""

import errno
import os
from contextlib import suppress

from zipoverlay.errors import StorageError
from zipoverlay.overlay.store import RESERVED, Store, is_absent
from zipoverlay.system import OpenFolder, sync_files, write_all

FORMAT_VERSION = 1

_FORMAT = b"format"
_SCRATCH = b"tmp"


class Metadata:
    def __init__(self, store: Store, layer: bytes) -> None:
        self.store = store
        self.layer = layer
        self.path = layer + b"/" + RESERVED
        self.scratch = self.path + b"/" + _SCRATCH

    def open(self, name: bytes, flags: int) -> int:
        return self.store.directory(self.path).open(name, flags, 0o644)

    def read(self, name: bytes) -> bytes | None:
        try:
            fd = self.open(name, os.O_RDONLY)
        except OSError as error:
            if is_absent(error):
                return None
            raise
        with open(fd, "rb", buffering=0) as file:
            return file.readall()

    def sync(self, name: bytes) -> None:
        with suppress(FileNotFoundError), open(self.open(name, os.O_RDONLY), "rb", 0) as file:
            sync_files([file.fileno()])
            self.store.directory(self.path).sync()

    def replace(self, name: bytes, data: bytes) -> None:
        """Give a metadata file new content, in one durable step."""
        scratch, temporary = self.open_scratch(), scratch_name()
        fd = scratch.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        try:
            write_all(fd, data)
            sync_files([fd])
            scratch.rename(temporary, self.store.directory(self.path), name)
        except OSError:
            scratch.unlink(temporary)
            raise
        finally:
            os.close(fd)
        self.store.directory(self.path).sync()

    def open_scratch(self) -> OpenFolder:
        """The scratch folder, made if need be: copies of an overlay often drop empty folders."""
        folder = self.store.directory(self.path)
        try:
            return OpenFolder(_SCRATCH, folder)
        except FileNotFoundError:
            folder.mkdir(_SCRATCH, 0o755)
            return OpenFolder(_SCRATCH, folder)

    def fingerprint(self) -> str | None:
        """The fingerprint of the zip that the changes were made to; None if none is recorded."""
        data = self.read(_FORMAT)
        if data is None:
            return None
        fields = data.split()
        folder = self.store.folder(self.layer)
        self._refuse_newer(fields)
        if len(fields) != 4 or fields[:3] != [b"version", b"%d" % FORMAT_VERSION, b"fingerprint"]:
            raise StorageError(
                errno.EIO,
                f"{folder}/{os.fsdecode(RESERVED + b'/' + _FORMAT)} is damaged: "
                "delete that file to apply the folder's changes to the current zip",
            )
        return os.fsdecode(fields[3])

    def require_known_format(self) -> None:
        with suppress(PermissionError):
            self._refuse_newer((self.read(_FORMAT) or b"").split())

    def write_format(self, fingerprint: str) -> None:
        self.replace(_FORMAT, f"version {FORMAT_VERSION}\nfingerprint {fingerprint}\n".encode())

    def _refuse_newer(self, fields: list[bytes]) -> None:
        version = fields[1][:9] if len(fields) > 1 and fields[0] == b"version" else b""
        if version.isdigit() and int(version) > FORMAT_VERSION:
            raise StorageError(
                errno.EIO,
                f"{self.store.folder(self.layer)} is in overlay format version {int(version)}, "
                f"and this zipoverlay reads version {FORMAT_VERSION}: upgrade zipoverlay",
            )


def scratch_name() -> bytes:
    return os.urandom(8).hex().encode()
