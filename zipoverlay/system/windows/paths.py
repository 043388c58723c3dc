r"""Which names Windows can hold, and how to spell a path so that it takes them as they are.

A *verbatim* path starts with `\\?\`. It may be longer than 260 characters, `aux.js` in it is a file
and no device, and a final dot or space stays. Node spells every path that way, so it can read what
is made here. A *portable* path is Yarn's: `/C:/a` for `C:\a`, and `/unc/host/a` for `\\host\a`.
"""

import errno
import os
import re

from zipoverlay.system.portable import AnyPath

_VERBATIM, _VERBATIM_SHARE = "\\\\?\\", "\\\\?\\UNC\\"
# A backslash would start another folder, and a colon a hidden stream of another file.
_FORBIDDEN = re.compile(rb'[\x00-\x1f<>:"|?*\\]')
_PORTABLE_DRIVE = re.compile(r"/([A-Za-z]:)(?:/|$)")


def can_hold(path: bytes) -> bool:
    """Whether a disk can have these names, which have `/` between them."""
    try:
        os.fsdecode(path)
    except UnicodeDecodeError:
        return False
    return not _FORBIDDEN.search(path)


def encode_path(path: str | os.PathLike[str]) -> bytes:
    return os.fsencode(with_slashes(path))


def with_slashes(path: str | os.PathLike[str]) -> str:
    return plain(os.fspath(path)).replace("\\", "/")


def verbatim(path: AnyPath) -> str:
    """In `bytes`, a backslash is part of a name. So no name from a zip can lead elsewhere."""
    if isinstance(path, bytes) and not can_hold(path[2:] if path[1:3] == b":/" else path):
        raise OSError(errno.EINVAL, "Windows cannot have this name", path.decode(errors="replace"))
    text = os.fsdecode(path)
    drive, rest = os.path.splitdrive(text)
    if not (drive and rest[:1] in ("\\", "/")):
        # Not `abspath` of the whole, which knows devices and drops final dots.
        text = os.path.join(os.path.abspath(drive or "."), rest)
    text = os.path.normpath(text)
    if text.startswith((_VERBATIM, "\\\\.\\")):
        return _VERBATIM + text[len(_VERBATIM) :]
    return _VERBATIM_SHARE + text[2:] if text.startswith("\\\\") else _VERBATIM + text


def plain(path: str) -> str:
    """The usual spelling of a path that may be verbatim."""
    if path.startswith(_VERBATIM_SHARE):
        return "\\\\" + path[len(_VERBATIM_SHARE) :]
    return path.removeprefix(_VERBATIM)


def to_portable(path: str | os.PathLike[str]) -> str:
    path = with_slashes(path)
    if path.startswith("//"):
        return "/unc/" + path[2:]
    return "/" + path if _PORTABLE_DRIVE.match("/" + path) else path


def from_portable(path: str) -> str:
    if drive := _PORTABLE_DRIVE.match(path):
        return f"{drive[1]}/{path[drive.end() :]}"
    return "//" + path.removeprefix("/unc/") if path.startswith("/unc/") else path
