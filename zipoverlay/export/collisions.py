"""Names that are one and the same on a disk that ignores case and Unicode form."""

import os
from collections.abc import Iterable

from zipoverlay.system import fold_name


def find_case_collisions(paths: Iterable[bytes]) -> list[tuple[str, str]]:
    """Each path that would collide with an earlier one of its folder, after that earlier one."""
    first: dict[tuple[bytes, str], bytes] = {}
    found = []
    for path in paths:
        parent, _, name = path.rpartition(b"/")
        if (earlier := first.setdefault((parent, fold_name(name)), path)) != path:
            found.append((os.fsdecode(earlier), os.fsdecode(path)))
    return found
