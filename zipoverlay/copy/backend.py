"""The copy of a live view, as a server keeps it."""

import itertools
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
from zipoverlay.view import Folder, Progress, View
from zipoverlay.view.sources import Source, settings_of

# Less than a writer waits for a server.
_CATCH_UP_SECONDS = 8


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
        #: Numbers calls and passes, so that one pass can answer all who asked before it began.
        self._clock = itertools.count(1)
        self._last_scan = self._last_write_out = 0

    def write_out(self, progress: Progress | None = None) -> None:
        """Bring the copy up to date with the view. What that would overwrite is taken in first.

        It also carries changes between the places that show one source, and to real folders.
        """
        asked = next(self._clock)
        with self._pass(passes.LOCK_SECONDS) as context:
            if self._last_write_out < asked:
                began = next(self._clock)
                self._write_out(context, progress, look=True)
                self._last_write_out = began

    def catch_up(self) -> None:
        """Show what a writer, who is waiting, has just changed in the overlay. Raises nothing."""
        try:
            if self._spec is not None:
                with self._pass(_CATCH_UP_SECONDS) as context:
                    self._write_out(context, None, look=False)
        except ZipOverlayError as error:
            self._report_once(str(error))

    def take_in(self) -> None:
        """Apply every change in the copy to the overlay."""
        asked = next(self._clock)
        if self._store.exists():
            with self._pass(passes.LOCK_SECONDS) as context:
                if self._last_scan < asked:
                    began = next(self._clock)
                    self._stamps.clear()
                    passes.take_in_all(context)
                    self._last_scan = began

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
            with passes.running(store, state, locks.close, self._report_once) as context:
                yield context
                self._state, self._generation = state, store.generation()

    def _write_out(self, context: Context, progress: Progress | None, *, look: bool) -> None:
        spec = self._view.root.spec
        is_new = spec is not self._spec
        plan = make_plan(self._view, spec) if is_new else self._plan
        self._follow_plan(context, plan, is_new)
        if is_new and len(self._store.record_keys()) < len(plan.places):
            self._unpack_with_helper(context, plan, progress)
        for source in progress(plan.places, "Unpacking") if progress else plan.places:
            places = plan.places[source]
            self._follow_source(context, source, places, _depth(source, places, is_new, look))
        self._spec, self._plan = spec, plan

    def _unpack_with_helper(self, context: Context, plan: Plan, progress: Progress | None) -> None:
        from zipoverlay.copy import helper  # Late: most passes have nothing to unpack.

        with helper.sharing(context, plan.places) as sources:
            for source in progress(sources, "Unpacking") if progress else sources:
                if helper.claim(self._store, source):
                    self._follow_source(context, source, plan.places[source], Depth.NONE)

    def _begin(self) -> State:
        """Records without a state are of an overlay that is no longer known."""
        store, state = self._store, State(*settings_of(self._view))
        for key in store.record_keys():
            store.delete_record(key)
        store.write_state(state)
        return state

    def _follow_plan(self, context: Context, plan: Plan, is_new: bool) -> None:
        """Make the skeleton the plan's, with no place left that the plan lacks."""
        store, disk, state = self._store, context.disk, context.state
        settings = settings_of(self._view)
        damaged = context.is_damaged() if is_new else not skeleton.has_tripwires(disk, state)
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
