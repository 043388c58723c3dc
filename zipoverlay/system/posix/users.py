"""Who this process is, and what happens when it forks."""

import os
from collections.abc import Callable


def current_user() -> tuple[int, int]:
    """The user and the group that own the files which this process makes."""
    return os.geteuid(), os.getegid()


def is_in_group(group: int) -> bool:
    return group == os.getegid() or group in os.getgroups()


def around_fork(
    before: Callable[[], None], in_parent: Callable[[], None], in_child: Callable[[], None]
) -> None:
    """Have these called whenever this process forks, on a platform where it can."""
    os.register_at_fork(before=before, after_in_parent=in_parent, after_in_child=in_child)
