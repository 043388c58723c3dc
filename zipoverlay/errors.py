"""The errors and warnings that every layer shares. This module imports nothing from the package."""

import errno
import os
from collections.abc import Callable

# Windows has the numbers, but no text for them.
_TEXTS = {
    errno.ELOOP: "Too many levels of symbolic links",
    errno.EOPNOTSUPP: "Operation not supported",
    errno.ESTALE: "Stale file handle",
}


class ZipOverlayError(Exception):
    """A problem that the user can cure. Its message is one line: the cause, then the remedy."""


class StorageError(ZipOverlayError, OSError):
    """A zip or an overlay folder that cannot be used, met in the middle of a file operation."""

    def __str__(self) -> str:
        return str(self.strerror)


class Pending(Exception):
    """A file operation has changed nothing yet, and needs slow `work` done without any lock.

    If `final`, the work's result is the operation's. Otherwise the operation is then tried again.
    If `interruptible`, a signal may end the caller's wait, while the work goes on.
    """

    def __init__(
        self, work: Callable[[], object], *, final: bool = False, interruptible: bool = False
    ) -> None:
        self.work = work
        self.final = final
        self.interruptible = interruptible


def os_error(code: int, path: str | bytes | os.PathLike[str] | None = None) -> OSError:
    """The `OSError` subclass that a system call would raise for `code`."""
    text = _TEXTS.get(code) or os.strerror(code)
    return OSError(code, text) if path is None else OSError(code, text, os.fspath(path))


def printable(text: str) -> str:
    """`text` with whatever a terminal would act on, or could not show, spelt as an escape."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else _escape(c) for c in text)


def warn(message: str, bug: BaseException | None = None) -> None:
    """Report a problem that stops nothing. The library logs it as `zipoverlay`."""
    details = ""
    if bug is not None:
        import traceback

        details = "".join(traceback.format_exception(bug))
    _reporter(message, details)


def report_to(reporter: Callable[[str, str], None]) -> None:
    """Send this process's warnings, each with a traceback or "", somewhere other than the log."""
    global _reporter
    _reporter = reporter


def _log(message: str, details: str) -> None:
    import logging  # Slow to import, and most processes never get here.

    logging.getLogger("zipoverlay").warning("%s", f"{printable(message)}\n{details}".rstrip())


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # A byte of a name that is not UTF-8.
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


_reporter: Callable[[str, str], None] = _log
