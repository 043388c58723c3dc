"""The settings from which a C library takes how to write dates and names."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_UTF8 = {"darwin": "UTF-8", "win32": ".UTF8"}.get(sys.platform, "C.UTF-8")


@contextmanager
def utc_and_utf8() -> Iterator[None]:
    """For the block, the whole process has UTC as its time zone and UTF-8 as its encoding."""
    import locale

    zone, characters = os.environ.get("TZ"), locale.setlocale(locale.LC_CTYPE)
    try:
        _set_zone("UTC0")
        locale.setlocale(locale.LC_CTYPE, _UTF8)
        yield
    finally:
        locale.setlocale(locale.LC_CTYPE, characters)
        _set_zone(zone)


def _set_zone(zone: str | None) -> None:
    if zone is None:
        del os.environ["TZ"]
    else:
        os.environ["TZ"] = zone
    if sys.platform == "win32":
        import ctypes

        ctypes.cdll.ucrtbase._tzset()
    else:
        time.tzset()
