"""Every call that differs between platforms, named for what it guarantees.

Other packages take these calls from here, and use `os` directly for whatever works alike
everywhere. Descriptors are binary, and no child process inherits them.

native
    The calls that each platform implements for itself. `posix` has them for Linux and macOS, and
    says what each promises; `windows` follows it. The other modules here are written once. Other
    packages may use only the names that every platform has.
path
    A `str` as the platform spells it, or else `bytes` from `encode_path`, to which names from a zip
    can be added with `/`. A *portable* path is spelt as Yarn does: an absolute one starts with `/`.
status
    An `os.stat_result`, with the meaning that it has on Linux.
runtime folder
    One user's private folder for sockets and logs. Nothing in it has to survive.
"""

from zipoverlay.system.atomic import *
from zipoverlay.system.attributes import *
from zipoverlay.system.copying import *
from zipoverlay.system.locks import *
from zipoverlay.system.native import *
from zipoverlay.system.portable import *
from zipoverlay.system.process_info import *
from zipoverlay.system.runtime import *
from zipoverlay.system.trees import *
