"""The checks that `doctor` runs.

A *check* is a generator of `Finding`s. It is resumed only after its last finding has been dealt
with, so what it looks at next already shows any repair.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

Level = Literal["ok", "skipped", "fixed", "warning", "problem"]


class Finding(NamedTuple):
    level: Level
    topic: str
    text: str
    #: A command to paste. None where `text` is an error's message, which names its own remedy.
    cure: str | None = None
    #: Set only where the repair loses nothing and needs no privileges.
    repair: Callable[[], object] | None = None
