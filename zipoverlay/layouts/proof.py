"""Proves that a few instances have no finite tree, whatever lies around them.

All that matters about a folder is its *outlook*: which instance Node finds from there under each
name. A copy can be *finished* in an outlook if some content for its `node_modules` meets its needs
and can itself be finished. Outlooks are finite in number, so that can be worked out exhaustively.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Set
from typing import TypeAlias

from zipoverlay.layouts.instances import Needs
from zipoverlay.yarn.locator import Locator

# The work grows with the square of this. It allows five names with two versions each.
_MAX_OUTLOOKS = 250

# None stands for nothing and for any other instance, which is assumed to give no trouble.
_Outlook: TypeAlias = tuple[Locator | None, ...]


def has_no_tree(members: Set[Locator], needs: Mapping[Locator, Needs]) -> bool:
    """True only if no tree can hold all `members`. False also if they are too many to tell."""
    by_name: dict[str, set[Locator | None]] = {}
    for member in members:
        for name, target in needs[member].items():
            if target in members:
                by_name.setdefault(name, {None}).add(target)
    choices = list(by_name.values())
    if math.prod(map(len, choices)) > _MAX_OUTLOOKS:
        return False
    demands = {
        member: [
            (slot, target if target in members else None)
            for slot, name in enumerate(by_name)
            if (target := needs[member].get(name))
        ]
        for member in members
    }
    outlooks = list(itertools.product(*choices))
    finished: dict[_Outlook, set[Locator | None]] = {outlook: {None} for outlook in outlooks}

    def above(outlook: _Outlook) -> Iterator[_Outlook]:
        """The outlooks that one `node_modules` of finished copies turns into `outlook`."""
        done = finished[outlook]
        return itertools.product(
            *(
                any_ if seen in done else (seen,)
                for seen, any_ in zip(outlook, choices, strict=True)
            )
        )

    pending = set(outlooks)
    while pending:
        outlook = pending.pop()
        content = {m for m in members if all(outlook[slot] == want for slot, want in demands[m])}
        for outer in above(outlook) if content else ():
            if not content <= finished[outer]:
                finished[outer] |= content
                pending.add(outer)

    possible: set[_Outlook] = {(None,) * len(choices)}
    while fresh := {o for o in outlooks if o not in possible and not possible.isdisjoint(above(o))}:
        possible |= fresh
    needed = set(itertools.chain(*choices))
    return not needed <= set(itertools.chain(*possible))
