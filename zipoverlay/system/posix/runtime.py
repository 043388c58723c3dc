"""The private folder where one user's processes meet."""

import os
import stat

from zipoverlay.errors import StorageError, ZipOverlayError

# With the names below it, a socket's path must fit in the 104 bytes that macOS allows.
_LONGEST_FOLDER = 68


def runtime_folder() -> str:
    """Made if it is missing. A tmp cleaner may delete it at any time."""
    # Not TMPDIR or XDG_RUNTIME_DIR: a shell, an editor and cron must all arrive at one place.
    folder = os.environ.get("ZIPOVERLAY_RUNTIME_DIR") or f"/tmp/zipoverlay-{os.geteuid()}"
    remedy = "set ZIPOVERLAY_RUNTIME_DIR to a private folder"
    if not os.path.isabs(folder) or len(os.fsencode(folder)) > _LONGEST_FOLDER:
        raise ZipOverlayError(
            f"sockets cannot be kept in {folder}: set ZIPOVERLAY_RUNTIME_DIR to an absolute path "
            f"of at most {_LONGEST_FOLDER} bytes"
        )
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        found = os.lstat(folder)
    except OSError as error:
        message = f"cannot create {folder} ({error.strerror}): {remedy}"
        raise StorageError(error.errno, message) from None
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise ZipOverlayError(f"{folder} is not yours alone (mode 700): {remedy}")
    return folder
