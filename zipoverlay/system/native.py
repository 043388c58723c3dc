"""The calls of this platform."""

import sys

if sys.platform == "win32":
    from zipoverlay.system.windows.channels import *
    from zipoverlay.system.windows.entries import *
    from zipoverlay.system.windows.files import *
    from zipoverlay.system.windows.folders import *
    from zipoverlay.system.windows.foreground import *
    from zipoverlay.system.windows.links import *
    from zipoverlay.system.windows.locks import *
    from zipoverlay.system.windows.paths import *
    from zipoverlay.system.windows.processes import *
else:
    from zipoverlay.system.posix.channels import *
    from zipoverlay.system.posix.entries import *
    from zipoverlay.system.posix.files import *
    from zipoverlay.system.posix.folders import *
    from zipoverlay.system.posix.foreground import *
    from zipoverlay.system.posix.locks import *
    from zipoverlay.system.posix.processes import *
