"""The sink that writes a zip or a gzipped tar, whose bytes depend on the members alone."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Literal

from zipoverlay import system
from zipoverlay.archive import DEFAULT_MTIME_NS
from zipoverlay.errors import ZipOverlayError
from zipoverlay.view import Entry, Member

# Format, filter and options. GNU's tar format takes a name of any length as the bytes that it is.
_WRITERS = {"zip": ("zip", None, ""), "tar.gz": ("gnutar", "gzip", "gzip:!timestamp")}
_BUNDLED = {"linux": "libarchive.so.13", "darwin": "libarchive.13.dylib", "win32": "archive.dll"}
_MTIME = DEFAULT_MTIME_NS // 10**9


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


def write_archive(path: Path, kind: Literal["zip", "tar.gz"], members: Iterable[Member]) -> None:
    """`members` are folders and files. This sets the process's time zone and locale meanwhile."""
    libarchive = load_libarchive()
    # libarchive writes a zip's dates in local time, and marks names as UTF-8 if the locale is.
    with open(path, "xb", buffering=0) as file, system.utc_and_utf8():
        try:
            # With any other codec than UTF-8, libarchive-c hands over a name's bytes untouched.
            with libarchive.fd_writer(
                file.fileno(), *_WRITERS[kind][:2], options=_WRITERS[kind][2], header_codec="ascii"
            ) as writer:
                for name, entry in members:
                    if kind == "zip":
                        _require_utf8(name)
                    if entry.is_file:
                        mode = stat.S_IMODE(entry.attributes.mode)
                        content = entry.attributes.size, _exactly(name, entry), stat.S_IFREG, mode
                        writer.add_file_from_memory(name, *content, mtime=_MTIME)
                    else:
                        writer.add_file_from_memory(name, 0, b"", stat.S_IFDIR, 0o755, mtime=_MTIME)
        except libarchive.ArchiveError as error:
            reason = os.strerror(error.errno) if error.errno > 0 else error.msg
            raise OSError(error.errno, reason, os.fspath(path)) from error
        os.fsync(file.fileno())


def _exactly(name: bytes, file: Entry) -> Iterator[bytes]:
    """The size is in the header already, and libarchive would pad or cut the content to fit."""
    count = 0
    for chunk in filter(None, file.node.chunks()):
        count += len(chunk)
        yield chunk
    if count != file.attributes.size:
        raise ZipOverlayError(
            f"{os.fsdecode(name)} changed during the export; export again once nothing writes to it"
        )


def _require_utf8(name: bytes) -> None:
    try:
        name.decode()
    except UnicodeDecodeError:
        raise ZipOverlayError(
            f"a zip cannot hold {os.fsdecode(name)}, whose name is not UTF-8; "
            "rename it, or export to a .tar.gz"
        ) from None
