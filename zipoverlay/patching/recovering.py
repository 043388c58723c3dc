"""From a patch to the two versions of each file that a three-way merge needs.

With the zip that the patch was made for, they are exact. Without it, the base is the new version's
file with the patch's quoted lines put back where they fit best. That differs from the true base
only away from the hunks, where a merge takes the new version's lines anyway.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher

from zipoverlay.archive import Archive
from zipoverlay.packages.edits import Blob, blob_at
from zipoverlay.patching.existing import QuotedHunk, Section
from zipoverlay.patching.gitdiff import split_lines
from zipoverlay.patching.rebase import Change, Target

# How many lines the new version may have put among those of a hunk, and how many places are tried.
_SLACK = 30
_PLACES = 8


class Series:
    """Patches that were applied one after the other to one version."""

    def __init__(self, folder: bytes, original: Archive | None) -> None:
        """`folder` is the package's, in its zip."""
        self._folder, self._original = folder, original
        self._patched: dict[bytes, Blob | None] = {}

    def changes(self, sections: list[Section], target: Target) -> list[Change]:
        """The changes that the next patch of the series makes."""
        changes: dict[bytes, Change] = {}
        for section in sections:
            for change in self._of_section(section, target):
                if earlier := changes.get(change.path):  # It is deleted, and then made anew.
                    change = change._replace(base=earlier.base)
                changes[change.path] = change
        return list(changes.values())

    def _of_section(self, section: Section, target: Target) -> Iterator[Change]:
        key = section.id
        old, new = (p and self._folder + b"/" + p for p in (section.old_path, section.new_path))
        if old is None:
            assert new is not None
            self._patched[new] = Blob.of(section.quoted(b"+"), section.mode)
            yield Change(key, new, None, self._patched[new])
            return
        base = self.known(old) or self._by_id(section, old, target)
        is_exact = base is not None
        template = base or target.current(old)
        if new is None:
            self._patched[old] = None
            mode = template.st_mode if template else section.mode
            yield Change(key, old, base or Blob.of(section.quoted(b"-"), mode), None)
            return
        is_excerpt = template is None or template.text is None
        if template is None or template.text is None:
            base, edited = (Blob.of(section.quoted(mark)) for mark in (b"-", b"+"))
        else:
            texts = _rebuild(section.hunks, split_lines(template.text))
            base, edited = (Blob.of(text, template.st_mode) for text in texts)
            if is_exact:
                self._patched[new] = edited
        if old == new:
            yield Change(key, old, base, edited, is_excerpt)
        else:
            yield Change(key + "-", old, base, None)
            yield Change(key, new, base if is_excerpt else None, edited, is_excerpt)

    def known(self, path: bytes) -> Blob | None:
        """The old version's file, with the patches so far."""
        if path in self._patched:
            return self._patched[path]
        return blob_at(self._original, path) if self._original else None

    def _by_id(self, section: Section, path: bytes, target: Target) -> Blob | None:
        """The old file, if the new version has it unchanged: here or, if it is gone, anywhere."""
        here = blob_at(target.zip, path)
        blobs = [here] if here else target.published.values()
        matches = (blob for blob in blobs if blob.id.startswith(section.old_id))
        return next(matches, None) if section.old_id else None


def _rebuild(hunks: list[QuotedHunk], lines: list[bytes]) -> tuple[bytes, bytes]:
    """`lines` with the old side of each hunk in its place, and with the new side."""
    keys = [line.rstrip() for line in lines]
    places = defaultdict(list)
    for number, key in enumerate(keys):
        places[key].append(number)
    base: list[bytes] = []
    edited: list[bytes] = []
    done = drift = 0
    for hunk in hunks:
        expected = min(max(hunk.start + drift, done), len(keys))
        old = hunk.side(b"-")
        start, end = _locate(hunk, keys, places, expected, done)
        # Where the hunk fits, the file's own lines stay, with their own line ends.
        if keys[start:end] == [line.rstrip() for line in old]:
            old = lines[start:end]
        base += lines[done:start] + old
        edited += lines[done:start]
        remaining = iter(old)
        for mark, line in hunk.lines:
            kept = line if mark == b"+" else next(remaining)
            edited += [kept] * (mark != b"-")
        done, drift = end, start - hunk.start
    return b"".join(base + lines[done:]), b"".join(edited + lines[done:])


def _locate(
    hunk: QuotedHunk, keys: list[bytes], places: dict[bytes, list[int]], expected: int, first: int
) -> tuple[int, int]:
    """The lines from `first` on that a hunk is about. None at all lead to a conflict."""
    old, new = ([line.rstrip() for line in hunk.side(mark)] for mark in (b"-", b"+"))
    # Among equal lines the nearest place wins. One that has the new side has adopted the change.
    fits = [
        (abs(at - expected), -len(side), at)
        for side in (old, new)
        for at in (places.get(side[0], ()) if side else ())
        if at >= first and keys[at : at + len(side)] == side
    ]
    if fits:
        _, length, at = min(fits)
        return at, at - length

    votes: Counter[int] = Counter()
    for offset, key in enumerate(old):
        for at in places.get(key, ()) if key else ():
            if at >= first:
                votes[at - offset] += len(keys) // len(places[key])
    guesses = sorted(votes, key=lambda at: (-votes[at], abs(at - expected)))[:_PLACES]
    best, span = 0, (expected, expected)
    for guess in guesses:
        low = max(first, guess - _SLACK)
        window = keys[low : guess + len(old) + _SLACK]
        blocks = SequenceMatcher(None, old, window, autojunk=False).get_matching_blocks()[:-1]
        score = sum(len(line) for block in blocks for line in old[block.a : block.a + block.size])
        if score > best and 3 * score >= sum(map(len, old)):
            head, tail = blocks[0], blocks[-1]
            start = max(first, low + head.b - head.a)
            best, span = score, (start, min(low + tail.b + len(old) - tail.a, len(keys)))
    return span
