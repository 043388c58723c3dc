"""What a back end is: the part that makes programs see a view."""

import os
from contextlib import suppress
from typing import NamedTuple, Protocol

from zipoverlay.yarn.tree import MOUNTED_SUFFIX


class Site(NamedTuple):
    """Where a view shows."""

    folder: str
    is_project: bool = False
    in_place: bool = False
    """Whether the view is of `node_modules` folders, and `folder` is the project's root.

    Its top then has each package's folder by its path, such as `node_modules/ms`. The folders that
    hold them are real, and are not the back end's.
    """


class Backend(Protocol):
    """Shows a view at a site, from `start` until `stop`.

    An unlisted `Text` at the top of the view is a *seal*: it shows only while all the rest does.
    An empty one stands for a file that Yarn writes.
    """

    def start(self) -> None:
        """Returns once programs see the view. Call `stop` also if this fails."""

    def refresh(self) -> None:
        """The view's description or its zips have changed. Returns once programs see that."""

    def sync(self) -> None:
        """For a new user. Returns once all of the view is there, whatever was deleted."""

    def catch_up(self) -> None:
        """Returns once programs see what other processes have committed. Any thread calls it."""

    def is_in_place(self) -> bool:
        """False once someone else has unmounted or deleted the view."""

    def counts(self) -> dict[str, int]:
        """How much work of each kind it has done."""

    def stop(self) -> None:
        """Stop following the view. Every change that programs have made is in the overlay."""

    def finish(self, timeout: float) -> bool:
        """After `stop`, wait for the work that is still under way. True once there is none."""


def hide_seal(path: str, content: bytes = b"") -> None:
    """Give a seal the name that it has under a mount, before its packages leave the disk."""
    with suppress(FileNotFoundError):
        os.replace(path, path + MOUNTED_SUFFIX)
    if content:
        with open(path + MOUNTED_SUFFIX, "wb") as file:
            os.chmod(file.name, 0o644)
            file.write(content)


def reveal_seal(path: str) -> None:
    """Undo `hide_seal` once the packages are real files, unless Yarn has written a newer seal."""
    hidden = path + MOUNTED_SUFFIX
    with suppress(FileNotFoundError):
        os.unlink(hidden) if os.path.exists(path) else os.replace(hidden, path)
