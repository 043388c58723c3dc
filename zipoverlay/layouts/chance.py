"""Seeded departures from the rule of thumb, for cycles that it cannot close."""

from collections.abc import Collection, Sequence
from random import Random
from typing import NamedTuple

from zipoverlay.layouts.copies import Copy
from zipoverlay.yarn.locator import Locator


class Gamble(NamedTuple):
    """How one name is to be placed. It gives the same choices in every attempt."""

    seed: int
    anchor: int | None
    """A cycle mostly closes on one shared level, which holds one instance of each name while the
    others nest. This is that level's depth, or None to draw a level for each copy."""


class Dice:
    """A gamble in the course of one attempt."""

    def __init__(self, gamble: Gamble, instances: Collection[Locator]) -> None:
        # Only `random()` is promised to give the same numbers in every version of Python.
        self._roll = Random(gamble.seed).random
        self._anchor = gamble.anchor
        self._anchored = (
            sorted(instances)[int(self._roll() * len(instances))] if instances else None
        )

    def level(self, target: Locator, free: Sequence[Copy], found: Copy | None) -> Copy | None:
        """One of the `free` levels, which run upwards, or None to follow the rule of thumb.

        `found` is the level beyond them, if that has `target` already.
        """
        if self._anchor is None:
            index = int(self._roll() * len(free) * (4 if found else 1.5))
            return free[index] if index < len(free) else None
        if found and found.depth >= self._anchor:
            return None
        anchor = (up for up in free if up.depth == self._anchor and target == self._anchored)
        return next(anchor, free[0])
