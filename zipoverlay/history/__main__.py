"""One save of a `Recorder`. The arguments are the project's root and its overlay."""

import os
import sys
from pathlib import Path

from zipoverlay.history.saving import is_installing, read_project, save_history
from zipoverlay.yarn.project import Project

if __name__ == "__main__":
    os.umask(0o022)  # A server clears its own.
    root, overlay = sys.argv[1:]
    # What an install writes is no edit. It saves by itself once it knows what its builds made.
    if is_installing(Path(root)):
        raise SystemExit(1)
    with read_project(Project(Path(root)), overlay) as workset:
        save_history(Path(root), workset)
