"""The copy's records on disk, and the folder beside the copy for what is set aside.

The records lie in the copy's `.zipoverlay` or, for a `node_modules`, in `.yarn/zipoverlay/copy`:

    .zipoverlay/         locked for every pass
      state.json         the overlay, the skeleton and the tripwires
      records/ID         a `Record` for each source
      intents/ID         what a sync is changing, until the record has it
      zips/ID            a hard link to each zip of the project's own cache
      generation         differs after every pass that changed something
      unsynced           the boot in which something was written that may not be on the disk yet
      modes              the true modes of what a pass has made accessible to itself
      staged             the place that last had a temporary file beside it
      tmp/

Paths inside the project are stored as relative ones, so that a copied project uses its own.
"""

import json
import os
import posixpath
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from xxhash import xxh3_128_hexdigest

from zipoverlay import system
from zipoverlay.copy.places import CopySource, Generated, Skeleton, to_bytes, to_text
from zipoverlay.copy.record import WRITE_BACK_SECONDS, Record
from zipoverlay.errors import ZipOverlayError

FOLDER_NAME = ".zipoverlay"
IN_PLACE_FOLDER = ".yarn/zipoverlay/copy"
#: The seal of a project's view.
READY = ".ready"
SET_ASIDE_SUFFIX = "-set-aside"

_FORMAT = 1
# Sorts before every name that the view has at its top.
_TRIPWIRE = ".-intact"


@dataclass(slots=True)
class State:
    overlay: str
    read_only: bool
    skeleton: Skeleton = field(default_factory=dict)
    places: str = ""
    """The digest of the plan that the skeleton is of. No record has a place that it lacks."""
    tripwires: list[str] = field(default_factory=list)
    identity: int = 0
    """The first tripwire's signature, which copying the project changes."""


class Store:
    """Everything but `exists`, `lock` and `read_state` needs the lock."""

    def __init__(
        self, copy: str, name: str = FOLDER_NAME, aside: str = "", *, in_place: bool = False
    ) -> None:
        """`in_place` is for the packages in `node_modules`. `copy` is then the project's root."""
        holder = os.path.dirname(copy)
        self._project = os.path.dirname(holder) if os.path.basename(holder) == ".yarn" else None
        if in_place:
            name, aside = IN_PLACE_FOLDER, os.path.join(copy, ".yarn", "view" + SET_ASIDE_SUFFIX)
            self._project = copy
        self.copy = copy
        self.in_place = in_place
        self.folder = os.path.normpath(os.path.join(copy, name))
        #: The path in the copy of a file that is missing while the copy is damaged.
        self.tripwire = to_bytes(f"{name}/{_TRIPWIRE}" if in_place else _TRIPWIRE)
        self._all_aside = aside or copy + SET_ASIDE_SUFFIX
        self._marked = False
        self._aside = ""

    def path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def exists(self) -> bool:
        return os.path.exists(self.path("state.json"))

    def lock(self, timeout: float, *, create: bool) -> system.Lock | None:
        """None if another pass still runs. Without `create`, raises if there is no folder."""
        if create:
            os.makedirs(self.folder, exist_ok=True)
        held = system.lock(self.folder, timeout=timeout)
        if held is not None:
            self._marked, self._aside = False, ""
        return held

    def read_state(self) -> State | None:
        try:
            stored = json.loads(self._read("state.json"))
            if stored["format"] != _FORMAT:
                raise ZipOverlayError(
                    f"{self.copy} was made by a newer zipoverlay: upgrade this one"
                )
            skeleton = {
                to_bytes(path): Generated(mode, to_bytes(content))
                for path, (mode, content) in stored["skeleton"].items()
            }
            overlay, read_only = self._absolute(stored["overlay"]), stored["readOnly"]
            rest = stored["places"], stored["tripwires"], stored["identity"]
            return State(overlay, read_only, skeleton, *rest)
        except (ValueError, KeyError, TypeError):
            return None

    def write_state(self, state: State) -> None:
        self.before_writing()
        skeleton = {
            to_text(path): (mode, to_text(content))
            for path, (mode, content) in state.skeleton.items()
        }
        stored = {
            "format": _FORMAT,
            "overlay": self._relative(state.overlay),
            "readOnly": state.read_only,
            "places": state.places,
            "tripwires": state.tripwires,
            "identity": state.identity,
            "skeleton": skeleton,
        }
        with system.atomic_replace(self.path("state.json")) as file:
            file.write(json.dumps(stored).encode())
        system.sync_folder(self.folder)

    def key(self, source: CopySource) -> str:
        """Names a source's files here. A zip keeps its key when the cache moves."""
        identity = source.layer or "/" + self._relative(source.path or "")
        return xxh3_128_hexdigest(to_bytes(identity))

    def record_keys(self) -> list[str]:
        try:
            return sorted(os.listdir(self.path("records")))
        except FileNotFoundError:
            return []

    def read_record(self, key: str) -> Record | None:
        record = Record.from_bytes(self._read("records", key))
        if record is not None and record.source.path is not None:
            record.source = record.source._replace(path=self._absolute(record.source.path))
        return record

    def write_record(self, record: Record) -> None:
        """Not synced: an older record, or none, makes the next pass compare more."""
        self.before_writing()
        key, source = self.key(record.source), record.source
        if not record.places:
            self.delete_record(key)
            return
        if source.path is not None:
            source = source._replace(path=self._relative(source.path))
        self._write(replace(record, source=source).to_parts(), "records", key)
        with suppress(FileNotFoundError):
            os.unlink(self.path("intents", key))

    def read_intents(self, source: CopySource) -> bytes:
        return self._read("intents", self.key(source))

    def add_intents(self, source: CopySource, lines: bytes) -> None:
        self.before_writing()
        with open(self.path("intents", self.key(source)), "ab") as log:
            log.write(lines)

    def delete_record(self, key: str) -> None:
        for folder in ("intents", "zips", "records"):
            with suppress(FileNotFoundError):
                system.remove_file(system.encode_path(self.path(folder, key)))

    def keep_zip(self, source: CopySource) -> None:
        """An upgrade deletes a local zip, which a change that is yet to be saved needs.

        A cache outside the project is shared, and Yarn deletes nothing from it.
        """
        if source.layer and source.path and not os.path.isabs(self._relative(source.path)):
            kept, staged = self.path("zips", self.key(source)), self.temporary()
            with suppress(OSError):
                if os.path.exists(kept) and os.path.samefile(kept, source.path):
                    return
                if system.create_hard_link(
                    staged, system.encode_path(os.path.realpath(source.path))
                ):
                    system.move(staged, system.encode_path(kept))

    def reachable(self, source: CopySource) -> CopySource:
        """`source`, with the zip that was kept if its own has gone."""
        if source.layer and source.path and not os.path.exists(source.path):
            kept = self.path("zips", self.key(source))
            if os.path.exists(kept):
                return source._replace(path=kept)
        return source

    def generation(self) -> bytes:
        return self._read("generation")

    def before_writing(self) -> None:
        """Call this before a pass changes anything in the copy."""
        if self._marked:
            return
        for folder in ("records", "intents", "zips", "tmp"):
            with suppress(FileExistsError):
                os.mkdir(self.path(folder))
        for leftover in os.listdir(self.path("tmp")):
            with suppress(OSError):  # On Windows it may be another name of an open file.
                system.remove_file(system.encode_path(self.path("tmp", leftover)))
        if place := self._read("staged"):
            self._free_name_beside(place)
        self._write([os.urandom(16)], "generation")
        if not os.path.exists(self.path("unsynced")):
            self._write([system.boot_id().encode()], "unsynced")
            system.sync_folder(self.folder)
        self._marked = True

    def may_have_lost_power(self) -> bool:
        """Whether the machine has restarted since writes that were not known to be on the disk."""
        unsynced, generation = self.path("unsynced"), self.path("generation")
        if not os.path.exists(unsynced):
            return False
        if self._read("unsynced") != system.boot_id().encode() or not os.path.exists(generation):
            return True
        with suppress(OSError):
            if time.time() - os.path.getmtime(generation) > WRITE_BACK_SECONDS:
                os.unlink(unsynced)
        return False

    def mark_verified(self) -> None:
        """Every file has been read and repaired since the restart."""
        self.before_writing()
        self._write([system.boot_id().encode()], "unsynced")

    def temporary(self, place: bytes = b"") -> bytes:
        """A free name on the disk of `place`. The next pass deletes what a kill leaves there."""
        self.before_writing()
        if not (self.in_place and place):
            return system.encode_path(self.path("tmp", os.urandom(8).hex()))
        # In a container, `node_modules` is often another disk than `.yarn`.
        if self._read("staged") != place:
            self._write([place], "staged")
        return self._free_name_beside(place)

    def set_aside(self, path: bytes) -> str:
        """Move what lies at `path` in the copy out of it. Returns the folder that now has it."""
        import shutil  # Every command imports this module.

        shutil.move(*self._paths_for_aside(path))
        return self._aside

    def link_aside(self, path: bytes) -> str:
        """Like `set_aside`, for a file that must keep its name until another takes it."""
        file, target = self._paths_for_aside(path)
        if not system.create_hard_link(os.fsencode(target), os.fsencode(file)):
            import shutil

            shutil.copy2(file, target)
        return self._aside

    def _free_name_beside(self, place: bytes) -> bytes:
        path = b"%b/%b.zipoverlay-tmp" % (system.encode_path(self.copy), place)
        with suppress(OSError):
            system.remove_file(path)
        return path

    def _paths_for_aside(self, path: bytes) -> tuple[str, str]:
        """The whole path of an entry of the copy, and a free one for it among what is set aside."""
        self.before_writing()
        if not self._aside:
            top = self._all_aside
            os.makedirs(top, exist_ok=True)
            with open(os.path.join(top, ".gitignore"), "wb") as file:
                file.write(b"*\n")
            name = f"{time.strftime('%Y-%m-%d')}-{os.urandom(4).hex()}"
            self._aside = os.path.join(top, name)
        # Without the `../` of a workspace outside the project.
        target = system.encode_path(self._aside) + posixpath.normpath(b"/" + path)
        while os.path.lexists(target):
            target += b"~"
        os.makedirs(os.path.dirname(target), exist_ok=True)
        return os.fsdecode(system.encode_path(self.copy) + b"/" + path), os.fsdecode(target)

    def _read(self, *names: str) -> bytes:
        try:
            with open(self.path(*names), "rb", buffering=0) as file:
                return file.readall()
        except (FileNotFoundError, NotADirectoryError):
            return b""

    def _write(self, parts: list[bytes], *names: str) -> None:
        staged = self.path("tmp", names[-1])
        with open(staged, "wb") as file:
            file.writelines(parts)
        os.replace(staged, self.path(*names))

    def _relative(self, path: str) -> str:
        if self._project is None or not path.startswith(prefix := self._project + os.sep):
            return path
        return path.removeprefix(prefix).replace(os.sep, "/")

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._project or "", path))
