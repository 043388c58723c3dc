"""The three-way merge of one text file, by libgit2. Its result is that of `git merge-file`."""

import tempfile
from typing import NamedTuple

from zipoverlay.patching.line_ends import keep_line_ends, to_lf, usual_end
from zipoverlay.patching.linediff import find_edits, split_lines

# pygit2 returns the result as a C string in UTF-8, so each byte goes in as one character.
_NUL = "\u0100"


class Merged(NamedTuple):
    text: bytes
    is_clean: bool


def merge_text(base: bytes, ours: bytes, theirs: bytes, labels: tuple[str, str]) -> Merged:
    """`labels` are for the markers of `ours` and of `theirs`, and must differ.

    Where the three disagree on line ends, those of `ours` stay, and cause no conflict.
    """
    merged = _merge(base, ours, theirs, labels)
    every = base + ours + theirs
    if merged.is_clean or every.count(b"\r\n") in (0, every.count(b"\n")):
        return merged
    text, is_clean = _merge(to_lf(base), to_lf(ours), to_lf(theirs), labels)
    return Merged(keep_line_ends(ours, text, usual_end(ours)), is_clean)


def shared_edits(base: bytes, ours: bytes, theirs: bytes) -> int:
    """How many changes both sides made alike."""

    def changes(text: bytes) -> set[tuple[int, int, bytes]]:
        lines = split_lines(to_lf(text))
        return {
            (edit.old_start, edit.old_end, b"".join(lines[edit.new_start : edit.new_end]))
            for edit in find_edits(split_lines(to_lf(base)), lines)
        }

    return len(changes(ours) & changes(theirs))


def _merge(base: bytes, ours: bytes, theirs: bytes, labels: tuple[str, str]) -> Merged:
    from zipoverlay.git.libgit2 import pygit2

    with tempfile.TemporaryDirectory(prefix="zipoverlay.") as folder:
        objects, repository = pygit2.Odb(), pygit2.Repository()
        objects.add_backend(pygit2.OdbBackendLoose(folder, 1, False), 1)
        repository.set_odb(objects)
        ancestor, one, other = [
            pygit2.IndexEntry(
                label,
                repository.create_blob(text.decode("latin-1").replace("\0", _NUL).encode()),
                pygit2.enums.FileMode.BLOB,
            )
            for label, text in zip(("base", *labels), (base, ours, theirs), strict=True)
        ]
        try:
            result = repository.merge_file_from_index(ancestor, one, other, use_deprecated=False)
        except RuntimeError as error:  # An empty result is a null pointer, which pygit2 trips on.
            if "NULL" not in str(error):
                raise
            return Merged(b"", True)
    text = result.contents.replace(_NUL, "\0").encode("latin-1")
    if not result.automergeable and not (ours and theirs):  # libgit2 does not label an empty side.
        head, marker, tail = text.rpartition(b">" * 7) if ours else text.partition(b"<" * 7)
        text = b"%b%b %b%b" % (head, marker, labels[bool(ours)].encode(), tail)
    return Merged(text, result.automergeable)
