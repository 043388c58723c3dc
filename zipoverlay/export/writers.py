"""Writing an export's members as real files, as an archive or as an EROFS image.

The bytes of an archive or an image depend on the members alone.
"""

import errno
import hashlib
import itertools
import os
import shutil
import stat
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType

from zipoverlay import system
from zipoverlay.archive import DEFAULT_MTIME_NS
from zipoverlay.errors import ZipOverlayError
from zipoverlay.export.exclusions import UUID_MARK
from zipoverlay.view import Entry, Member

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_REFUSED_NAME = (errno.EEXIST, *system.BAD_NAME)

# Format, filter and options. GNU's tar format takes a name of any length as the bytes that it is.
_WRITERS = {"zip": ("zip", None, ""), "tar.gz": ("gnutar", "gzip", "gzip:!timestamp")}
_BUNDLED = {"linux": "libarchive.so.13", "darwin": "libarchive.13.dylib", "win32": "archive.dll"}
_MTIME = DEFAULT_MTIME_NS // 10**9

_MKFS = "mkfs.erofs"
# Files belong to root and have one date, and lose any extended attributes that the disk gave them.
_MKFS_OPTIONS = ("--all-root", f"-T{_MTIME}", "-x-1")


def find_writer(kind: str | None) -> Callable[[Path, Iterable[Member]], None]:
    """For a result of `format_of`. Raises if the tool that it needs is missing."""
    if kind == "erofs":
        return partial(_write_image, find_mkfs())
    return partial(_write_archive, load_libarchive(), kind) if kind else _write_folder


def _write_folder(top: Path, members: Iterable[Member]) -> None:
    """The umask applies, but a file stays executable or private. No member replaces another."""
    folder, now = system.encode_path(top), time.time_ns()
    system.create_folder(folder, 0o777)
    for name, entry in members:
        path = folder + b"/" + name
        try:
            if entry.is_file:
                mode = 0o777 if entry.is_executable else 0o666
                mode &= 0o777 if entry.attributes.mode & stat.S_IROTH else stat.S_IRWXU
                system.create_file(path, entry.node.chunks(), mode, now)
            else:
                system.create_folder(path, 0o777)
        except OSError as error:
            if error.errno not in _REFUSED_NAME or isinstance(error, ZipOverlayError):
                raise
            is_taken = error.errno == errno.EEXIST
            cause = f"takes it for {_colliding_name(path)}" if is_taken else "allows no such name"
            raise ZipOverlayError(
                f"cannot write {os.fsdecode(name)}, as the disk of DEST {cause}; "
                "export to another disk, or to a .zip or a .tar.gz"
            ) from None


def _colliding_name(path: bytes) -> str:
    parent, _, name = path.rpartition(b"/")
    folded = system.fold_name(name)
    alike = (other for other in system.list_folder(parent) if system.fold_name(other) == folded)
    return os.fsdecode(next(alike, b"another name"))


def load_libarchive() -> ModuleType:
    """libarchive-c loads the file that LIBARCHIVE names, and the npm package brings its own."""
    bundle = None if "LIBARCHIVE" in os.environ else getattr(sys, "_MEIPASS", None)
    try:
        if bundle:
            os.environ["LIBARCHIVE"] = os.path.join(bundle, _BUNDLED[sys.platform])
        import libarchive
    except (ImportError, OSError, AttributeError, TypeError):  # Each can mean that it is missing.
        raise ZipOverlayError(
            "writing an archive needs libarchive, which cannot be loaded; "
            "install it (libarchive13 on Debian and Ubuntu), or export to a folder"
        ) from None
    finally:
        if bundle:
            del os.environ["LIBARCHIVE"]  # No child process may inherit it.
    module: ModuleType = libarchive
    return module


def _write_archive(library: ModuleType, kind: str, path: Path, members: Iterable[Member]) -> None:
    # libarchive writes a zip's dates in local time, and marks names as UTF-8 if the locale is.
    system.use_utc_and_utf8()
    *format_and_filter, options = _WRITERS[kind]
    with open(path, "xb", buffering=0) as file:
        try:
            # With any other codec than UTF-8, libarchive-c hands over a name's bytes untouched.
            with library.fd_writer(
                file.fileno(), *format_and_filter, options=options, header_codec="ascii"
            ) as writer:
                for name, entry in members:
                    if kind == "zip" and not system.is_utf8(name):
                        raise ZipOverlayError(
                            f"a zip cannot hold {os.fsdecode(name)}, whose name is not UTF-8; "
                            "rename it, or export to a .tar.gz"
                        )
                    size, mode = entry.attributes.size, entry.attributes.mode
                    content = (size, _checked_chunks(name, entry)) if entry.is_file else (0, b"")
                    attributes = stat.S_IFMT(mode), stat.S_IMODE(mode)
                    writer.add_file_from_memory(name, *content, *attributes, mtime=_MTIME)
        except library.ArchiveError as error:
            reason = os.strerror(error.errno) if error.errno > 0 else error.msg
            raise OSError(error.errno, reason, os.fspath(path)) from error
        os.fsync(file.fileno())


def _checked_chunks(name: bytes, file: Entry) -> Iterator[bytes]:
    """The size is in the header already, and libarchive would pad or cut the content to fit."""
    count = 0
    for chunk in filter(None, file.node.chunks()):
        count += len(chunk)
        yield chunk
    if count != file.attributes.size:
        raise ZipOverlayError(
            f"{os.fsdecode(name)} changed during the export; export again once nothing writes to it"
        )


def find_mkfs() -> str:
    """Some distributions keep it in an `sbin`, which is not on an ordinary user's PATH."""
    found = shutil.which(_MKFS) or shutil.which(_MKFS, path="/usr/sbin:/sbin")
    if found is None:
        raise ZipOverlayError(
            f"writing an image needs {_MKFS}, which is not installed; "
            "install the package erofs-utils, or export to a .tar.gz"
        )
    return found


def _write_image(mkfs: str, path: Path, members: Iterable[Member]) -> None:
    """By way of a folder beside `path`, since `mkfs.erofs` reads no tar stream before 1.7."""
    folder, digest = Path(f"{path}.files"), hashlib.sha256()
    members, written = itertools.tee(members)
    _write_folder(folder, members)
    folder.chmod(0o755)
    for name, entry in written:
        file, mode = folder / os.fsdecode(name), stat.S_IMODE(entry.attributes.mode)
        if file.name.startswith("lost+found"):
            raise ZipOverlayError(
                f"some versions of {_MKFS} would drop {os.fsdecode(name)} because of its name; "
                "rename or delete it, or export to a .tar.gz"
            )
        file.chmod(mode)
        digest.update(b"%b\0%o\0" % (name, mode))
        if entry.is_file:
            with open(file, "rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    # A digest of the content, since overlayfs and udev tell filesystems apart by their UUID.
    identifier = uuid.UUID(bytes=(UUID_MARK + digest.digest())[:16])
    _run_mkfs([mkfs, *_MKFS_OPTIONS, f"-U{identifier}", str(path), str(folder)])
    with open(path, "r+b") as image:
        os.fsync(image.fileno())


def _run_mkfs(command: list[str]) -> None:
    environment = {**os.environ, "LC_ALL": "C"}
    environment.pop("SOURCE_DATE_EPOCH", None)  # It would outrank -T.
    done = subprocess.run(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        restore_signals=False,  # So that a limit on file size is an error, and no core dump.
        errors="replace",
    )
    # Version 1.5 reports some failed writes, and then exits with 0.
    errors = [line.partition("erofs: ")[2] for line in done.stderr.splitlines() if "<E>" in line]
    for number in NO_ROOM:
        if any(os.strerror(number) in line for line in errors):
            raise OSError(number, os.strerror(number))
    if errors or done.returncode:
        cause = errors[0] if errors else f"exit status {done.returncode}"
        raise ZipOverlayError(
            f"nothing was exported, as {_MKFS} failed ({cause}); "
            "check that the disk has room, and that erofs-utils is 1.5 or newer"
        )
