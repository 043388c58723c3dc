"""Making Yarn's cache folder as Yarn would have."""

import os
from contextlib import suppress

#: Whatever the umask, as Yarn has it.
ZIP_MODE = 0o644

_GITIGNORE = b"/.gitignore\n*.flock\n*.tmp\n"


def make_cache(folder: str, umask: int, *, is_global: bool) -> None:
    """`umask` is the user's, for a process that has cleared its own."""
    if _make_folders(folder, 0o777 & ~umask) and not is_global:

        def opener(path: str, flags: int) -> int:
            return os.open(path, flags, 0o666 & ~umask)

        with suppress(FileExistsError), open(f"{folder}/.gitignore", "xb", opener=opener) as file:
            file.write(_GITIGNORE)


def _make_folders(folder: str, mode: int) -> bool:
    """Whether it was missing. `os.makedirs` would give the mode to the last folder only."""
    if os.path.isdir(folder):
        return False
    if (parent := os.path.dirname(folder)) != folder:  # A drive can be missing too.
        _make_folders(parent, mode)
    with suppress(FileExistsError):
        os.mkdir(folder, mode)
    return True
