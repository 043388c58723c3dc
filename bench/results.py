"""Samples, targets, and the check that contenders did the same work."""

from dataclasses import dataclass, field
from statistics import median

from xxhash import xxh3_128_hexdigest

OURS = "zipoverlay"
DISK = "disk"
YARN = "stock Yarn"
OVERLAYFS = "fuse-overlayfs"
RATARMOUNT = "ratarmount"


class BenchError(Exception):
    """A contender failed, or did other work than its peers."""


@dataclass(frozen=True)
class Settings:
    rounds: int
    zips: tuple[str, ...]
    ratarmount: bool


@dataclass(frozen=True)
class Target:
    """At most `limit` times the median of `peer`; with no peer, `limit` in the row's unit."""

    limit: float
    peer: str | None = None
    #: Whom it is about, if not the row's first contender.
    subject: str | None = None


@dataclass
class Row:
    work: str
    samples: dict[str, list[float]]
    targets: list[Target] = field(default_factory=list)
    unit: str = "s"
    #: What zipoverlay's server was asked in the last round, by opcode.
    requests: dict[str, int] = field(default_factory=dict)
    #: Filled in by the runner: the table that it belongs in, and the turns that each contender had.
    table: str = ""
    rounds: int = 0

    @property
    def medians(self):
        return {contender: median(values) for contender, values in self.samples.items()}

    def figure(self, target):
        """What is compared with the target's limit."""
        medians = self.medians
        ours = medians[target.subject or next(iter(medians))]
        return ours if target.peer is None else ours / medians[target.peer]

    def holds(self, target):
        return self.figure(target) <= target.limit


class Evidence:
    """What the contenders read or wrote, in any order. All must agree with the first."""

    def __init__(self):
        self._first = None

    def add(self, contender, items):
        items = sorted(items)
        if not items:
            raise BenchError(f"{contender} did nothing")
        name, expected = self._first = self._first or (contender, items)
        if items != expected:
            odd = sorted(set(items) ^ set(expected))[:3]
            raise BenchError(
                f"{contender} ({len(items)} items) and {name} ({len(expected)}) differ, as in {odd}"
            )


def digest(data):
    return xxh3_128_hexdigest(data)


def turns(contenders, rounds):
    """Every contender once a round. Another one starts each round, since going first matters."""
    contenders = list(contenders)
    for number in range(rounds):
        start = number % len(contenders)
        yield from contenders[start:] + contenders[:start]


def beside(samples, zips):
    """From samples by (contender, zips), those for one kind of zips and those that read none."""
    found = {name: values for (name, kind), values in samples.items() if kind in (zips, None)}
    return {OURS: found.pop(OURS), **found}
