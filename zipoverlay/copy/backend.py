"""The copy of a live view, as a server keeps it."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from zipoverlay.copy import passes, skeleton
from zipoverlay.copy.context import Context
from zipoverlay.copy.plan import FOLDER, Places, Plan, make_plan
from zipoverlay.copy.record import Depth, Record
from zipoverlay.copy.store import State, Store
from zipoverlay.copy.turn import current_stamp, synchronize
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.view import Folder, View
from zipoverlay.view.sources import Source, settings_of, tell_servers

_CATCH_UP_SECONDS = 8
_DELETION_SECONDS = 30


class Copy:
    """Keeps `folder` the same as `view`. Threads may share it, and processes the folder."""

    def __init__(self, view: View, folder: str) -> None:
        self._view = view
        self._store = Store(folder)
        self._turn = threading.Lock()
        self._spec: Folder | None = None
        self._plan = Plan({}, {}, "")
        self._reported: set[str] = set()
        # What the last pass left, which holds as long as the store has the same generation.
        self._generation = b""
        self._state: State | None = None
        self._stamps: dict[Source, str] = {}
        self._tripwires: list[str] = []
        self._damaged_at: float | None = None

    def write_out(self) -> None:
        """Bring the copy up to date with the view. What that would overwrite is taken in first.

        It also carries changes between the places that show one source, and to real folders.
        """
        with self._pass(passes.LOCK_SECONDS) as context:
            self._write_out(context, look=True, repair=True)

    def catch_up(self, *, look: bool = False) -> None:
        """Show what has changed in the overlay or, with `look`, anywhere. Raises nothing.

        It leaves a copy alone that is being deleted, or the deletion would fail.
        """
        try:
            if self._spec is not None and not self._may_be_going():
                with self._pass(_CATCH_UP_SECONDS) as context:
                    self._write_out(context, look=look, repair=self._damaged_at is not None)
        except ZipOverlayError as error:
            self._report_once(str(error))

    def take_in(self, timeout: float = passes.LOCK_SECONDS) -> None:
        """Apply every change in the copy to the overlay."""
        if self._store.exists():
            with self._pass(timeout) as context:
                self._stamps.clear()
                passes.take_in_all(context)

    def take_in_early(self) -> None:
        """The same while programs are at work, on the terms of `catch_up`."""
        try:
            if not self._may_be_going():
                self.take_in(_CATCH_UP_SECONDS)
        except ZipOverlayError as error:
            self._report_once(str(error))

    def _may_be_going(self) -> bool:
        if not self._store.exists():
            return True
        if all(os.path.exists(os.path.join(self._store.copy, name)) for name in self._tripwires):
            self._damaged_at = None
            return False
        self._damaged_at = since = self._damaged_at or time.monotonic()
        return time.monotonic() - since < _DELETION_SECONDS

    @contextmanager
    def _pass(self, timeout: float) -> Iterator[Context]:
        store, deadline = self._store, time.monotonic() + timeout
        with passes.explained(store.copy), ExitStack() as locks:
            # Threads queue here, where they need not poll.
            if not self._turn.acquire(timeout=timeout):
                raise passes.busy(store.copy, timeout)
            locks.callback(self._turn.release)
            held = store.lock(deadline - time.monotonic(), create=True)
            if held is None:
                raise passes.busy(store.copy, timeout)
            locks.enter_context(held)
            state, self._state = self._state, None  # A pass that fails leaves nothing known.
            if state is None or store.generation() != self._generation or not store.exists():
                state = store.read_state() or self._begin()
                self._stamps.clear()
            with passes.running(
                store, state, locks.close, self._report_once, self._tell
            ) as context:
                yield context
                self._state, self._generation = state, store.generation()
                self._tripwires = state.tripwires

    def _write_out(self, context: Context, *, look: bool, repair: bool) -> None:
        spec = self._view.root.spec
        is_new = spec is not self._spec
        plan = make_plan(self._view, spec) if is_new else self._plan
        self._follow_plan(context, plan, is_new, repair)
        if is_new and len(self._store.record_keys()) < len(plan.places):
            self._unpack_with_helper(context, plan)
        for source, places in plan.places.items():
            self._follow_source(context, source, places, _depth(source, places, is_new, look))
        self._spec, self._plan = spec, plan

    def _unpack_with_helper(self, context: Context, plan: Plan) -> None:
        from zipoverlay.copy import helper  # Late: most passes have nothing to unpack.

        with helper.sharing(context, plan.places) as sources:
            for source in sources:
                if helper.claim(self._store, source):
                    self._follow_source(context, source, plan.places[source], Depth.NONE)

    def _begin(self) -> State:
        """Records without a state are of an overlay that is no longer known."""
        store, state = self._store, State(*settings_of(self._view))
        for key in store.record_keys():
            store.delete_record(key)
        store.write_state(state)
        return state

    def _follow_plan(self, context: Context, plan: Plan, is_new: bool, repair: bool) -> None:
        """Make the skeleton the plan's, with no place left that the plan lacks."""
        store, disk, state = self._store, context.disk, context.state
        settings = settings_of(self._view)
        damaged = (is_new or repair) and context.is_damaged()
        if (
            not (damaged or context.moved or context.restarted)
            and (state.overlay, state.read_only) == settings
            and (state.places, state.skeleton) == (plan.digest, plan.skeleton)
        ):
            if is_new:
                skeleton.update(store, disk, context.notices, state.skeleton, plan.skeleton)
            return
        self._stamps.clear()
        passes.take_in_all(context, {store.key(each): plan.places[each] for each in plan.places})
        if context.postponed and state.overlay != settings[0]:
            raise ZipOverlayError(
                f"{store.copy} has changes for {state.overlay}: run `yarn install`, and try again"
            )
        if not state.skeleton:
            skeleton.make_first_tripwire(disk)
        skeleton.update(store, disk, context.notices, state.skeleton, plan.skeleton)
        moves_top = _top_folders(state) != _top_folders(plan)
        state.overlay, state.read_only = settings
        state.skeleton, state.places = plan.skeleton, plan.digest
        if damaged or moves_top:
            skeleton.set_tripwires(disk, state)
        store.write_state(state)
        context.missing_folders = set()

    def _follow_source(
        self, context: Context, source: Source, places: Places, depth: Depth
    ) -> None:
        stamp = current_stamp(context, source, places)
        if depth == Depth.NONE and stamp and self._stamps.get(source) == stamp:
            return
        record = self._store.read_record(self._store.key(source)) or Record(source)
        record.source = source
        synchronize(context, record, places, depth, stamp=stamp)
        self._stamps[source] = record.stamp
        for line in record.omissions:
            self._report_once(line)

    def _tell(self, overlay: str) -> None:
        """This server has no need to hear of its own changes."""
        if overlay == settings_of(self._view)[0]:
            self._view.tree.servers.wait()
        else:
            tell_servers(overlay)

    def _report_once(self, line: str) -> None:
        if line not in self._reported:
            self._reported.add(line)
            warn(line)


def _depth(source: Source, places: Places, is_new: bool, look: bool) -> Depth:
    if look and not source.layer:
        return Depth.UNSHARED
    # A write to a file shows in every place by itself, since they are hard links.
    return Depth.FOLDERS if is_new or (look and len(places) > 1) else Depth.NONE


def _top_folders(holder: State | Plan) -> set[bytes]:
    return {path for path, item in holder.skeleton.items() if item == FOLDER and b"/" not in path}
