"""What a pass has to tell the user, gathered so that a thousand files make one line."""

import os
from collections import defaultdict

from zipoverlay.copy.places import join, to_text

NO_LINKS = "this disk or this user cannot have links"
BAD_NAME = "this disk cannot have that name"
SAME_NAME = "this disk takes it for the same name as another in its folder"


class Notices:
    """Paths are relative to the copy."""

    def __init__(self, copy: str) -> None:
        self._copy = copy
        self._paths: defaultdict[tuple[str, str], list[bytes]] = defaultdict(list)

    def conflict(self, path: bytes, other_name: bytes) -> None:
        self._paths[
            "",
            " was changed both in the copy and outside it: the later version keeps the name, "
            f"and the other lies beside it as NAME{to_text(other_name)}",
        ].append(path)

    def deletion_overruled(self, path: bytes) -> None:
        self._paths["", " was deleted on one side and changed on the other, so it stays"].append(
            path
        )

    def restored(self, path: bytes, reason: str) -> None:
        self._paths["", f" does not count as deleted: {reason}"].append(path)

    def set_aside(self, path: bytes, reason: str, folder: str) -> None:
        self._paths["cannot save ", f": {reason}; moved to {folder}"].append(path)

    def superseded(self, path: bytes, folder: str) -> None:
        self._paths[
            "",
            " was written to, and was also replaced or deleted in another instance of its package: "
            f"what it held is kept in {folder}",
        ].append(path)

    def postponed(self, path: bytes, reason: str) -> None:
        self._paths["cannot save ", f" for now: {reason}"].append(path)

    def held_open(self, place: bytes, path: bytes) -> None:
        self._paths["cannot update ", " until another program closes it"].append(join(place, path))

    def left_out(self, place: bytes, path: bytes, reason: str) -> None:
        self._paths["left out ", f": {reason}"].append(join(place, path))

    def lines(self) -> list[str]:
        lines = []
        for (before, after), paths in self._paths.items():
            first = os.path.join(self._copy, *to_text(min(paths)).split("/"))
            more = f" (and {len(paths) - 1:,} more)" if paths[1:] else ""
            lines.append(f"{before}{first}{more}{after}")
        return lines
