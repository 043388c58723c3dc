"""What an install records in a project: that it is running, and what its builds wrote."""

import json
import os
from contextlib import suppress
from pathlib import Path

from zipoverlay import system, vfs
from zipoverlay.yarn.project import state_folder, state_path

_INSTALL_LOCK = "install.lock"


def lock_install(root: Path) -> system.Lock | None:
    return system.lock(state_folder(root) / _INSTALL_LOCK, timeout=0.1, create=True)


def is_installing(root: Path) -> bool:
    with suppress(OSError):
        if (lock := system.lock(state_path(root) / _INSTALL_LOCK, shared=True)) is None:
            return True
        lock.release()
    return False


def build_record_path(folder: str) -> str:
    """Beside the notes of the changes in `folder`, so that it goes when they do."""
    return f"{os.path.dirname(vfs.notes_path(folder))}/built"


def read_build_record(folder: str) -> dict[bytes, str] | None:
    """The `Edits.id_of` each change that a build made, by path. None if no install recorded any."""
    with suppress(OSError, ValueError, AttributeError):
        record = json.loads(Path(build_record_path(folder)).read_bytes())
        return {os.fsencode(path): change for path, change in record.items()}
    return None


def write_build_record(folder: str, record: dict[bytes, str]) -> None:
    os.makedirs(os.path.dirname(path := build_record_path(folder)), exist_ok=True)
    with system.atomic_replace(path) as file:
        file.write(json.dumps({os.fsdecode(each): record[each] for each in record}).encode())
