"""A process that checks its files against its ledger, then changes them at random.

usage: python -m tests.soak.writer LEDGER view|container|library SECONDS SEED, in the project's root
"""

import fcntl
import os
import random
import sys
import time
from pathlib import Path

from tests.soak.ledger import PACKAGE, Ledger
from zipoverlay import OverlayFS, ZipOverlayError

LOST = "LOST:"

_PLACES = [
    f".yarn/view/.packages/{PACKAGE}-*/node_modules/{PACKAGE}",
    f".yarn/view/.packages/__virtual__/*/0/{PACKAGE}-*/node_modules/{PACKAGE}",
    f"node_modules/{PACKAGE}",
]
_PAUSE_SECONDS = 0.05


class Writer:
    def __init__(self, ledger, top, rng):
        self.ledger, self.top, self.rng = ledger, top, rng

    def check(self, names=None):
        if wrong := self.ledger.differences(self.read, names):
            print(LOST, *wrong, sep="\n  ", flush=True)
            sys.exit(1)

    def read(self, name):
        try:
            return (self.top / name).read_bytes()
        except FileNotFoundError:
            (self.top / "package.json").read_bytes()  # Raises if the whole package has gone.
            return None

    def step(self):
        self.check(self.ledger.in_doubt() or [self.rng.choice(list(self.ledger.possible))])
        for name in self.ledger.in_doubt():
            self.replace(name)
        name = self.rng.choice(list(self.ledger.possible))
        changes = [self.replace, self.rewrite]
        if self.ledger.content(name) is not None:
            changes += [self.append, self.overwrite, self.restore, self.rename, self.unlink]
        self.rng.choice(changes)(name)

    def replace(self, name, content=None):
        """As editors save."""
        content, draft = content or self._text(), self._with_parent(f"{name}.draft")
        with draft.open("wb") as file:
            file.write(content)
        with self.ledger.changing({name: content}):
            draft.replace(self.top / name)

    def rewrite(self, name):
        content, path = self._text(), self._with_parent(name)
        with self.ledger.changing({name: content}, shortest=0), path.open("wb") as file:
            file.write(content)

    def append(self, name):
        old, more = self.ledger.content(name), self._text()
        change = self.ledger.changing({name: old + more}, shortest=len(old))
        with change, (self.top / name).open("ab") as file:
            file.write(more)

    def overwrite(self, name, pause=0):
        """Within one page, so that the write is whole or absent."""
        old, start = self.ledger.content(name), self._text()[:20]
        change = self.ledger.changing({name: start + old[len(start) :]})
        with change, (self.top / name).open("r+b") as file:
            time.sleep(pause)
            file.write(start)

    def restore(self, name):
        """Leaves a copy that `gc` may drop, and at times keeps it open for a while and writes."""
        self.replace(name, self.ledger.zipped.get(name))
        if self.rng.random() < 0.3:
            self.overwrite(name, pause=self.rng.random())

    def rename(self, name):
        target = self.rng.choice([each for each in self.ledger.possible if each != name])
        path = self._with_parent(target)
        with self.ledger.changing({name: None, target: self.ledger.content(name)}):
            (self.top / name).replace(path)

    def unlink(self, name):
        with self.ledger.changing({name: None}):
            (self.top / name).unlink()

    def _text(self):
        return b"%016x\n" % self.rng.getrandbits(64) * self.rng.choice([2, 20, 600])

    def _with_parent(self, name):
        (self.top / name).parent.mkdir(parents=True, exist_ok=True)
        return self.top / name


def enter(front, rng):
    if front == "library":
        return OverlayFS.for_project(".").package(PACKAGE)
    places = [place for pattern in _PLACES for place in Path().glob(pattern)]
    # From inside, a view that goes away gives errors. By path it would look like lost files.
    os.chdir(place := rng.choice(places or [".yarn/view/missing"]))
    print("in", place, flush=True)
    return Path()


def main(ledger, front, seconds, seed):
    rng, end, top = random.Random(seed), time.monotonic() + float(seconds), None
    with open(f"{ledger}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        while True:
            try:
                top = top or enter(front, rng)
                writer = Writer(Ledger(Path(ledger)), top, rng)
                writer.check()
                writer.step()
                while time.monotonic() < end:
                    time.sleep(_PAUSE_SECONDS)
                    writer.step()
                return
            except (OSError, ZipOverlayError) as error:
                print(error, flush=True)
                # The library must recover from whatever passes. A view may be gone for good.
                if front != "library" or time.monotonic() > end:
                    sys.exit(1)
                time.sleep(0.5)


if __name__ == "__main__":
    main(*sys.argv[1:])
