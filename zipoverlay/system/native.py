"""The calls of this platform. The package's `__all__` says which of them others may use."""

import os
import sys

if sys.platform == "win32":
    from zipoverlay.system.windows.channels import *
    from zipoverlay.system.windows.console import *
    from zipoverlay.system.windows.copying import *
    from zipoverlay.system.windows.entries import *
    from zipoverlay.system.windows.files import *
    from zipoverlay.system.windows.folders import *
    from zipoverlay.system.windows.foreground import *
    from zipoverlay.system.windows.links import *
    from zipoverlay.system.windows.locks import *
    from zipoverlay.system.windows.paths import *
    from zipoverlay.system.windows.processes import *
    from zipoverlay.system.windows.runtime import *
    from zipoverlay.system.windows.status import *
else:
    from zipoverlay.system.posix.channels import *
    from zipoverlay.system.posix.copying import *
    from zipoverlay.system.posix.files import *
    from zipoverlay.system.posix.folders import *
    from zipoverlay.system.posix.foreground import *
    from zipoverlay.system.posix.locks import *
    from zipoverlay.system.posix.paths import *
    from zipoverlay.system.posix.processes import *
    from zipoverlay.system.posix.runtime import *
    from zipoverlay.system.posix.status import *


def runtime_path(subject: str) -> str:
    """A path in the runtime folder that stands for `subject`."""
    from xxhash import xxh3_64_hexdigest

    return os.path.join(runtime_folder(), xxh3_64_hexdigest(os.fsencode(os.path.normcase(subject))))
