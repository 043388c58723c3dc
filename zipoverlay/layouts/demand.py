"""Who wants which instance under which name."""

from collections import Counter, defaultdict

from zipoverlay.layouts.copies import Problem
from zipoverlay.yarn.locator import Locator


class Demand:
    """The edges of a problem, read backwards."""

    def __init__(self, problem: Problem) -> None:
        self.votes: dict[str, Counter[Locator]] = defaultdict(Counter)
        """For each name, how many dependents each of its instances has."""
        self._dependents: defaultdict[Locator, list[Locator]] = defaultdict(list)
        self._lacking: defaultdict[str, list[Locator]] = defaultdict(list)
        self._above_lacking: dict[str, set[Locator]] = {}
        for locator, needs in problem.needs.items():
            for name, target in needs.items():
                if target is None:
                    self._lacking[name].append(locator)
                elif target != locator or name != locator.name:
                    self.votes[name][target] += 1
                    self._dependents[target].append(locator)
        for workspace in problem.empty_trees():
            if workspace.parent:
                self._dependents[workspace.locator].append(workspace.parent.locator)

    def would_reveal(self, holder: Locator, name: str) -> bool:
        """Whether `holder` may come to have, somewhere inside it, one whose `name` is unmet."""
        if name not in self._lacking:
            return False
        if name not in self._above_lacking:
            self._above_lacking[name] = self._leading_to(self._lacking[name])
        return holder in self._above_lacking[name]

    def _leading_to(self, instances: list[Locator]) -> set[Locator]:
        """`instances` and all that depend on them, directly or not."""
        queue, found = list(instances), set(instances)
        for locator in queue:
            fresh = set(self._dependents[locator]) - found
            found |= fresh
            queue.extend(fresh)
        return found
