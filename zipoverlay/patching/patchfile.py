"""A package's changes as a patch that Yarn applies to exactly the intended bytes.

Yarn reads git's format, but not as git does:

- It decodes the patch and each patched file as UTF-8, and turns every CR of the patch into LF.
- It does not unquote names, and trims white space around them.
- It starts to look for a hunk one line too late, takes the nearest place that fits, and ignores
  white space at the ends of lines. Among repeated lines that may be the wrong place.
- It ignores a change to the executable bit.

So each file's hunks are tried on a model of Yarn first. They get more context until the result is
right, and as a last resort the file is deleted and created anew.
"""

import os
import posixpath
import re
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress

from zipoverlay.packages.edits import TEXT_LIMIT, Blob, Edits, blob_at
from zipoverlay.patching.gitdiff import (
    CONTEXT,
    FileDiff,
    Hunk,
    compare,
    find_hunks,
    keep_line_ends,
    merge_text,
)
from zipoverlay.system import is_utf8
from zipoverlay.vfs import EntryChange
from zipoverlay.yarn.packagejson import parse_package_json

#: Gives a package's files by their paths.
Files = Callable[[bytes], Blob | None]

_GENERATED = {
    "cache": "a cache goes in only if it is given as a PATH",
    "leftover": "what an editor or another tool left behind goes in only if it is given as a PATH",
    "build": "a build's output goes in only if it is given as a PATH",
}

# Yarn takes these from the registry or the lockfile, before it applies any patch.
_RESOLVED_FIELDS = ("dependencies", "optionalDependencies", "peerDependencies", "bin")
_IGNORED = (
    "Yarn ignores a patch's changes to {} in the package's package.json; "
    "add dependencies with `packageExtensions` in .yarnrc.yml"
)
_LOST_CRS = "Yarn drops a patch's carriage returns, so the changed lines will end in LF, not CRLF:"

_CONTEXTS = (CONTEXT, 12, 48, 192, 768)

# Yarn passes a run of added lines as the arguments of one call, and Node's stack has its limits.
_LONGEST_INSERTION = 50_000

# A built-in patch is inside Yarn, so its hunks are inferred from their result. The real ones may
# start a few lines off, where lines repeat.
_CLEARANCE = CONTEXT + 5

# What `\s` and `trim` mean in JavaScript.
_SPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
_NEVER_IN_NAMES = re.compile("[\x00-\x1f\u2028\u2029\udc80-\udcff]")
_INNER_CR = re.compile(rb"\r(?!\n|\Z)")
_SECTION = re.compile(rb"^diff --git a/(.*) b/\1\r?$", re.MULTILINE)
_CARRIAGE_RETURNS = "Yarn drops the carriage returns from a patch"
_COLLISION = "Yarn's built-in patch for this package changes the same lines"


class Unpatchable(Exception):
    """No patch makes Yarn reproduce a change. The message says why."""


class Patch:
    """The patch of one package, change by change. Paths start at the package's folder."""

    def __init__(self, edits: Edits, published: Files | None, named: Sequence[bytes]) -> None:
        """For a package with Yarn's built-in patch, `published` has its files from before that.

        Generated files are left out unless they are `named`.
        """
        self._edits, self._published, self._named = edits, published, named
        self._package, self._zip = edits.package, edits.zip
        self._deleted: set[bytes] = set()
        self.sections: dict[bytes, bytes] = {}
        #: The changes that the patch reproduces, apart from line ends.
        self.carried: list[EntryChange] = []
        #: The paths that are not in the patch, by the reason.
        self.left_out: dict[str, set[str]] = {}
        #: How many edits it cannot carry. Generated files and emptied folders do not count.
        self.refused = 0
        #: Warnings about how Yarn will apply the patch, each with the files that it concerns.
        self.caveats: dict[str, set[str]] = {}

    def add(self, change: EntryChange) -> None:
        """Call it in the order of `edits.changes`."""
        if found := self._edits.generated(change, self._named):
            self._leave_out(found.top, _GENERATED[found.kind], folder=found.is_folder)
            return
        try:
            self._carry(change)
        except FileNotFoundError:
            self._leave_out(change.path, "it vanished while the patch was being made")
            self.refused += change.kind != "added"
        except Unpatchable as reason:
            self._leave_out(change.path, str(reason), folder=change.is_directory)
            self.refused += 1

    def finish(self) -> bytes:
        """The patch's text."""
        for folder in {posixpath.dirname(path) for path in self._deleted}:
            if not self._edits.has_directory(folder) and self._is_emptied(folder):
                self._leave_out(folder, "a patch cannot remove a folder, so it stays, empty", True)
        return b"".join(self.sections.values())

    def _carry(self, change: EntryChange) -> None:
        if change.kind == "modified" and not change.content_changed:
            raise Unpatchable(_about_mode(change))
        if not change.path.startswith(self._package.folder + b"/"):
            raise Unpatchable("a patch cannot reach outside the package's folder")
        path = change.path[len(self._package.folder) + 1 :]
        if change.is_directory:
            raise Unpatchable("a patch cannot add or remove an empty folder")
        old, new = self._edits.sides(change)
        if change.new_mode and new is None:
            raise Unpatchable("a patch cannot carry a pipe, a socket or a device")
        if old is None:
            self._require_room(change.path)
        edited, new = new, new and without_crlf(old, new)
        if new is not edited:
            self.caveats.setdefault(_LOST_CRS, set()).add(os.fsdecode(path))
        if self._published is not None:
            published = self._published(path)
            old, new = published, before_builtin(published, old, new)

        if section := file_patch(path, old, new):
            self.sections[path] = section
        if new is None:
            self._deleted.add(change.path)
        elif old is not None:
            if path == b"package.json" and (fields := _changed_fields(old, new)):
                self.caveats[_IGNORED.format(" and ".join(fields))] = set()
            if old.mode != new.mode:
                raise Unpatchable(_about_mode(change))
        self.carried.append(change)

    def _require_room(self, path: bytes) -> None:
        """Yarn's whole install fails on a new file that has something in its way."""
        if path in self._zip.directories:
            raise Unpatchable("a patch cannot put a file in a folder's place")
        while (parent := posixpath.dirname(path)) not in self._zip.directories:
            path = parent
        if blob_at(self._zip, path) and path not in self._deleted:
            raise Unpatchable("its folder takes the place of a file that the patch does not delete")

    def _is_emptied(self, path: bytes) -> bool:
        if path not in self._zip.directories:
            return path in self._deleted
        return all(self._is_emptied(path + b"/" + name) for name in self._zip.directories[path])

    def _leave_out(self, path: bytes, reason: str, folder: bool = False) -> None:
        self.left_out.setdefault(reason, set()).add(self._package.relative(path) + "/" * folder)


def file_patch(path: bytes, old: Blob | None, new: Blob | None) -> bytes:
    """The part of a patch for one file. A file that exists already keeps its mode."""
    if any(blob and blob.is_link for blob in (old, new)):
        raise Unpatchable("a patch cannot add, change or delete a symlink")
    if new is None:
        _require_name(path)
        return _deletion(path, old)
    text = _require_text(new)
    if old is not None:
        new = Blob.of(text, old.st_mode)
        hunks = None if old.text is None else _exact_hunks(old.text, text)
        if hunks is not None and _is_name_for_hunks(path):
            return _section(path, old, new, hunks) if hunks else b""
    _require_name(path)
    if b"\r" in text:
        raise Unpatchable(_CARRIAGE_RETURNS)
    return (_deletion(path, old) if old else b"") + _section(path, None, new, compare(None, new))


def without_crlf(old: Blob | None, new: Blob) -> Blob:
    """`new` with LF on its added lines, if any ends in CRLF, as `yarn patch-commit` leaves them."""
    if new.is_link or new.text is None or b"\r\n" not in new.text:
        return new
    before = (old and old.text) or b""
    hunks = find_hunks(before, new.text)
    if not any(line.endswith(b"\r\n") for hunk in hunks for line in hunk.marked(b"+")):
        return new
    text = keep_line_ends(before, new.text, b"\n")
    if old is not None and text == old.text:
        raise Unpatchable(_CARRIAGE_RETURNS)
    return Blob.of(text, new.st_mode)


def before_builtin(
    published: Blob | None, installed: Blob | None, edited: Blob | None
) -> Blob | None:
    """What a patch must make of `published` for Yarn's built-in patch to turn that into `edited`.

    People edit typescript, resolve and fsevents with the built-in patch in them, but Yarn applies
    their patch first. If its own then fails, the install goes on without it. So their edits are
    moved onto the published file, and must keep clear of what the built-in patch looks for.
    """
    if (published and published.id) == (installed and installed.id):
        return edited
    if not (published and published.text and installed and installed.text and edited):
        raise Unpatchable(_COLLISION)
    if edited.text is None:
        raise Unpatchable(_COLLISION)

    builtin = find_hunks(published.text, installed.text)
    for hunk in find_hunks(installed.text, edited.text):
        start, end = hunk.old.start - _CLEARANCE, hunk.old.stop + _CLEARANCE
        if any(each.new.start <= end and start <= each.new.stop for each in builtin):
            raise Unpatchable(_COLLISION)
    moved, _ = merge_text(installed.text, published.text, edited.text, ("published", "edited"))

    # The edits may have added lines that attract one of the built-in hunks.
    if is_utf8(moved) and _apply_as_yarn(compare(published, installed) or [], moved) != edited.text:
        raise Unpatchable(_COLLISION)
    return Blob.of(moved, edited.st_mode)


def patched_paths(patch: bytes) -> set[bytes]:
    return set(_SECTION.findall(patch))


def _apply_as_yarn(hunks: Sequence[Hunk], old: bytes) -> bytes | None:
    """What Yarn makes of the UTF-8 text `old`, or None if it finds no place for a hunk."""
    lines = old.split(b"\n")
    trimmed = [line.rstrip(_SPACE) for line in old.decode().split("\n")]
    result: list[bytes] = []
    drift = done = newlines = 0
    for _, _, span, runs in hunks:
        quoted = (line for mark, run in runs if mark != b"+" for line in run)
        wanted = [line.decode(errors="replace").rstrip(_SPACE) for line in quoted]
        written_start = max(1, span.start + bool(span))
        guess = max(done, written_start + drift)
        place = _nearest(trimmed, wanted, guess, done)
        if place is None:
            return None
        drift += place - guess
        result += lines[done:place]
        for mark, part in runs:
            if mark == b"+":
                result += (line.removesuffix(b"\n").removesuffix(b"\r") for line in part)
            else:
                if mark == b" ":
                    result += lines[place : place + len(part)]
                place += len(part)
            if mark != b" " and not part[-1].endswith(b"\n"):
                newlines += 1 if mark == b"-" else -1
        done = place
    result += lines[done:]
    return b"\n".join(result[:newlines] if newlines < 0 else result + [b""] * newlines)


def _nearest(lines: list[str], wanted: list[str], guess: int, first: int) -> int | None:
    last = len(lines) - len(wanted)
    for distance in range(max(guess - first, last - guess, 0) + 1):
        for place in (guess - distance, guess + distance):
            if not wanted or (
                first <= place <= last
                and lines[place] == wanted[0]
                and all(lines[i] == line for i, line in enumerate(wanted, place))
            ):
                return place
    return None


def _exact_hunks(old: bytes, new: bytes) -> list[Hunk] | None:
    for context in _CONTEXTS if is_utf8(old) else ():
        hunks = find_hunks(old, new, context)
        for mark, lines in (run for hunk in hunks for run in hunk.runs):
            text = b"".join(lines)
            if mark == b"+" and (len(lines) > _LONGEST_INSERTION or b"\r" in text):
                return None
            if _INNER_CR.search(text):
                return None
        if _apply_as_yarn(hunks, old) == new:
            return hunks
    return None


def _deletion(path: bytes, old: Blob | None) -> bytes:
    """Yarn does not check the lines, but it does parse them. Odd ones go in as a binary file."""
    text = old.text if old else None
    readable = text is not None and is_utf8(text) and not _INNER_CR.search(text)
    return _section(path, old, None, compare(old, None) if readable else None)


def _section(path: bytes, old: Blob | None, new: Blob | None, hunks: list[Hunk] | None) -> bytes:
    diff = FileDiff(path, old, new, hunks, plain=True)
    return diff.header() + diff.body()


def _require_text(blob: Blob) -> bytes:
    if blob.size > TEXT_LIMIT:
        raise Unpatchable(f"it is larger than {TEXT_LIMIT >> 20} MiB")
    if blob.text is None:
        raise Unpatchable("a patch cannot carry a binary file")
    if not is_utf8(blob.text):
        raise Unpatchable("Yarn would damage text that is not UTF-8; save the file as UTF-8")
    return blob.text


def _is_name_for_hunks(path: bytes) -> bool:
    """Yarn takes a changed file's name from the `+++` line."""
    name = path.decode(errors="surrogateescape")
    return name == name.strip(_SPACE) and not _NEVER_IN_NAMES.search(name)


def _require_name(path: bytes) -> None:
    """Yarn takes a new or deleted file's name from the `diff` line, split at the first ` b/`."""
    name = path.decode(errors="surrogateescape")
    if name != name.rstrip(_SPACE) or " b/" in name or _NEVER_IN_NAMES.search(name):
        raise Unpatchable("Yarn would misread its name in a patch")


def _about_mode(change: EntryChange) -> str:
    if not stat.S_ISDIR(change.new_mode) and (change.old_mode ^ change.new_mode) & stat.S_IXUSR:
        return "Yarn ignores a change to the executable bit"
    return "a patch cannot change permissions"


def _changed_fields(old: Blob, new: Blob) -> list[str]:
    with suppress(ValueError, AttributeError):
        before, after = parse_package_json(old.text or b""), parse_package_json(new.text or b"")
        return [name for name in _RESOLVED_FIELDS if before.get(name) != after.get(name)]
    return []
