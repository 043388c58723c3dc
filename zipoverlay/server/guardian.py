"""The process that undoes a server's mounts if the server dies."""

import json
import os
from collections.abc import Mapping

from zipoverlay import system
from zipoverlay.server import mounts

_ORDERS = "GUARDIAN_ORDERS"


def start(module: str, source: str, root: str | None, devices: Mapping[int, str]) -> system.Standby:
    """Call it on the main thread. `module` is run if the server dies, and must call `clean_up`.

    `devices` has the mount point of each FUSE connection, by its descriptor.
    """
    orders = json.dumps([source, root, list(devices.items())])
    return system.Standby(module, {_ORDERS: orders}, tuple(devices))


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
