"""`restore`: bringing edits back from the history.

`_dropped_last` picks the states, `_target` the installed package that each goes to, and
`merge_state` merges it as `reapply` would.
"""

import time

from zipoverlay.commands.checkout import Checkout, open_checkout
from zipoverlay.commands.merging import Merge, write
from zipoverlay.commands.wording import Failure, Line, Report, counted
from zipoverlay.errors import ZipOverlayError
from zipoverlay.history.restoring import candidates, source_of
from zipoverlay.history.store import DROPPED, History, State, open_history
from zipoverlay.migrations.trash import move_trash_to_history
from zipoverlay.packages.lookup import PackageError, PackageRef, either
from zipoverlay.yarn.project import state_folder, state_path

# What one `git clean` deletes can come to light over several saves.
_ONE_LOSS_SECONDS = 60
_FATES = {
    "superseded": "edited since",
    "reset": "dropped by reset",
    "gc": "dropped by gc",
    "lost": "deleted",
    "restored": "restored",
}


def list_states(overlay: str | None, spec: str | None) -> Report:
    """The states that are no longer current, newest first."""
    with open_checkout(overlay, read_only=False) as checkout:
        move_trash_to_history(checkout.root, checkout)
        with open_history(checkout.root) as history:
            states = _ended(history, checkout, spec)
    for state in states:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(state.time))
        what = f"{state.label}, {counted(state.files, 'file')}"
        yield Line(f"{state.number:4}  {when}  {_FATES[state.fate]:16}  {what}")


def restore(overlay: str | None, spec: str | None, number: int | None) -> Report:
    """Without `number`, it takes what was dropped last. Reports each result once it is written."""
    with open_checkout(overlay, read_only=False, exclusive=True) as checkout:
        move_trash_to_history(checkout.root, checkout)
        with open_history(checkout.root) as history:
            ended = _ended(history, checkout, spec)
            states = [s for s in ended if s.number == number] if number else _dropped_last(ended)
            if not states:
                what = f"state {number}" if number else "dropped edits"
                raise ZipOverlayError(
                    f"the history has no {what}{f' for {spec}' if spec else ''}: "
                    "see `zipoverlay restore --list`"
                )
            for state in states:
                yield from merge_state(history, checkout, state, spec, dry_run=False)


def merge_state(
    history: History, checkout: Checkout, state: State, spec: str | None, *, dry_run: bool
) -> Report:
    """Merge a state into the installed version of its package. `spec` chooses among several."""
    try:
        merge = Merge(checkout, _target(history, checkout, state, spec), dry_run)
        source = source_of(history, state, merge.edits)
        kept_in = state_path(history.root) / "conflicts" / str(state.number)
        yield from merge.carry(source, merge.heading(state.label, is_restored=True), str(kept_in))
        # A conflict without markers leaves the file as it is, so the other side needs a place.
        unmerged = {c.change: c.path for c in merge.target.conflicts.values() if c.kind != "text"}
        for change in source.changes if not dry_run else ():
            if change.edited and change.id in unmerged:
                state_folder(history.root)  # So that git ignores it.
                write(kept_in / unmerged[change.id], change.edited)
    except (ZipOverlayError, OSError) as error:
        yield Failure(str(error))
        return
    if not dry_run and not any(each.action == "waiting" for each in merge.outcomes):
        state.fate = "restored"
    yield from merge.conflicts()
    if state.too_large:
        lacking = counted(state.too_large, "file")
        yield Failure(f"{lacking} of {state.label} did not fit in the history")


def _ended(history: History, checkout: Checkout, spec: str | None) -> list[State]:
    names = {spec}
    if spec and not any(spec in (s.name, s.label, s.archive) for s in history.states):
        names.add(checkout.find(spec).name)
    ended = (state for state in history.states if state.fate != "current")
    chosen = (s for s in ended if spec is None or names & {s.name, s.label, s.archive})
    return sorted(chosen, key=lambda state: (state.time, state.number), reverse=True)


def _dropped_last(ended: list[State]) -> list[State]:
    """The states that the latest `reset`, `gc` or loss dropped, one for each place.

    `ended` is newest first. In the result, edits to an installed version come before those to
    earlier ones.
    """
    dropped = [state for state in ended if state.fate in DROPPED]
    found: dict[str, State] = {}
    for state in dropped:
        span = _ONE_LOSS_SECONDS if state.fate == "lost" else 0
        if state.fate == dropped[0].fate and dropped[0].time - state.time <= span:
            found.setdefault(state.place, state)
    return sorted(found.values(), key=lambda state: (not state.applies, state.label))


def _target(history: History, checkout: Checkout, state: State, spec: str | None) -> PackageRef:
    packages = candidates(history, checkout, state)
    if not packages:
        raise PackageError(
            f"the project does not use {state.name}: add it, and run `zipoverlay restore` again"
        )
    if len(packages) == 1:
        return packages[0]
    if spec is not None and (named := checkout.find(spec)) in packages:
        return named
    raise PackageError(
        f"the project uses several versions of {state.name}: run `zipoverlay restore PKG` with "
        f"{either(each.label for each in packages)}"
    )
