"""What a server needs of a back end."""

from collections.abc import Callable
from typing import Protocol


class Backend(Protocol):
    """Shows a view at the plan's mount point, from when it is made until `stop`."""

    #: Whether `poll` has anything to do.
    is_polled: bool

    def refresh(self) -> None:
        """Returns once programs see the view's present generated folders and zips."""

    def sync(self) -> None:
        """Returns once programs see every change that has been made, in every place."""

    def catch_up(self) -> None:
        """Returns once programs see what other processes have committed. Any thread calls it."""

    def poll(self) -> None:
        """Called several times a second while the view is in use."""

    def take_in(self) -> None:
        """Returns once the overlay has every change that programs have made."""

    def watch_project(self, is_going: Callable[[], bool] | None) -> None:
        """While the server is idle, `is_going` tells whether someone is deleting the project."""

    def is_in_place(self) -> bool:
        """False once someone else has unmounted the view."""

    def is_borrowed(self) -> bool:
        """Whether a `run` that cannot reach the server is using the view."""

    def requests(self) -> dict[str, int]:
        """How many requests of each kind the kernel has made."""

    def stop(self) -> None:
        """Take the view out of use."""

    def finish(self, timeout: float) -> bool:
        """After `stop`, serve the programs that are still inside. True once none is left."""
