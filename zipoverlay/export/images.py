"""The sink that makes an EROFS image, whose bytes depend on the members alone.

`mkfs.erofs` reads a tar stream only from version 1.7 on, so it is given a real folder.
"""

import errno
import hashlib
import itertools
import os
import shutil
import stat
import subprocess
import uuid
from collections.abc import Iterable
from pathlib import Path

from zipoverlay import system
from zipoverlay.archive import DEFAULT_MTIME_NS
from zipoverlay.errors import ZipOverlayError
from zipoverlay.export.contents import Contents
from zipoverlay.export.folders import write_folder
from zipoverlay.export.marks import UUID_MARK
from zipoverlay.view import Member

_PROGRAM = "mkfs.erofs"
# Root's files, with one date and without the extended attributes that the disk may have given them.
_OPTIONS = ("--all-root", f"-T{DEFAULT_MTIME_NS // 10**9}", "-x-1")
_SKIPPED_PREFIX = b"lost+found"


def find_mkfs() -> str:
    """Some distributions keep it in an `sbin`, which is not on an ordinary user's PATH."""
    found = shutil.which(_PROGRAM) or shutil.which(_PROGRAM, path="/usr/sbin:/sbin")
    if found is None:
        raise ZipOverlayError(
            f"writing an image needs {_PROGRAM}, which is not installed; "
            "install the package erofs-utils, or export to a .tar.gz"
        )
    return found


def require_storable(contents: Contents) -> None:
    for name, _ in contents.members:
        if name.rpartition(b"/")[2].startswith(_SKIPPED_PREFIX):
            raise ZipOverlayError(
                f"some versions of {_PROGRAM} would drop {os.fsdecode(name)} because of its name; "
                "rename or delete it, or export to a .tar.gz"
            )


def write_image(path: Path, members: Iterable[Member]) -> None:
    """It leaves a folder beside `path`, for the caller to delete."""
    folder, digest = system.encode_path(path) + b".files", hashlib.sha256()
    members, written = itertools.tee(members)
    write_folder(folder, members)
    system.set_mode(folder, 0o755)
    for name, entry in written:
        mode = stat.S_IMODE(entry.attributes.mode)
        system.set_mode(file := folder + b"/" + name, mode)
        digest.update(b"%b\0%o\0" % (name, mode))
        if entry.is_file:
            with open(file, "rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    _run_mkfs(path, os.fsdecode(folder), _identifier(digest.digest()))
    with open(path, "r+b") as image:
        os.fsync(image.fileno())


def _identifier(digest: bytes) -> uuid.UUID:
    """It follows the content, as overlayfs and udev tell filesystems apart by it."""
    return uuid.UUID(bytes=(UUID_MARK + digest)[:16])


def _run_mkfs(path: Path, folder: str, identifier: uuid.UUID) -> None:
    environment = {**os.environ, "LC_ALL": "C"}
    environment.pop("SOURCE_DATE_EPOCH", None)  # It would outrank -T.
    done = subprocess.run(
        [find_mkfs(), *_OPTIONS, f"-U{identifier}", path, folder],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        restore_signals=False,  # So that a limit on file size is an error, and no core dump.
        text=True,
        errors="replace",
    )
    # Version 1.5 reports some failed writes, and then exits with 0.
    errors = [line.partition("erofs: ")[2] for line in done.stderr.splitlines() if "<E>" in line]
    for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if any(os.strerror(number) in line for line in errors):
            raise OSError(number, os.strerror(number))
    if errors or done.returncode:
        cause = errors[0] if errors else f"exit status {done.returncode}"
        raise ZipOverlayError(
            f"nothing was exported, as {_PROGRAM} failed ({cause}); "
            "check that the disk has room, and that erofs-utils is 1.5 or newer"
        )
