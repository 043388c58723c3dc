"""How an operation hands control back before it has changed anything visible."""

from collections.abc import Callable


class Restart(Exception):
    """The index changed under the operation, so its checks must run again."""


class Pending(Exception):
    """The operation needs slow `work` done without the tree's lock.

    If `final`, the work's result is the operation's. Otherwise the operation is then tried again.
    If `interruptible`, a signal may end the caller's wait, while the work goes on.
    """

    def __init__(
        self, work: Callable[[], object], *, final: bool = False, interruptible: bool = False
    ) -> None:
        self.work = work
        self.final = final
        self.interruptible = interruptible
