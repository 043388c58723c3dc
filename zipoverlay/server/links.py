"""The `node_modules` symlinks that lead from a project's workspaces into its view.

They are listed in the runtime folder before they are made, so that whoever undoes a server's mounts
can undo these too.
"""

import os
from collections.abc import Collection
from contextlib import suppress

from zipoverlay.system import runtime_path
from zipoverlay.yarn.manifest import VIEW


def is_ours(path: str) -> bool:
    """Whether `path` is a link that some server made, dead or alive."""
    try:
        target = os.readlink(path)
    except OSError:
        return False
    return f"/{VIEW}/" in f"/{target}" and target.endswith("/node_modules")


def record(source: str, paths: Collection[str]) -> None:
    with open(_list_path(source), "ab") as listing:
        listing.write(b"".join(os.fsencode(path) + b"\0" for path in paths))


def remove(path: str) -> None:
    if is_ours(path):
        with suppress(OSError):
            os.unlink(path)


def remove_all(source: str) -> None:
    with suppress(FileNotFoundError):
        with open(_list_path(source), "rb") as listing:
            for path in listing.read().split(b"\0")[:-1]:
                remove(os.fsdecode(path))
                with suppress(OSError):  # An empty folder may have been standing in for it.
                    os.rmdir(path)
        os.unlink(_list_path(source))


def _list_path(source: str) -> str:
    return runtime_path(source) + ".links"
