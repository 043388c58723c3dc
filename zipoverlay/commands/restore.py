"""`restore`: bringing edits back from the history.

`_dropped_last` picks the states, `_target` the installed package that each goes to, and
`merge_state` merges it as `reapply` would.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from zipoverlay.commands.project import exclusively, open_workset
from zipoverlay.commands.reapplying.jobs import Job
from zipoverlay.commands.reapplying.run import Carried, Conflicts, Failure, Run
from zipoverlay.commands.reapplying.writing import write
from zipoverlay.commands.wording import counted
from zipoverlay.errors import ZipOverlayError
from zipoverlay.history.restoring import candidates, source_of
from zipoverlay.history.store import DROPPED, History, State, open_history
from zipoverlay.migrations.trash import move_trash_to_history
from zipoverlay.packages.lookup import PackageError, PackageRef, either
from zipoverlay.packages.workset import Workset
from zipoverlay.yarn.project import state_folder, state_path

# What one `git clean` deletes can come to light over several saves.
_ONE_LOSS_SECONDS = 60


def list_states(overlay: str | None, spec: str | None) -> list[State]:
    """The states that are no longer current, newest first."""
    with open_workset(overlay, read_only=False) as (project, workset):
        move_trash_to_history(project.root, workset)
        with open_history(project.root) as history:
            return _ended(history, workset, spec)


def restore(
    overlay: str | None, spec: str | None, number: int | None
) -> Iterator[Carried | Conflicts | Failure]:
    """Without `number`, it takes what was dropped last. Yields each result once it is written."""
    with open_workset(overlay, read_only=False) as (project, workset), exclusively(project):
        move_trash_to_history(project.root, workset)
        with open_history(project.root) as history:
            ended = _ended(history, workset, spec)
            states = [s for s in ended if s.number == number] if number else _dropped_last(ended)
            if not states:
                what = f"state {number}" if number else "dropped edits"
                raise ZipOverlayError(
                    f"the history has no {what}{f' for {spec}' if spec else ''}: "
                    "see `zipoverlay restore --list`"
                )
            for state in states:
                yield from merge_state(history, workset, state, spec, dry_run=False)


def merge_state(
    history: History, workset: Workset, state: State, spec: str | None, *, dry_run: bool
) -> Iterator[Carried | Conflicts | Failure]:
    """Merge a state into the installed version of its package. `spec` chooses among several."""
    try:
        run = Run(workset, Job(_target(history, workset, state, spec), []), dry_run)
        source, package = source_of(history, state, run.edits), run.edits.package
        kept_in = state_path(history.root) / "conflicts" / str(state.number)
        results = list(run.carry(source, state.label, str(kept_in), [], []))
        # A conflict without markers leaves the file as it is, so the other side needs a place.
        unmerged = {c.path for each in results for c in each.conflicts if c.kind != "text"}
        for change in source.changes if not dry_run else ():
            if change.edited and (path := package.relative(change.path)) in unmerged:
                state_folder(history.root)  # So that git ignores it.
                write(kept_in / path, change.edited)
    except (ZipOverlayError, OSError) as error:
        yield Failure(str(error))
        return
    if not dry_run and not any(line.action == "waiting" for r in results for line in r.lines):
        state.fate = "restored"
    yield from (replace(each, is_restored=True) for each in results)
    yield from run.conflicts()
    if state.too_large:
        lacking = counted(state.too_large, "file")
        yield Failure(f"{lacking} of {state.label} did not fit in the history")


def _ended(history: History, workset: Workset, spec: str | None) -> list[State]:
    names = {spec}
    if spec and not any(spec in (s.name, s.label, s.archive) for s in history.states):
        names.add(workset.find(spec).name)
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


def _target(history: History, workset: Workset, state: State, spec: str | None) -> PackageRef:
    packages = candidates(history, workset, state)
    if not packages:
        raise PackageError(
            f"the project does not use {state.name}: add it, and run `zipoverlay restore` again"
        )
    if len(packages) == 1:
        return packages[0]
    if spec is not None and (named := workset.find(spec)) in packages:
        return named
    raise PackageError(
        f"the project uses several versions of {state.name}: run `zipoverlay restore PKG` with "
        f"{either(each.label for each in packages)}"
    )
