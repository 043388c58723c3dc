"""Names on a disk that ignores case or Unicode form, as those of macOS do.

The view tells `README` from `readme`, and such a disk holds only one of them in a folder. So what
a name finds there may be another entry, its *twin*, which must be neither shown nor replaced.
"""

import errno
import os
from collections.abc import Iterable

from zipoverlay.errors import StorageError
from zipoverlay.system import fold_name


def other_spellings(name: bytes) -> set[bytes]:
    """A few names of which one finds the same entry as `name`, on any disk that folds it."""
    if name.isascii():
        return {name.swapcase()} - {name}
    from unicodedata import normalize

    text = name.decode(errors="surrogateescape")
    # Letter by letter, since disks do not take "SS" for a sharp s.
    swapped = "".join(each if len(other := each.swapcase()) > 1 else other for each in text)
    forms = swapped, normalize("NFC", text), normalize("NFD", text)
    return {name.swapcase(), *(each.encode(errors="surrogateescape") for each in forms)} - {name}


def twin_of(name: bytes, names: Iterable[bytes]) -> bytes | None:
    folded = fold_name(name)
    return next((each for each in names if each != name and fold_name(each) == folded), None)


def clash(path: bytes, twin: bytes | None) -> StorageError:
    other = "another name" if twin is None else os.fsdecode(twin)
    return StorageError(
        errno.EEXIST,
        f"cannot store {os.fsdecode(path)} beside {other}, because the overlay's disk ignores case "
        "or Unicode form: put the overlay on a disk that tells them apart",
    )
