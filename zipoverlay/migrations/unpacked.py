"""Saving the edits in a `node_modules` that version 0.1 unpacked, and clearing it.

That is made of *pieces*: a package without those nested in it, a link, a launcher, or a folder that
a tool had generated. A log has a digest of what was written to each. A package that no longer has
its digest was written to, and whichever zip does have it, with or without the overlay, is its base.
"""

import json
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import partial

from xxhash import xxh3_128

from zipoverlay import system
from zipoverlay.copy import passes
from zipoverlay.copy.adopting import record_of
from zipoverlay.copy.context import Context
from zipoverlay.copy.places import CopySource, Place, join, parent_of
from zipoverlay.copy.record import PlaceRecord
from zipoverlay.copy.scan import scan
from zipoverlay.copy.sources import OpenedSource, Unreadable
from zipoverlay.copy.store import SET_ASIDE_SUFFIX, State, Store
from zipoverlay.copy.to_overlay import ChangeSaver
from zipoverlay.errors import warn
from zipoverlay.layouts.tool_folders import workspaces_and_packages
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project

_STORE = b".instances"

#: A mode and a way to read, by path in `node_modules`.
Files = Mapping[bytes, tuple[int, Callable[[], Iterable[bytes]]]]


def sync_to_overlay(project: Project, overlay: str, mark: str, *, clear: bool) -> None:
    """`mark` is the folder in each `node_modules` that has the log.

    With `clear`, only tools' own folders stay, and what belongs to no zip is set aside.
    """
    manifest = project.read_manifest()
    # The root's last, since it tells that there is still something to do.
    for workspace in reversed(workspaces_and_packages(project)[0]):
        folder = os.path.normpath(project.root / workspace / "node_modules")
        store = Store(folder, mark, f"{project.view}{SET_ASIDE_SUFFIX}")
        if os.path.islink(folder) or not os.access(store.folder, os.W_OK):
            continue
        with passes.visit(store, read_state=lambda: State(overlay, False)) as context:
            if context is not None:  # Otherwise another process was quicker.
                tree = _Unpacked(context, manifest, os.fsencode(mark))
                baseless = tree.save()
                if clear:
                    tree.clear(baseless)
                    warn(f"removed what version 0.1 had unpacked in {folder}, and saved its edits")


class _Unpacked:
    def __init__(self, context: Context, manifest: Manifest, mark: bytes) -> None:
        self._context, self._disk = context, context.disk
        self._manifest, self._mark = manifest, mark
        self._log = context.store.path("pieces")
        #: The kind of each, and its digest, which is empty if the piece was never finished.
        self._pieces: dict[bytes, tuple[str, str]] = {}
        with suppress(FileNotFoundError), open(self._log, "rb") as log:
            for line in log:
                with suppress(ValueError, TypeError):
                    self._note(*json.loads(line))
        self._present = [path for path in sorted(self._pieces, reverse=True) if self._lies_at(path)]

    def save(self) -> set[bytes]:
        """Returns the pieces that were written to and have no base."""
        context, overlay = self._context, self._context.state.overlay
        written = {}
        for piece in self._present:
            files, logged = self._on_disk(piece), self._pieces[piece][1]
            if logged and files and (digest := _digest(files)) != logged:
                # All bases first: saving one copy of a package changes what the next one shows.
                written[piece] = digest, self._base(piece)
        for piece, (digest, base) in written.items():
            if base is None:
                continue
            source, record = base
            found = scan(self._disk, piece, record)
            for path in [path for path in found.changed if self._is_of_another(piece, path)]:
                del found.changed[path]
            with closing(OpenedSource(source, overlay, read_only=False)) as opened:
                context.changed_overlays.add(overlay)
                ChangeSaver(context, opened, lambda intents: None).save(piece, record, found)
                opened.finish()
            with open(self._log, "a") as log:  # Or they would be saved again after a `reset`.
                log.write(f"\n{json.dumps([os.fsdecode(piece), 'package', '', digest])}\n")
        return {piece for piece, (_, base) in written.items() if base is None}

    def clear(self, baseless: set[bytes]) -> None:
        disk, store = self._disk, self._context.store
        for piece in self._present:
            if piece not in baseless:
                # By a rename first: a piece that was half deleted would look written to.
                away = join(self._mark, os.urandom(8).hex().encode())
                if disk.is_folder(piece):
                    disk.allow(piece)
                system.move(disk.prefix + piece, disk.prefix + away)
                disk.forget(piece)
            elif self._pieces[piece][0] != "generated":
                self._set_aside(piece)
        for folder in map(parent_of, sorted(self._pieces, reverse=True)):
            with suppress(OSError):
                while folder and self._lies_at(folder):
                    system.remove_folder(disk.prefix + folder)
                    folder = parent_of(folder)
        if disk.is_folder(_STORE):
            self._set_aside(_STORE)
        disk.empty(self._mark)
        os.rmdir(store.folder)
        with suppress(OSError):
            os.rmdir(store.copy)

    def _note(self, path: str, kind: str = "", stamp: str = "", digest: str = "") -> None:
        """One line of the log. The last for a path counts, and one with no `kind` removes it."""
        self._pieces.pop(piece := os.fsencode(path), None)
        # Pieces get deleted, so none may lead out of the folder.
        is_safe = {b"", b".", b"..", self._mark}.isdisjoint(piece.split(b"/"))
        if kind and is_safe and b"\0" not in piece:
            self._pieces[piece] = kind, digest

    def _on_disk(self, piece: bytes) -> Files:
        files, paths = {}, [piece]
        for path in paths:
            mode = self._disk.status(path).st_mode
            if stat.S_ISDIR(mode):
                below = (join(path, name) for name in self._disk.names(path))
                paths += [each for each in below if each not in self._pieces]
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                files[path] = mode, partial(self._disk.chunks, path, mode)
        return files

    def _base(self, piece: bytes) -> tuple[CopySource, PlaceRecord] | None:
        context, (kind, digest) = self._context, self._pieces[piece]
        if kind != "package" or not self._disk.is_folder(piece):
            return None
        names = {piece.rpartition(b"node_modules/")[2]}
        with suppress(OSError, ValueError, LookupError, TypeError):  # An alias has another there.
            fields = b"".join(self._disk.chunks(join(piece, b"package.json"), stat.S_IFREG))
            names.add(os.fsencode(json.loads(fields)["name"]))
        for archive, steps in self._manifest.homes.items():
            source = CopySource(os.fsdecode(archive), self._manifest.archives[archive])
            place, is_named = Place(b"/".join(steps), frozenset()), b"/".join(steps[1:]) in names
            for overlay in (context.state.overlay, context.store.path("none")) if is_named else ():
                with (
                    suppress(Unreadable),
                    closing(OpenedSource(source, overlay, read_only=True)) as zipped,
                ):
                    members = zipped.members(place.top, ())
                    own = {p: m for p, m in members.items() if not self._is_of_another(piece, p)}
                    files = {join(piece, path): (m.mode, m.chunks) for path, m in own.items()}
                    if _digest(files) == digest:
                        return source, record_of(context, piece, place, own)
        return None

    def _is_of_another(self, piece: bytes, path: bytes) -> bool:
        """Whether a path in `piece` lies in a piece that is nested there."""
        while path and join(piece, path) not in self._pieces:
            path = parent_of(path)
        return bool(path)

    def _set_aside(self, path: bytes) -> None:
        folder = self._context.store.set_aside(path)
        self._context.notices.set_aside(path, "no installed zip is what was unpacked there", folder)

    def _lies_at(self, path: bytes) -> bool:
        """Not behind a link, such as `npm link` puts in a package's place."""
        folder = parent_of(path)
        is_real = not folder or (self._disk.is_folder(folder) and self._lies_at(folder))
        return is_real and self._disk.has(path)


def _digest(files: Files) -> str:
    """Of names, content and executable bits, as version 0.1 made it."""
    total = xxh3_128()
    for path in sorted(files, key=lambda each: each.split(b"/")):
        mode, read = files[path]
        if stat.S_ISLNK(mode):
            total.update(b"%b\0link\0%b\0" % (path, b"".join(read())))
        elif not stat.S_ISDIR(mode):
            total.update(b"%b\0%d\0%d\0" % (path, bool(mode & 0o100), sum(map(len, read()))))
            for chunk in read():
                total.update(chunk)
    return total.hexdigest()
