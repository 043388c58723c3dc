"""Saving the edits in a `node_modules` that version 0.1 unpacked, and clearing it.

That is made of *pieces*: a package without those nested in it, a link, a launcher, or a folder that
a tool had generated. A log has a digest of what was written to each. A package that no longer has
its digest was written to, and whichever zip does have it, with or without the overlay, is its base.
"""

import json
import os
import stat
from collections.abc import Callable, Container, Iterable
from contextlib import closing, suppress
from typing import NamedTuple

from xxhash import xxh3_128

from zipoverlay import system
from zipoverlay.copy import passes
from zipoverlay.copy.context import Context
from zipoverlay.copy.disk import Disk, digest_of
from zipoverlay.copy.places import CopySource, Place, join, parent_of
from zipoverlay.copy.record import PlaceRecord, Row
from zipoverlay.copy.scan import scan
from zipoverlay.copy.sources import OpenedSource, Unreadable
from zipoverlay.copy.store import State, Store
from zipoverlay.copy.to_overlay import ChangeSaver
from zipoverlay.errors import warn

MARK = ".zipoverlay-unpacked"

_STORE = b".instances"

#: Gives the zips that have a package of this name, each with the package's path in it.
Candidates = Callable[[str], Iterable[tuple[CopySource, bytes]]]
#: A mode and a way to read, by path in a piece.
Files = dict[bytes, tuple[int, Callable[[], Iterable[bytes]]]]


class _Piece(NamedTuple):
    kind: str
    stamp: str = ""
    digest: str = ""
    """Empty while the piece was unfinished."""


def sync_unpacked_to_overlay(
    node_modules: str, aside: str, overlay: str, candidates: Candidates, *, clear: bool
) -> None:
    """With `clear`, only tools' own folders stay, and what belongs to no zip moves to `aside`."""
    store = Store(node_modules, MARK, aside)
    if os.path.islink(node_modules) or not os.access(store.folder, os.W_OK):
        return
    with passes.explained(node_modules):
        try:
            held = store.lock(passes.LOCK_SECONDS, create=False)
        except FileNotFoundError:  # Another process was quicker.
            return
        if held is None:
            raise passes.busy(node_modules, passes.LOCK_SECONDS)
        with held, passes.running(store, State(overlay, False), held.release) as context:
            tree = _Unpacked(context, candidates)
            baseless = tree.sync_to_overlay()
            if clear:
                tree.clear(baseless)
    if clear:
        warn(f"removed what version 0.1 had unpacked in {node_modules}, and saved its edits")


class _Unpacked:
    def __init__(self, context: Context, candidates: Candidates) -> None:
        self._context = context
        self._disk = context.disk
        self._candidates = candidates
        self._pieces = _read_log(context.store.path("pieces"))
        inner_first = sorted(self._pieces, reverse=True)
        self._present = [path for path in inner_first if _lies_at(self._disk, path)]

    def sync_to_overlay(self) -> set[bytes]:
        """Returns the pieces that were written to and have no base."""
        written = {path: digest for path in self._present if (digest := self._new_digest(path))}
        # All bases first: saving one copy of a package changes what the next is compared with.
        bases = {path: self._base(path) for path in written}
        for path, base in bases.items():
            if base is not None:
                self._sync_to_overlay(path, *base)
                self._log(path, self._pieces[path]._replace(digest=written[path]))
        return {path for path, base in bases.items() if base is None}

    def clear(self, baseless: set[bytes]) -> None:
        disk, store = self._disk, self._context.store
        for path in self._present:
            if path not in baseless:
                self._delete(path)
            elif self._pieces[path].kind != "generated":
                self._set_aside(path)
        for path in self._pieces:
            self._prune(parent_of(path))
        if disk.is_folder(_STORE):
            self._set_aside(_STORE)
        disk.empty(os.fsencode(MARK))
        os.rmdir(store.folder)
        with suppress(OSError):
            os.rmdir(store.copy)

    def _new_digest(self, path: bytes) -> str | None:
        """None unless the piece was written to."""
        files, old = self._on_disk(path), self._pieces[path].digest
        new = _digest(path, files, ()) if old and files else old
        return None if new == old else new

    def _log(self, path: bytes, piece: _Piece) -> None:
        """So that the writes are not saved again after a `reset`."""
        with open(self._context.store.path("pieces"), "ab") as log:
            log.write(b"\n%b\n" % json.dumps([os.fsdecode(path), *piece]).encode())

    def _on_disk(self, piece: bytes) -> Files:
        files: Files = {}
        paths = [piece]
        for path in paths:
            mode = self._disk.status(path).st_mode
            if stat.S_ISDIR(mode):
                below = (join(path, name) for name in self._disk.names(path))
                paths += [each for each in below if each not in self._pieces]
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                files[path[len(piece) + 1 :]] = mode, _reader(self._disk, path, mode)
        return files

    def _base(self, piece: bytes) -> tuple[CopySource, PlaceRecord] | None:
        if self._pieces[piece].kind != "package" or not self._disk.is_folder(piece):
            return None
        no_overlay = self._context.store.path("none")
        for source, top in [each for name in self._names(piece) for each in self._candidates(name)]:
            for overlay in (self._context.state.overlay, no_overlay):
                with (
                    suppress(Unreadable),
                    closing(OpenedSource(source, overlay, read_only=True)) as s,
                ):
                    members = s.members(top, ())
                    files: Files = {
                        path: (each.mode, each.chunks) for path, each in members.items()
                    }
                    if _digest(piece, files, self._pieces) == self._pieces[piece].digest:
                        return source, self._record(piece, top, files)
        return None

    def _names(self, piece: bytes) -> set[str]:
        """An alias has another name in its package.json."""
        names = {os.fsdecode(piece).rpartition("node_modules/")[2]}
        with suppress(OSError, ValueError, LookupError, TypeError):
            manifest = b"".join(self._disk.chunks(join(piece, b"package.json"), stat.S_IFREG))
            names.add(str(json.loads(manifest)["name"]))
        return names

    def _record(self, piece: bytes, top: bytes, files: Files) -> PlaceRecord:
        """Version 0.1 kept only the executable bit of a mode, so the others are no change."""
        record = PlaceRecord(Place(top, frozenset()))
        for path, (mode, read) in files.items():
            if not _is_within(piece, path, self._pieces):
                digest = 0 if stat.S_ISDIR(mode) else digest_of(read())
                with suppress(OSError):
                    found = system.portable_mode(self._disk.status(join(piece, path)))
                    same = stat.S_IFMT(found) == stat.S_IFMT(mode) and not (found ^ mode) & 0o100
                    mode = found if same else mode
                record.rows[path] = Row(mode, 0, digest, 0, 0, 0, racy=True)
        return record

    def _sync_to_overlay(self, piece: bytes, source: CopySource, record: PlaceRecord) -> None:
        context, overlay = self._context, self._context.state.overlay
        found = scan(self._disk, piece, record)
        with closing(OpenedSource(source, overlay, read_only=False)) as opened:
            context.changed_overlays.add(overlay)
            ChangeSaver(context, opened, lambda intents: None).save(piece, record, found)
            opened.finish()

    def _delete(self, piece: bytes) -> None:
        """By a rename first: a piece that was half deleted would look written to."""
        if self._disk.is_folder(piece):
            away = join(os.fsencode(MARK), os.urandom(8).hex().encode())
            self._disk.allow(piece)
            system.move(self._disk.prefix + piece, self._disk.prefix + away)
            self._disk.forget(piece)
        else:
            self._disk.remove(piece)
        self._prune(parent_of(piece))

    def _set_aside(self, path: bytes) -> None:
        folder = self._context.store.set_aside(path)
        self._context.notices.set_aside(path, "no installed zip is what was unpacked there", folder)
        self._prune(parent_of(path))

    def _prune(self, folder: bytes) -> None:
        with suppress(OSError):
            while folder and folder not in self._pieces and _lies_at(self._disk, folder):
                system.remove_folder(self._disk.prefix + folder)
                folder = parent_of(folder)


def _read_log(path: str) -> dict[bytes, _Piece]:
    """The last line for a path counts, and one with nothing but the path removes it."""
    pieces: dict[bytes, _Piece] = {}
    with suppress(FileNotFoundError), open(path, "rb") as log:
        for line in log:
            with suppress(ValueError, TypeError):
                text, *fields = json.loads(line)
                piece = os.fsencode(text)
                pieces.pop(piece, None)
                # Pieces get deleted, so none may lead out of the folder.
                unsafe = {b"", b".", b"..", os.fsencode(MARK)}.intersection(piece.split(b"/"))
                if fields and not unsafe and b"\0" not in piece:
                    pieces[piece] = _Piece(*fields)
    return pieces


def _digest(piece: bytes, files: Files, other_pieces: Container[bytes]) -> str:
    """Of names, content and executable bits, as version 0.1 made it."""
    total = xxh3_128()
    for path in sorted(files, key=lambda each: each.split(b"/")):
        (mode, read), whole = files[path], join(piece, path)
        if stat.S_ISDIR(mode) or _is_within(piece, path, other_pieces):
            continue
        if stat.S_ISLNK(mode):
            total.update(b"%b\0link\0%b\0" % (whole, b"".join(read())))
            continue
        total.update(b"%b\0%d\0%d\0" % (whole, bool(mode & 0o100), sum(map(len, read()))))
        for chunk in read():
            total.update(chunk)
    return total.hexdigest()


def _is_within(piece: bytes, path: bytes, other_pieces: Container[bytes]) -> bool:
    while path and join(piece, path) not in other_pieces:
        path = parent_of(path)
    return bool(path)


def _lies_at(disk: Disk, path: bytes) -> bool:
    """Not behind a link, such as `npm link` puts in a package's place."""
    folder = parent_of(path)
    return disk.has(path) and (not folder or (disk.is_folder(folder) and _lies_at(disk, folder)))


def _reader(disk: Disk, path: bytes, mode: int) -> Callable[[], Iterable[bytes]]:
    return lambda: disk.chunks(path, mode)
