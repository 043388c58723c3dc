"""What importing the library costs."""

import subprocess
import sys


def test_the_library_loads_nothing_that_needs_linux_or_an_extra():
    script = "import sys; from zipoverlay import *; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "zipoverlay.vfs" in loaded
    assert not loaded & {"zipoverlay.fuse.session", "zipoverlay.server", "zipoverlay.cli", "fsspec"}
