"""Hoisting by rule of thumb: breadth first, each package as high as it can go and deserves to."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from zipoverlay.yarn.layouts.copies import MAX_DEPTH, Copy, Problem
from zipoverlay.yarn.locator import Locator

# A sound tree can have a package inside a copy of itself, but hardly ever this many times.
_MAX_REPEATS = 3


class Runaway(Exception):
    """The tree keeps growing."""

    def __init__(self, last: Copy, repeated: Copy | None) -> None:
        self.last = last
        self.repeated = repeated
        """A copy that lies inside another of the same instance, if there is one."""


class Greedy:
    """One attempt to complete a tree.

    With `careful`, it spends extra copies so that a package shares its peers with its dependent,
    and so that an unmet peer stays out of sight.
    """

    def __init__(self, problem: Problem, *, careful: bool) -> None:
        self._problem = problem
        self._careful = careful
        self._votes: defaultdict[str, Counter[Locator]] = defaultdict(Counter)
        self._dependents: defaultdict[Locator, list[Locator]] = defaultdict(list)
        self._lacking: defaultdict[str, list[Locator]] = defaultdict(list)
        self._above_lacking: dict[str, set[Locator]] = {}
        self._repeated: Copy | None = None
        self._queue: list[Copy] = []
        for locator, needs in problem.needs.items():
            for name, target in needs.items():
                if target is None:
                    self._lacking[name].append(locator)
                elif target != locator or name != locator.name:
                    self._votes[name][target] += 1
                    self._dependents[target].append(locator)

    def complete(self, trees: Iterable[Copy]) -> None:
        """Add copies to `trees` until every need is met. Raises `Runaway`."""
        self._queue = list(trees)
        for workspace in self._queue:
            if workspace.parent:
                self._dependents[workspace.locator].append(workspace.parent.locator)
            if workspace.locator.name not in workspace.needs:
                # Nothing is better than a namesake from the registry.
                workspace.promised.setdefault(workspace.locator.name, workspace.locator)
        for copy in self._queue:
            self._queue.extend(copy.children.values())
        for copy in self._queue:
            self._meet_needs(copy)

    def _meet_needs(self, copy: Copy) -> None:
        levels = {
            name: self._level(copy, name, target) for name, target in copy.needs.items() if target
        }
        if self._careful:
            self._lower_to_peers(copy, levels)
        for name, target in copy.needs.items():
            if target and name not in levels[name].children:
                self._add(levels[name], name, target)
            if target or (self._careful and name in self._votes and not copy.find(name)):
                copy.promise(name, target)

    def _level(self, copy: Copy, name: str, target: Locator) -> Copy:
        """The copy in whose `node_modules` the search from `copy` should end."""
        free = []
        level: Copy | None = copy
        while level is not None:
            if present := level.children.get(name):
                if present.locator == target:
                    return level
                break
            if level.promised.get(name, target) != target:
                break
            free.append(level)
            level = level.parent
        return next((up for up in reversed(free[1:]) if self._deserves(up, name, target)), copy)

    def _deserves(self, level: Copy, name: str, target: Locator) -> bool:
        """Whether `target` is the best use of a name that everything below `level` will see."""
        if self._careful and name in self._lacking and level.locator in self._hiding(name):
            return False
        votes = self._votes[name]
        if len(votes) <= 1:
            return True
        if level.parent is not None:
            votes = Counter(filter(None, (c.needs.get(name) for c in level.children.values())))
        return max(votes[target], 1) >= max(votes.values(), default=0)

    def _hiding(self, name: str) -> set[Locator]:
        """The instances that may come to hold one whose peer `name` is unmet."""
        if name not in self._above_lacking:
            queue = list(self._lacking[name])
            found = self._above_lacking[name] = set(queue)
            for locator in queue:
                fresh = set(self._dependents[locator]) - found
                found |= fresh
                queue.extend(fresh)
        return self._above_lacking[name]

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

    def _add(self, level: Copy, name: str, target: Locator) -> None:
        copy = level.children[name] = Copy(name, target, self._problem.needs[target], level)
        self._queue.append(copy)
        repeats = sum(up.locator == target and up.name == name for up in level.upwards())
        if repeats:
            self._repeated = copy
        if repeats >= _MAX_REPEATS:
            raise Runaway(copy, copy)
        if copy.depth > MAX_DEPTH or len(self._queue) > self._problem.max_copies:
            raise Runaway(copy, self._repeated)
