"""The names of `zipoverlay.system`, for Windows 10 and later. `posix` says what each promises."""

from zipoverlay.system.windows.paths import allow_long_paths

allow_long_paths()
