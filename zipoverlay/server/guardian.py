"""The process that gives a project back to stock Yarn when its server dies."""

import json
import os
from pathlib import Path

from zipoverlay import system
from zipoverlay.server import leftovers, mounts
from zipoverlay.server.plan import Plan
from zipoverlay.yarn.project import Project

_ORDERS = "GUARDIAN_ORDERS"
_LOCK_TIMEOUT_SECONDS = 1


def start_guardian(plan: Plan, source: str, device: int | None) -> system.Standby:
    """Call this on the main thread. `device` is the view's FUSE connection, if it has one."""
    root = str(plan.project.root) if plan.project else None
    orders = json.dumps([source, plan.mountpoint, root, device])
    return system.Standby(__name__, {_ORDERS: orders}, device)


def _clean_up(source: str, mountpoint: str, root: str | None, device: int | None) -> None:
    if device is not None:
        from zipoverlay.fuse.abort import fail_requests

        fail_requests(device, mountpoint, until_closed=0)
        os.close(device)
    mounts.remove(source)
    if root is not None:
        leftovers.clear(Project(Path(root)), _LOCK_TIMEOUT_SECONDS)


if __name__ == "__main__":
    _clean_up(*json.loads(os.environ[_ORDERS]))
