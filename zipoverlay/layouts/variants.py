"""Merges the peer variants of a package that can share one folder.

Yarn makes a variant of a package for each set of peers, and most differ only in an optional peer
that one dependent provides and another does not. Two variants can merge if they agree on every
name that both resolve. The merged instance has the needs of both.
"""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Mapping

from zipoverlay.layouts.instances import Needs
from zipoverlay.yarn.locator import Locator


class Variants:
    """The instances of a graph, with those merged that can be.

    Only packages that `eligible` accepts are tried. Their dependencies merge with them as needed.
    """

    def __init__(
        self, needs: Mapping[Locator, Needs], eligible: Callable[[Locator], bool] = lambda _: True
    ) -> None:
        self._needs = dict(needs)
        self._merged_into: dict[Locator, Locator] = {}
        dependents = Counter(target for each in needs.values() for target in each.values())
        by_package: defaultdict[Locator, list[Locator]] = defaultdict(list)
        # A workspace comes before its variants, so that they become its own folder if they can.
        for locator in sorted(needs, key=lambda each: (each.is_virtual, -dependents[each], each)):
            by_package[locator.physical].append(locator)
        for package in filter(eligible, by_package):
            distinct: list[Locator] = []
            for variant in by_package[package]:
                if not any(self._try_merge(other, variant) for other in distinct):
                    distinct.append(variant)

        #: The instance that stands for each of the original ones.
        self.merged = {locator: _find(self._merged_into, locator) for locator in needs}
        #: The needs of the instances that remain.
        self.needs: dict[Locator, Needs] = {
            kept: {n: t and self.merged[t] for n, t in sorted(self._needs[kept].items())}
            for kept in dict.fromkeys(self.merged.values())
        }

    def _try_merge(self, first: Locator, second: Locator) -> bool:
        """Merge the two, and pair by pair their dependencies. After a conflict nothing is kept."""
        needs, merged_into = ChainMap({}, self._needs), ChainMap({}, self._merged_into)
        pairs = [(first, second)]
        for pair in pairs:
            found = (_find(merged_into, each) for each in pair)
            kept, dropped = sorted(found, key=lambda each: each.is_virtual)
            if kept == dropped:
                continue
            if kept.physical != dropped.physical:
                return False
            merged_into[dropped] = kept
            both = needs[kept] = dict(needs[kept])
            for name, target in needs[dropped].items():
                if (present := both.get(name)) and target:
                    pairs.append((present, target))
                else:
                    both[name] = present or target
        self._needs |= needs.maps[0]
        self._merged_into |= merged_into.maps[0]
        return True


def _find(merged_into: Mapping[Locator, Locator], locator: Locator) -> Locator:
    while locator in merged_into:
        locator = merged_into[locator]
    return locator
