"""The copy of a view: writing it, and keeping it in sync with its sources."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from zipoverlay import system
from zipoverlay.copy import adopting, passes, skeleton
from zipoverlay.copy.context import Context
from zipoverlay.copy.disk import digest_of
from zipoverlay.copy.places import FOLDER, CopySource, Places, Skeleton, parent_of, to_text
from zipoverlay.copy.plan import CopyPlan, make_plan
from zipoverlay.copy.record import Depth, Record
from zipoverlay.copy.sources import tell_servers
from zipoverlay.copy.store import State, Store
from zipoverlay.copy.syncing import current_stamp, synchronize
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.view import Folder, View

if TYPE_CHECKING:
    from zipoverlay.copy.staging import Staging

_CATCH_UP_SECONDS = 8


class Copy:
    """Keeps a store's folder the same as `view`. Threads may share it, and processes the folder."""

    def __init__(self, view: View, store: Store) -> None:
        self._view = view
        self._store = store
        self._spec: Folder | None = None
        self._plan = CopyPlan({}, {}, "", {})
        self._reported: set[str] = set()
        # What the last pass left, which holds as long as the store has the same generation.
        self._generation = b""
        self._state: State | None = None
        self._stamps: dict[CopySource, str] = {}
        self._tripwires: list[str] = []

    def sync_from_overlay(self, staging: Staging | None = None) -> None:
        """Bring the copy up to date with the view. What that would overwrite is saved first.

        `staging` may have begun to unpack the new zips.
        """
        with self._pass(passes.LOCK_SECONDS, create=True) as context:
            spec = self._view.root.spec
            plan = self._plan if spec is self._spec else make_plan(self._view, spec)
            self._follow_plan(context, plan)
            new: dict[CopySource, Places] = {}
            for source, places in plan.places.items():
                record = self._record_of(source)
                if self._store.in_place:
                    adopting.adopt_unrecorded(context, record, places)
                if source.is_zip and all(each.unfinished for each in record.places.values()):
                    synchronize(context, record, {}, Depth.NONE)  # Empties what a kill has left.
                    new[source] = places
                else:
                    depth = Depth.FOLDERS if source.layer else Depth.ALL
                    self._follow_source(context, record, places, depth)
            if new:
                self._unpack(context, new, staging)
            self._spec, self._plan = spec, plan
            self._seal(context)

    def catch_up(self, changed: Collection[str] | None) -> bool:
        """Show what has changed in the overlay, and save the `changed` paths. False if that fails.

        None stands for any path. It leaves a copy alone that is being deleted, or the deletion
        would fail.
        """
        try:
            if self._spec is not None and self.is_intact():
                touched = self._plan.places if changed is None else self._sources_at(changed)
                with self._pass(_CATCH_UP_SECONDS) as context:
                    for source, places in self._plan.places.items():
                        if self._spec is None:  # See `stop_following`.
                            break
                        stamp = current_stamp(context, source, places)
                        if source in touched or not stamp or stamp != self._stamps.get(source):
                            depth = Depth.UNSHARED if source in touched else Depth.NONE
                            self._follow_source(context, self._record_of(source), places, depth)
        except ZipOverlayError as error:
            if self._spec is not None:
                self._report_once(str(error))
            return False
        return True

    def stop_following(self) -> None:
        """Before a last pass, which looks at everything. Any `catch_up` then ends, in silence."""
        self._spec = None

    def is_intact(self) -> bool:
        """False once someone has begun to delete the copy, or a package's folder in it."""
        tripwires = (os.path.join(self._store.copy, name) for name in self._tripwires)
        return self._store.exists() and all(map(os.path.exists, tripwires))

    def unseal(self) -> None:
        """Tell programs that the copy is not whole."""
        for path, content in self._plan.seals.items():
            with suppress(OSError):
                if content:
                    os.unlink(os.path.join(self._store.copy, to_text(path)))

    def folders_to_watch(self) -> set[str]:
        """The copy itself, and the real folders that it shows, except any that it lies in."""
        top, folders = self._store.copy, set()
        for source, places in self._plan.places.items():
            if source.path and not source.layer and not Path(top).is_relative_to(source.path):
                folders.add(source.path)
            for path in places if self._store.in_place else ():
                above = to_text(b"/" + path).partition("/node_modules/")[0]
                folders.add(os.path.normpath(f"{top}{above}/node_modules"))
        return folders if self._store.in_place else {top, *folders}

    def _sources_at(self, paths: Collection[str]) -> set[CopySource]:
        prefix = system.encode_path(self._store.copy) + b"/"
        owners: dict[bytes, CopySource] = {}
        for source, places in self._plan.places.items() if paths else ():
            # The places of a workspace outside the project start with `../`.
            owners |= {posixpath.normpath(prefix + place): source for place in places}
            if source.path and not source.layer:
                owners[system.encode_path(source.path)] = source
        found = set()
        for path in map(system.encode_path, paths):
            while path and path not in owners:
                path = parent_of(path)
            if path:
                found.add(owners[path])
        return found

    @contextmanager
    def _pass(self, timeout: float, *, create: bool = False) -> Iterator[Context]:
        with passes.visit(
            self._store,
            timeout,
            create=create,
            read_state=self._current_state,
            report=self._report_once,
            tell=self._tell,
        ) as context:
            if context is None:
                raise ZipOverlayError(f"cannot update {self._store.copy}: it has been deleted")
            yield context
            self._state, self._generation = context.state, self._store.generation()
            self._tripwires = context.state.tripwires

    def _current_state(self) -> State:
        store = self._store
        state, self._state = self._state, None  # A pass that fails leaves nothing known.
        if state is None or store.generation() != self._generation or not store.exists():
            self._stamps.clear()
            return store.read_state() or self._begin()
        return state

    def _begin(self) -> State:
        """Start a new copy. Old records go, since without a state their overlay is unknown."""
        store, tree = self._store, self._view.tree
        for key in store.record_keys():
            store.delete_record(key)
        store.write_state(state := State(tree.overlay, tree.read_only))
        return state

    def _follow_plan(self, context: Context, plan: CopyPlan) -> None:
        """Make the skeleton the plan's, with no place left that the plan lacks."""
        store, tree, disk, state = self._store, self._view.tree, context.disk, context.state
        if store.in_place and state.tripwires:
            state.tripwires[1:] = map(to_text, plan.seals)
        damaged = context.is_damaged()
        if (
            not (damaged or context.moved or context.restarted)
            and (state.overlay, state.read_only) == (tree.overlay, tree.read_only)
            and (state.places, state.skeleton) == (plan.digest, plan.skeleton)
        ):
            skeleton.update(store, disk, context.notices, state.skeleton, plan.skeleton)
            return
        self._stamps.clear()
        wanted = {store.key(source): places for source, places in plan.places.items()}
        passes.sync_all_to_overlay(context, wanted)
        if context.postponed and state.overlay != tree.overlay:
            raise ZipOverlayError(
                f"{store.copy} has changes for {state.overlay}: run `yarn install`, and try again"
            )
        if not state.skeleton:
            skeleton.make_first_tripwire(disk)
        skeleton.update(store, disk, context.notices, state.skeleton, plan.skeleton)
        moves_top = _top_folders(state.skeleton) != _top_folders(plan.skeleton)
        state.overlay, state.read_only = tree.overlay, tree.read_only
        state.skeleton, state.places = plan.skeleton, plan.digest
        if damaged or moves_top:
            skeleton.set_tripwires(store, disk, state)
        store.write_state(state)
        context.missing_folders = set()

    def _unpack(
        self, context: Context, new: dict[CopySource, Places], staging: Staging | None
    ) -> None:
        from zipoverlay.copy.staging import Staging, fill_new

        with closing(staging or Staging(self._store)) as staging:
            for record in fill_new(context, staging, new):
                self._follow_source(context, record, new.pop(record.source), Depth.NONE)
        for source, places in new.items():
            self._follow_source(context, self._record_of(source), places, Depth.NONE)

    def _seal(self, context: Context) -> None:
        store, state = self._store, context.state
        for path, content in self._plan.seals.items():
            if content and not context.disk.has_content(path, digest_of([content])):
                with system.atomic_replace(os.path.join(store.copy, to_text(path)), 0o644) as file:
                    file.write(content)
        if store.in_place and state.tripwires[1:] != (seals := [*map(to_text, self._plan.seals)]):
            state.tripwires[1:] = seals
            store.write_state(state)

    def _record_of(self, source: CopySource) -> Record:
        record = self._store.read_record(self._store.key(source))
        return replace(record, source=source) if record else Record(source)

    def _follow_source(
        self, context: Context, record: Record, places: Places, depth: Depth
    ) -> None:
        stamp = current_stamp(context, record.source, places)
        synchronize(context, record, places, depth, stamp=stamp)
        self._stamps[record.source] = record.stamp
        for line in record.omissions:
            self._report_once(line)

    def _tell(self, overlay: str) -> None:
        """Wait for the overlay's other servers. This one already shows the changes."""
        if overlay == self._view.tree.overlay:
            self._view.tree.on_outside_change()  # They were made through another tree.
            self._view.tree.servers.wait()
        else:
            tell_servers(overlay)

    def _report_once(self, line: str) -> None:
        if line not in self._reported:
            self._reported.add(line)
            warn(line)


def _top_folders(entries: Skeleton) -> set[bytes]:
    return {path for path, item in entries.items() if item == FOLDER and b"/" not in path}
