"""`.trash/DATE-ID/X.zip` in an overlay, where `gc` put unused layers up to 0.2.0."""

import time
from contextlib import suppress
from pathlib import Path

from zipoverlay import vfs
from zipoverlay.errors import warn
from zipoverlay.history.saving import keep_dropped
from zipoverlay.history.store import KEEP_SECONDS, open_history
from zipoverlay.packages.workset import Workset


def move_trash_to_history(root: Path, workset: Workset) -> None:
    """Each layer keeps its age, but gets at least half of the history's time."""
    overlay = workset.tree.overlay
    for folder in vfs.set_aside_folders(overlay, ".trash"):
        with suppress(FileNotFoundError):  # Another command was quicker.
            dropped = max(Path(folder).parent.stat().st_mtime, time.time() - KEEP_SECONDS / 2)
            with open_history(root, dropped) as history:
                if problem := keep_dropped(history, workset, workset.at(folder), "gc"):
                    warn(f"left {folder} as it is, because {problem}")
                else:
                    vfs.drop_set_aside(overlay, folder)
