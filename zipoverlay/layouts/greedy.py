"""Hoisting by rule of thumb: breadth first, each package as high as it can go and deserves to."""

from collections import Counter
from collections.abc import Mapping

from zipoverlay.layouts.chance import Dice, Gamble
from zipoverlay.layouts.copies import MAX_DEPTH, Copy, Problem
from zipoverlay.layouts.demand import Demand
from zipoverlay.yarn.locator import Locator

# A finite tree can have a package inside a copy of itself, but hardly ever this many times.
_MAX_REPEATS = 3


class Runaway(Exception):
    """The tree keeps growing."""

    def __init__(self, last: Copy, size: int, repeated: Copy | None) -> None:
        self.last = last
        self.size = size
        self.repeated = repeated
        """A copy that lies inside another of the same instance, if there is one."""


class Attempt:
    """One try at a tree.

    If `careful`, it spends extra copies so that a package shares its peers with its dependent, and
    so that an unmet peer stays out of sight. The names in `gambles` are placed partly by chance.
    """

    def __init__(
        self, problem: Problem, demand: Demand, gambles: Mapping[str, Gamble], *, careful: bool
    ) -> None:
        self._problem = problem
        self._demand = demand
        self._dice = {n: Dice(gamble, demand.votes.get(n, ())) for n, gamble in gambles.items()}
        self._careful = careful
        self._repeated: Copy | None = None
        self._queue: list[Copy] = []

    def run(self) -> list[Copy]:
        """Each workspace with its tree. Raises `Runaway`."""
        workspaces = self._problem.empty_trees()
        self._queue = list(workspaces)
        for copy in self._queue:
            self._meet_needs(copy)
        return workspaces

    def _meet_needs(self, copy: Copy) -> None:
        levels = {
            name: self._level(copy, name, target) for name, target in copy.needs.items() if target
        }
        if self._careful:
            self._lower_to_peers(copy, levels)
        for name, target in copy.needs.items():
            if target and name not in levels[name].children:
                self._add(levels[name], name, target, copy)
            if target or (self._careful and not copy.find(name)):
                copy.promise(name, target)
        own = copy.locator.name
        if self._careful and own not in copy.needs and not copy.find(own):
            # A workspace that cannot find itself should not find a namesake from the registry.
            copy.promise(own, copy.locator)

    def _level(self, copy: Copy, name: str, target: Locator) -> Copy:
        """The copy in whose `node_modules` the search from `copy` should end."""
        free: list[Copy] = []
        found = None
        level: Copy | None = copy
        while level is not None:
            if present := level.children.get(name):
                found = level if present.locator == target else None
                break
            if level.promised.get(name, target) != target:
                break
            free.append(level)
            level = level.parent
        dice = self._dice.get(name) if free and target != copy.locator else None
        if dice and (drawn := dice.level(target, free, found)):
            return drawn
        worthy = (up for up in reversed(free[1:]) if self._deserves(up, name, target))
        return found or next(worthy, copy)

    def _deserves(self, level: Copy, name: str, target: Locator) -> bool:
        """Whether `target` is the best use of a name that everything below `level` will see."""
        if self._careful and self._demand.would_reveal(level.locator, name):
            return False
        votes = self._demand.votes.get(name)
        if votes is None or target not in votes:
            # A reference to itself only. Kept below, the copy sees the same dependencies.
            return False
        if len(votes) == 1:
            return True
        if level.parent is not None:
            votes = Counter(filter(None, (c.needs.get(name) for c in level.children.values())))
        return max(votes[target], 1) >= max(votes.values(), default=0)

    def _lower_to_peers(self, copy: Copy, levels: dict[str, Copy]) -> None:
        """Above its peer, a plugin would get a second copy of it: two Reacts, for example."""
        pairs = [
            (name, peer)
            for name, target in copy.needs.items()
            if target and target != copy.locator
            for peer in self._problem.peers[target]
            if peer in levels and self._problem.needs[target].get(peer) == copy.needs[peer]
        ]
        while stranded := [(n, peer) for n, peer in pairs if levels[n].depth < levels[peer].depth]:
            for name, peer in stranded:
                levels[name] = max(levels[name], levels[peer], key=lambda level: level.depth)

    def _add(self, level: Copy, name: str, target: Locator, wanted_by: Copy) -> None:
        copy = level.children[name] = Copy(name, target, self._problem.needs[target], level)
        copy.wanted_by = wanted_by
        self._queue.append(copy)
        repeats = sum(up.locator == target and up.name == name for up in level.upwards())
        if repeats:
            self._repeated = copy
        size = len(self._queue)
        if repeats >= _MAX_REPEATS or copy.depth > MAX_DEPTH or size > self._problem.max_copies:
            raise Runaway(copy, size, self._repeated)
