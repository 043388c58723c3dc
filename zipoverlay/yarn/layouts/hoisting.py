"""Finds a hoisted tree, or says why there is none."""

from zipoverlay.errors import printable
from zipoverlay.yarn.layouts.copies import Copy, Problem
from zipoverlay.yarn.layouts.greedy import Greedy, Runaway
from zipoverlay.yarn.layouts.model import LayoutError, label


def hoist(problem: Problem) -> list[Copy]:
    """Each workspace with its tree. Raises `LayoutError`."""
    for careful in (True, False):
        trees = problem.empty_trees()
        try:
            Greedy(problem, careful=careful).complete(trees)
        except Runaway as runaway:
            chain = [label(copy.locator) for copy in runaway.last.upwards()]
        else:
            return trees
    names = printable(" -> ".join(reversed(chain)))
    raise LayoutError(f"no hoisted tree was found for {names}; the `isolated` layout works")
