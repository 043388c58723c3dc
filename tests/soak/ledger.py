"""The model: what each of one writer's files must hold, kept where no fault reaches."""

import os
import pickle
from contextlib import contextmanager
from typing import NamedTuple

PACKAGE = "written"


class Partial(NamedTuple):
    """A write that was cut short leaves the start of its content, of at least this length."""

    content: bytes
    shortest: int


def zipped_files(writer):
    files = {f"lib/{writer}-{number}.js": b"// file %d\n" % number * 40 for number in range(4)}
    return {**files, f"lib/{writer}-large.js": b"".join(b"%07d\n" % n for n in range(150_000))}


class Ledger:
    """A file has one possible content, or several after a change that was never acknowledged.

    None stands for no file.
    """

    def __init__(self, path):
        self._path = path
        self.zipped = zipped_files(path.name)
        new = [f"lib/{path.name}-new.js", f"{path.name}/a.js", f"{path.name}/deep/b.js"]
        self.possible = {name: [self.zipped.get(name)] for name in (*self.zipped, *new)}
        #: For a rename that was never acknowledged: both names, and what one of them must hold.
        self._moving = None
        self.acknowledged = 0
        if path.exists():
            self.possible, self._moving, self.acknowledged = pickle.loads(path.read_bytes())

    def content(self, name):
        (only,) = self.possible[name]
        return only

    def in_doubt(self):
        return [name for name, contents in self.possible.items() if len(contents) > 1]

    @contextmanager
    def changing(self, after, *, shortest=None):
        """`after` gives the new content by name. A rename gives its source first."""
        for name, content in after.items():
            self.possible[name].append(content if shortest is None else Partial(content, shortest))
        self._moving = (list(after), list(after.values())[1]) if len(after) == 2 else None
        self._save()
        yield
        self.possible |= {name: [content] for name, content in after.items()}
        self._moving = None
        self.acknowledged += 1
        self._save()

    def differences(self, read, names=None):
        found = {name: read(name) for name in names or self.possible}
        wrong = [
            f"{name} holds {_brief(content)}, not {' or '.join(map(_brief, self.possible[name]))}"
            for name, content in found.items()
            if not any(_fits(content, each) for each in self.possible[name])
        ]
        if self._moving and not names and self._moving[1] not in map(found.get, self._moving[0]):
            wrong.append(f"a rename lost both of {self._moving[0]}")
        return wrong

    def _save(self):
        draft = self._path.with_suffix(".draft")
        draft.write_bytes(pickle.dumps((self.possible, self._moving, self.acknowledged)))
        os.replace(draft, self._path)


def _fits(found, possible):
    if isinstance(possible, Partial) and found is not None:
        return possible.content.startswith(found) and len(found) >= possible.shortest
    return found == possible


def _brief(content):
    if isinstance(content, Partial):
        return f"the start of {_brief(content.content)}"
    return "nothing" if content is None else f"{len(content)}:{content[:30]!r}..{content[-30:]!r}"
