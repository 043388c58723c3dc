"""The user's own folders: the private one where their processes meet, and their cache."""

import os
import stat
import sys

from zipoverlay.errors import StorageError, ZipOverlayError

# With the names below it, a socket's path must fit in the 104 bytes that macOS allows.
_LONGEST_FOLDER = 68


def runtime_folder() -> str:
    """Made if it is missing. A tmp cleaner may delete it at any time."""
    folder = os.environ.get("ZIPOVERLAY_RUNTIME_DIR") or _usual_runtime_folder()
    remedy = "set ZIPOVERLAY_RUNTIME_DIR to a private folder"
    is_posix = sys.platform != "win32"
    if not os.path.isabs(folder) or (is_posix and len(os.fsencode(folder)) > _LONGEST_FOLDER):
        raise ZipOverlayError(
            f"sockets cannot be kept in {folder}: set ZIPOVERLAY_RUNTIME_DIR to an absolute path "
            f"of at most {_LONGEST_FOLDER} bytes"
        )
    try:
        os.makedirs(folder, 0o700 if is_posix else 0o777, exist_ok=True)
        found = os.lstat(folder)
    except OSError as error:
        message = f"cannot create {folder} ({error.strerror}): {remedy}"
        raise StorageError(error.errno, message) from None
    if sys.platform != "win32" and (
        not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077
    ):
        raise ZipOverlayError(f"{folder} is not yours alone (mode 700): {remedy}")
    return folder


def runtime_path(subject: str) -> str:
    """A path in the runtime folder that stands for `subject`."""
    from xxhash import xxh3_64_hexdigest

    return os.path.join(runtime_folder(), xxh3_64_hexdigest(os.fsencode(os.path.normcase(subject))))


def cache_folder() -> str:
    """The user's, which need not exist. The plugin finds the same one for its saved installs."""
    if not os.path.isabs(cache := os.environ.get("XDG_CACHE_HOME", "")):
        usual = {"win32": "~/AppData/Local", "darwin": "~/Library/Caches"}
        cache = os.path.expanduser(usual.get(sys.platform, "~/.cache"))
    return os.path.abspath(os.path.join(cache, "zipoverlay"))


def _usual_runtime_folder() -> str:
    """Not from TMPDIR, XDG_RUNTIME_DIR or LOCALAPPDATA: a shell, an editor and cron must agree."""
    if sys.platform == "win32":
        from zipoverlay.system.windows.api import profile_folder

        return rf"{profile_folder()}\AppData\Local\zipoverlay"
    return f"/tmp/zipoverlay-{os.geteuid()}"
