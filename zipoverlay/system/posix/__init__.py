"""The native calls of `zipoverlay.system`, for Linux and macOS."""
