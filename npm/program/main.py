"""The frozen program: `zipoverlay`, or with `-m`, one of its modules as Python would run it."""

import os
import sys
from contextlib import suppress

_LIBRARY_PATH = "LD_LIBRARY_PATH"


def restore_environment(bundle: str) -> None:
    """Undo PyInstaller's changes, so that the user's command finds none of our libraries.

    The dynamic loader has read its variable by now, and a new start of this program sets it again.
    """
    os.environ.update(vars(sys).pop("environment_at_start"))
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
    if sys.platform == "win32":
        import ctypes

        os.add_dll_directory(bundle)  # Unlike the setting that it replaces, no child inherits it.
        ctypes.windll.kernel32.SetDllDirectoryW(None)
    elif os.environ.get(_LIBRARY_PATH) == bundle:
        del os.environ[_LIBRARY_PATH]
    elif os.environ.get(_LIBRARY_PATH, "").startswith(f"{bundle}:"):
        os.environ[_LIBRARY_PATH] = os.environ.pop(f"{_LIBRARY_PATH}_ORIG")


def restore_streams() -> None:
    """Node makes them non-blocking once it has used them, and its `execve` leaves them so."""
    if sys.platform != "win32":
        for fd in (0, 1, 2):
            with suppress(OSError):
                os.set_blocking(fd, True)


def main() -> None:
    restore_environment(vars(sys)["_MEIPASS"])
    if sys.argv[1:2] == ["-m"] and "".join(sys.argv[2:3]).startswith("zipoverlay."):
        import runpy

        del sys.argv[:2]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        from zipoverlay import cli

        restore_streams()
        cli.main()


main()
