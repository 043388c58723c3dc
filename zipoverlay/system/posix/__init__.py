"""The names of `zipoverlay.system`, for Linux and macOS."""
