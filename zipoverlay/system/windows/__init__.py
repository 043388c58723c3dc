"""The native calls of `zipoverlay.system`, for Windows 10+. `posix` says what each promises.

Importing this lifts the limit of 260 characters for the process, from the calls that are not
verbatim. The documented way needs an administrator to edit the registry. Go's runtime sets this
same flag in every program, for that reason.
"""

import ctypes

# Where the process environment block says that long paths are welcome.
_PEB_FLAGS, _LONG_PATHS = 3, 0x80

_current_block = ctypes.WinDLL("ntdll").RtlGetCurrentPeb
_current_block.restype = ctypes.c_void_p
ctypes.c_ubyte.from_address(_current_block() + _PEB_FLAGS).value |= _LONG_PATHS
