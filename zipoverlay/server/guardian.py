"""The process that undoes a server's mounts when that dies."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from zipoverlay import system
from zipoverlay.server import mounts

if TYPE_CHECKING:
    from zipoverlay.server.plan import MountPlan

_ORDERS = "GUARDIAN_ORDERS"


class Guardian:
    """The server's side. Call it on the main thread only."""

    def __init__(self, module: str, source: str, plan: MountPlan) -> None:
        """`module` is run if the server dies, and must call `clean_up`."""
        self._module, self._source = module, source
        self._root = str(plan.project.root) if plan.project else None
        self._process: system.Standby | None = None

    def guard(self, devices: Mapping[int, str]) -> None:
        """`devices` has the mount point of each FUSE connection, by its descriptor."""
        orders = json.dumps([self._source, self._root, list(devices.items())])
        successor = system.Standby(self._module, {_ORDERS: orders}, tuple(devices))
        self.dismiss()
        self._process = successor

    def dismiss(self) -> None:
        if self._process is not None:
            self._process.dismiss()
            self._process = None


def clean_up() -> str | None:
    """In the guardian: undo the mounts. Returns the root of the server's project, if it had one."""
    source, root, devices = json.loads(os.environ[_ORDERS])
    if devices:
        from zipoverlay.fuse.abort import fail_all_requests

        fail_all_requests(dict(devices), until_closed=0)
        for device, _ in devices:
            os.close(device)
    mounts.remove(source)
    return None if root is None else str(root)


if __name__ == "__main__":
    clean_up()
