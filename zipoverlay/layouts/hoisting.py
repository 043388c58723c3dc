"""Finds a hoisted tree, or says why there is none."""

import itertools
from collections.abc import Iterator, Sequence

from zipoverlay.errors import printable
from zipoverlay.layouts.chance import Gamble
from zipoverlay.layouts.copies import MAX_DEPTH, Copy, Problem
from zipoverlay.layouts.demand import Demand
from zipoverlay.layouts.greedy import Attempt, Runaway
from zipoverlay.layouts.model import LayoutError, label
from zipoverlay.layouts.proof import has_no_tree
from zipoverlay.yarn.locator import Locator

#: Attempts around a cycle end at this number, or once they add up to three of the largest trees.
MAX_ATTEMPTS = 1000

_ANCHORS = (None, 0, 1, None, 1, 2, None, 3)
_LONGEST_CHAIN = 12


def hoist(problem: Problem) -> list[Copy]:
    """Each workspace with its tree. Raises `LayoutError`."""
    demand = Demand(problem)
    try:
        return Attempt(problem, demand, {}, careful=True).run()
    except Runaway:
        pass  # Right versions come before shared peers.
    try:
        return Attempt(problem, demand, {}, careful=False).run()
    except Runaway as runaway:
        if runaway.repeated is None:
            raise _too_big(problem, runaway.last) from None
        repeated = runaway.repeated
    return _untangle(problem, demand, repeated)


def _untangle(problem: Problem, demand: Demand, repeated: Copy) -> list[Copy]:
    """A cycle that runs away may yet close if its members lie at other levels, so try some."""
    examined: set[frozenset[Locator]] = set()
    gambles: dict[str, Gamble] = {}
    seeds = itertools.count()
    budget = 3 * problem.max_copies
    first_cycle = _cycle(repeated)
    for attempts in itertools.count(1):
        cycle = _cycle(repeated)
        members = frozenset(cycle)
        # A proof costs as much as many attempts, and later cycles are mostly the same again.
        if members not in examined and len(examined) < 4:
            examined.add(members)
            if has_no_tree(members, problem.needs):
                raise _refusal(
                    f"no hoisted node_modules exists: the cycle {_chain(cycle)} alternates "
                    "between versions and would nest for ever"
                )
        # The names of other cycles keep their gambles, and so whatever has worked for them.
        anchor = _ANCHORS[attempts % len(_ANCHORS)]
        gambles |= {copy.name: Gamble(next(seeds), anchor) for copy in _causes(repeated)}
        try:
            return Attempt(problem, demand, gambles, careful=False).run()
        except Runaway as runaway:
            repeated = runaway.repeated or repeated
            budget -= runaway.size
        if budget <= 0 or attempts == MAX_ATTEMPTS:
            break
    raise _refusal(
        f"no hoisted node_modules was found within the limit of {attempts} attempts: "
        f"the cycle {_chain(first_cycle)} keeps nesting"
    )


def _causes(copy: Copy) -> Iterator[Copy]:
    """`copy`, the one that needed it, and so on back to a workspace."""
    cause: Copy | None = copy
    while cause is not None:
        yield cause
        cause = cause.wanted_by


def _cycle(repeated: Copy) -> list[Locator]:
    """The cycle that put `repeated` inside a copy of the same instance, from its first name on."""
    _, *around = repeated.upwards()
    outer = next(c for c in around if (c.name, c.locator) == (repeated.name, repeated.locator))
    steps = [c.locator for c in itertools.takewhile(lambda c: c is not outer, _causes(repeated))]
    steps.reverse()
    start = steps.index(min(steps))
    return steps[start:] + steps[: start + 1]


def _too_big(problem: Problem, last: Copy) -> LayoutError:
    deep = last.depth > MAX_DEPTH
    limit = f"{MAX_DEPTH} levels" if deep else f"{problem.max_copies:,} package folders"
    chain = _chain([copy.locator for copy in _causes(last)][::-1])
    return _refusal(f"a hoisted node_modules would pass the limit of {limit}, along {chain}")


def _chain(instances: Sequence[Locator]) -> str:
    labels = [label(instance) for instance in instances]
    if len(labels) > _LONGEST_CHAIN:
        labels[_LONGEST_CHAIN - 2 : -1] = ["..."]
    return printable(" -> ".join(labels))


def _refusal(cause: str) -> LayoutError:
    return LayoutError(f"{cause}; the `isolated` layout works for any project")
