"""A history on disk: an index of states, and the contents that they name by digest.

Contents are written first and the index is replaced in one step, so a kill loses no earlier state.
"""

import errno
import json
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.history import location
from zipoverlay.packages.edits import Blob, digest

KEEP_SECONDS = 14 * 24 * 3600
SIZE_LIMIT = 256 * 10**6
#: For each place.
MOST_SUPERSEDED = 30

_INDEX = "index"
_MISSED = "missed"
_LOCK_SECONDS = 5
_BLOCK = 4096
_CHUNK = 1 << 20

#: `lost` means dropped by something other than our commands: `git clean`, `rm -rf`, an upgrade.
Fate = Literal["current", "superseded", "reset", "gc", "lost", "restored"]
DROPPED = ("reset", "gc", "lost")


class Side(NamedTuple):
    """One version of a file, a symlink or a directory."""

    mode: int
    size: int
    content: str


class FileEdit(NamedTuple):
    path: str
    """In the archive."""
    base: Side | None
    edited: Side | None


@dataclass
class State:
    place: str
    """From the project's root, so that it holds after a move."""
    name: str
    version: str | None
    archive: str
    listing: str
    """The digest of its `FileEdit`s."""
    files: int
    size: int
    too_large: int
    """How many of the files were left out for want of room."""
    time: float
    """When it was saved or, unless it is current, when it ended."""
    number: int = 0
    fate: Fate = "current"
    has_base: bool = True
    """False if the zip was gone, so that only the edited side is known."""
    unplugged: bool = False
    applies: bool = True
    incarnation: int = 0
    """Differs once the place has been deleted and made again."""
    announced: str = ""
    """Whether the package was `installed` or `absent` when this state was last reported."""

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name


class History:
    """One checkout's history, from `open_history`. Its folder is made by the first write.

    A failure to read or write it is never raised. It is left in `error`, and the states go on in
    memory, so that they still tell which packages have edits.
    """

    def __init__(self, root: Path, folder: Path | None, held: ExitStack, now: float) -> None:
        self.root, self.now = root, now
        self.states: list[State] = []
        """Oldest first."""
        self.stamps: dict[str, str] = {}
        """For each place, a digest of its files' times when it was last compared with its zip."""
        self.error: OSError | None = None
        self._folder, self._held = folder, held
        self._last_number = 0
        self._listings: dict[str, list[FileEdit]] = {}
        self._committed = self._encode()
        if folder is not None:
            with self._attempt():
                self._load(folder)

    def current(self, place: str) -> State | None:
        return next((s for s in self.states if s.place == place and s.fate == "current"), None)

    def add(self, state: State) -> None:
        """It gets the next number, and replaces an equal state that was only superseded."""
        same = state.place, state.archive, state.listing, "superseded"
        self.states = [s for s in self.states if (s.place, s.archive, s.listing, s.fate) != same]
        self._last_number += 1
        self.states.append(replace(state, number=self._last_number))

    def end(self, state: State, fate: Fate) -> None:
        state.fate, state.time = fate, self.now
        self.stamps.pop(state.place, None)

    def put(self, blob: Blob | None) -> Side | None:
        """Raises what reading the blob raises."""
        if blob is None:
            return None
        if blob.size <= _CHUNK:
            blob = Blob.of(b"".join(blob.chunks()), blob.st_mode)
        content = digest(blob.chunks())
        with self._attempt():
            if self.error is None and _size(self._object(content)) != blob.size:
                # A large file is read twice, and may have changed in between.
                with open(temporary := self._object("new"), "wb") as file:
                    content = digest(chunk for chunk in blob.chunks() if file.write(chunk))
                os.replace(temporary, self._object(content))
        return Side(blob.st_mode, blob.size, content)

    def get(self, side: Side | None) -> Blob | None:
        if side is None:
            return None
        path = self._object(side.content)
        read = partial(system.read_chunks, system.encode_path(path))
        if _size(path) < 0 or digest(read()) != side.content:
            raise ZipOverlayError(
                f"{path} is damaged: choose another state from `zipoverlay restore --list`"
            )
        return Blob(side.mode, side.size, read)

    def put_listing(self, files: list[FileEdit]) -> str:
        side = self.put(Blob.of(json.dumps(sorted(files, key=lambda each: each.path)).encode()))
        assert side is not None
        self._listings[side.content] = files
        return side.content

    def files(self, state: State) -> list[FileEdit]:
        """Empty if the listing is damaged."""
        if state.listing not in self._listings:
            self._listings[state.listing] = []
            with suppress(OSError, ValueError, TypeError):
                self._listings[state.listing] = [
                    FileEdit(path, base and Side(*base), edited and Side(*edited))
                    for path, base, edited in json.loads(self._object(state.listing).read_bytes())
                ]
        return self._listings[state.listing]

    def commit(self) -> None:
        """Write the index if it has changed, without the states that are too old or too many."""
        self._expire()
        if self.error is not None or self._encode() == self._committed:
            return
        with self._attempt():
            needed = self._fit()
            with system.atomic_replace(self._open_folder() / _INDEX) as file:
                file.write(data := self._encode())
            self._committed = data
            for name in set(os.listdir(self._object(""))) - needed:
                self._object(name).unlink()

    def forget_ended(self) -> None:
        self.states = [s for s in self.states if s.fate == "current"]
        if self._folder is not None:
            self._committed = b""  # Contents that no state names go too.

    def _expire(self) -> None:
        superseded: Counter[str] = Counter()
        for state in sorted(self.states, key=_priority, reverse=True):
            is_spare = state.fate == "superseded"
            superseded[state.place] += is_spare
            is_old = state.fate != "current" and self.now - state.time > KEEP_SECONDS
            if is_old or (is_spare and superseded[state.place] > MOST_SUPERSEDED):
                self.states.remove(state)

    def _fit(self) -> set[str]:
        """Keep the most valuable states that fit the limit. Returns the contents that they need."""
        needed: set[str] = set()
        total = 0
        for state in sorted(self.states, key=_priority, reverse=True):
            files = self.files(state)
            sides = (side for each in files for side in (each.base, each.edited) if side)
            sizes = {side.content: side.size for side in sides}
            sizes[state.listing] = _size(self._object(state.listing))
            extra = sum(on_disk(sizes[each]) for each in sizes.keys() - needed)
            if state.fate == "current" or total + extra <= SIZE_LIMIT:
                needed.update(sizes)
                total += extra
            else:
                self.states.remove(state)
        return needed

    def _object(self, name: str) -> Path:
        return self._open_folder() / "objects" / name

    def _open_folder(self) -> Path:
        if self._folder is None:
            self._folder = location.create_folder(self.root)
            if self._load(self._folder):
                raise OSError(errno.EBUSY, "another process has just started it")
            _expire_others()
        return self._folder

    def _load(self, folder: Path) -> bool:
        """Lock it, and read the index. False if there is none, or a damaged one."""
        if (lock := system.lock(folder / "lock", timeout=_LOCK_SECONDS, create=True)) is None:
            raise OSError(errno.EBUSY, "another process keeps it locked", str(folder))
        self._held.enter_context(lock)
        (folder / "objects").mkdir(exist_ok=True)
        (folder / _MISSED).unlink(missing_ok=True)
        location.note_checkout(folder, self.root)
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            index = json.loads((folder / _INDEX).read_bytes())
            self.states = [State(**each) for each in index["states"]]
            self.stamps, self._last_number = index["stamps"], index["last_number"]
            self._committed = self._encode()
            return True
        return False

    def _encode(self) -> bytes:
        states = list(map(asdict, self.states))
        index = {"states": states, "stamps": self.stamps, "last_number": self._last_number}
        return json.dumps(index).encode()

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = self.error or error


@contextmanager
def open_history(root: Path, now: float | None = None) -> Iterator[History]:
    """The history of the project at `root`, locked. It is committed if the block ends well.

    States that end with the same `now` count as dropped together.
    """
    with ExitStack() as held:
        history = History(root, location.find_folder(root), held, now or time.time())
        yield history
        history.commit()


def on_disk(size: int) -> int:
    return size + -size % _BLOCK


def _priority(state: State) -> tuple[bool, bool, float, int]:
    return state.fate == "current", state.fate in DROPPED, state.time, state.number


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return -1


def _expire_others() -> None:
    """Delete the histories of checkouts that have long been gone. Runs when one is created."""
    for folder, checkout in location.all_histories():
        with suppress(OSError):
            if not os.path.exists(checkout.root):
                # The two weeks start when the checkout is first missed.
                if not (missed := folder / _MISSED).exists():
                    missed.touch()
                elif time.time() - missed.stat().st_mtime > KEEP_SECONDS:
                    system.remove_tree(str(folder))
