"""What has been unpacked into one `node_modules`: a log of JSON lines, the last for a path counts.

A piece is logged as unfinished before anything in it is touched, so whatever an interruption leaves
there is known to be ours.
"""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from zipoverlay.copy.unpacking.pieces import Kind

#: Yarn's install deletes all in a `node_modules` but its dot folders, so the record lies in one.
MARK = b".zipoverlay-unpacked"


class Written(NamedTuple):
    kind: Kind
    stamp: str = ""
    """Of its source."""
    digest: str = ""
    """Of what was written; empty while the piece is unfinished."""


class Record:
    def __init__(self, node_modules: bytes) -> None:
        self.pieces: dict[bytes, Written] = {}
        self._file = os.path.join(node_modules, MARK, b"pieces")
        self._lines = 0
        with suppress(FileNotFoundError), open(self._file, "rb") as file:
            for line in filter(bytes.strip, file):
                self._lines += 1
                # Without its line a piece counts as the user's, unless it is just as it should be.
                with suppress(ValueError, TypeError):
                    path, *fields = json.loads(line)
                    self._take(os.fsencode(path), Written(*fields) if fields else None)

    def note(self, path: bytes, written: Written | None) -> None:
        """None says that the piece is gone."""
        with open(self._file, "ab") as file:
            file.write(_line(path, written))
        self._lines += 1
        self._take(path, written)

    def compact(self) -> None:
        if self._lines > len(self.pieces):
            with open(self._file + b".new", "wb") as file:
                file.writelines(_line(*each) for each in sorted(self.pieces.items()))
            os.replace(self._file + b".new", self._file)
            self._lines = len(self.pieces)

    def _take(self, path: bytes, written: Written | None) -> None:
        if written is None:
            self.pieces.pop(path, None)
        # Recorded paths get deleted, so none may lead out of the folder.
        elif b"\0" not in path and {b"", b".", b"..", MARK}.isdisjoint(path.split(b"/")):
            self.pieces[path] = written


def _line(path: bytes, written: Written | None) -> bytes:
    # The line break comes first, to end a line that an interruption tore.
    return b"\n" + json.dumps([os.fsdecode(path), *(written or ())]).encode()
