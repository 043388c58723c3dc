"""The reserved folder of a layer: its format, its fingerprint, its base and its scratch space.

The base is never needed to show a layer, so a failure to keep it fails nothing.
"""

import errno
import os
import stat
from contextlib import suppress

from zipoverlay import system
from zipoverlay.errors import StorageError
from zipoverlay.overlay.scratch import Scratch
from zipoverlay.overlay.store import RESERVED, Store, is_absent
from zipoverlay.system import OpenFolder

FORMAT_VERSION = 1

_FORMAT = b"format"
_SCRATCH = b"tmp"


class NewerFormatError(StorageError):
    """The layer was written by a newer zipoverlay."""


class Metadata:
    def __init__(self, store: Store, layer: bytes) -> None:
        self.store = store
        self.layer = layer
        self.path = layer + b"/" + RESERVED
        self.scratch = self.path + b"/" + _SCRATCH

    @property
    def format_path(self) -> str:
        return self.store.folder(self.path + b"/" + _FORMAT)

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
            system.sync_files([file.fileno()])
            self.store.directory(self.path).sync()

    def replace(self, name: bytes, data: bytes) -> None:
        """Give a metadata file new content, in one durable step."""
        with self.stage() as scratch:
            staged = scratch.file([data], 0o644, None)
            scratch.sync()
            scratch.move(staged, self.store.directory(self.path), name)
        self.store.directory(self.path).sync()

    def stage(self, *, private: bool = False, entries: int = 1) -> Scratch:
        return Scratch(self.open_scratch(), self.store.folder(self.scratch), private, entries)

    def open_scratch(self) -> OpenFolder:
        """The scratch folder, made if need be: copies of an overlay often drop empty folders."""
        folder = self.store.directory(self.path)
        try:
            return OpenFolder(_SCRATCH, folder)
        except FileNotFoundError:
            folder.mkdir(_SCRATCH, 0o755)
            return OpenFolder(_SCRATCH, folder)

    def in_use(self, name: bytes) -> bool:
        """False only if it is certain that no live process has locked this scratch entry."""
        found = self.store.probe(self.scratch, name)
        if found is None or not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)):
            return False
        try:
            return system.is_locked(name, inside=self.store.directory(self.scratch))
        except FileNotFoundError:
            return False
        except PermissionError:  # What its owner cannot open, its owner has not locked.
            return found.st_uid != self.store.uid

    def scratch_entries(self) -> list[bytes]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return list(self.store.scan(self.scratch))
        return []

    def leftovers(self) -> list[str]:
        """The paths of a layer's scratch entries that no process is using."""
        unused = (name for name in self.scratch_entries() if not self.in_use(name))
        return [self.store.folder(self.scratch + b"/" + name) for name in unused]

    def fingerprint(self) -> str | None:
        """The fingerprint of the zip that the changes were made to; None if none is recorded."""
        data = self.read(_FORMAT)
        if data is None:
            return None
        fields = data.split()
        version = fields[1][:9] if len(fields) > 1 and fields[0] == b"version" else b""
        if version.isdigit() and int(version) > FORMAT_VERSION:
            raise NewerFormatError(
                errno.EIO,
                f"{self.store.folder(self.layer)} is in overlay format version {int(version)}, "
                f"and this zipoverlay reads version {FORMAT_VERSION}: upgrade zipoverlay",
            )
        if len(fields) != 4 or fields[:3] != [b"version", b"%d" % FORMAT_VERSION, b"fingerprint"]:
            remedy = "delete that file to apply the folder's changes to the current zip"
            raise StorageError(errno.EIO, f"{self.format_path} is damaged: {remedy}")
        return os.fsdecode(fields[3])

    def require_known_format(self) -> None:
        try:
            self.fingerprint()
        except NewerFormatError:
            raise
        except (PermissionError, StorageError):  # That fails only this layer, once it is used.
            return

    def write_format(self, fingerprint: str) -> None:
        self.replace(_FORMAT, f"version {FORMAT_VERSION}\nfingerprint {fingerprint}\n".encode())


def base_path(folder: str) -> str:
    """Where the base of the layer in `folder` is, if it has one."""
    return f"{folder}/{os.fsdecode(RESERVED)}/base"


def link_base(folder: str, zip_path: str) -> bool:
    """Keep the zip if that takes no time and no room. Returns whether the layer has a base.

    Only a zip under the overlay's parent is linked. Any other may be shared with other projects,
    which a `chown -R` of this one must not reach.
    """
    if os.path.lexists(base_path(folder)):
        return True
    home = os.path.join(os.path.normpath(os.path.dirname(os.path.dirname(folder))), "")
    # No other path is resolved: it could lead through this process's own mount, and never return.
    if os.path.abspath(zip_path).startswith(home):
        with suppress(OSError):
            real, kept = os.path.realpath(zip_path), system.encode_path(base_path(folder))
            return real.startswith(home) and system.create_hard_link(kept, system.encode_path(real))
    return False


def copy_base(folder: str, zip_path: str) -> None:
    """Needs no lock, and leaves nothing if it is killed."""
    import shutil

    with (
        suppress(OSError),
        open(zip_path, "rb") as source,
        system.atomic_create(base_path(folder), 0o644) as kept,
    ):
        shutil.copyfileobj(source, kept, 1 << 20)
