"""The rules that keep the overlay and the view out of git.

Only `.gitignore` files from the repository's root down to `.yarn` count. Those inside the overlay
and the view are not committed, so they say nothing about the next clone.
"""

import codecs
import os
from pathlib import Path

from zipoverlay.errors import ZipOverlayError
from zipoverlay.git.patterns import Patterns
from zipoverlay.git.repository import find_top

_FOLDERS = ("overlay", "view")

# With no final slash, a rule also covers an overlay that is a link to somewhere else.
RULES = tuple(f"/.yarn/{name}" for name in _FOLDERS)

_HEADING = "# zipoverlay"

# A rule such as `.yarn/overlay/*` spares the folder itself and still covers all that it holds.
_SAMPLE_CONTENT = ("package-npm-1.0.0-0123456789-10c0.zip", ".hidden", "node_modules")


def ignore_file(root: Path) -> Path:
    """The file that the rules go into: `.gitignore`, unless git would not obey them there.

    Git does not follow a `.gitignore` that is a symbolic link, and lets `.yarn/.gitignore` overrule
    it. In both cases the rules go into the latter.
    """
    nearer = _read_patterns(root / ".yarn")
    overruled = any(nearer.verdict(name.encode()) is not None for name in _FOLDERS)
    if overruled or os.path.islink(root / ".gitignore"):
        return root / ".yarn" / ".gitignore"
    return root / ".gitignore"


def missing_rules(root: Path, *, with_state: bool = False) -> list[str]:
    """The lines that `ignore_file` needs for git to ignore both folders, or the state folder too.

    The state folder ignores itself, but Prettier reads no `.gitignore` below the project's own.
    """
    patterns = {folder: _read_patterns(folder) for folder in (root / ".yarn", root)}
    top = find_top(root) or root
    inherited = {each: _read_patterns(each) for each in root.parents if each.is_relative_to(top)}
    # A repository that ignores the whole project, as one for a home folder may, is not its own.
    if not _is_ignored(root, inherited):
        patterns |= inherited

    base, names = ignore_file(root).parent, (*_FOLDERS, "zipoverlay") if with_state else _FOLDERS
    return [
        f"/{folder.relative_to(base).as_posix()}"
        for folder in (root / ".yarn" / name for name in names)
        if not all(_is_ignored(folder / name, patterns) for name in _SAMPLE_CONTENT)
    ]


def add_rules(root: Path) -> list[str]:
    """Append the missing rules to `ignore_file`, in its own line ends, and return them."""
    rules = missing_rules(root)
    if not rules:
        return []
    path = ignore_file(root)
    added = addition(path, rules)
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            file.write(added)
    except OSError as error:
        raise ZipOverlayError(
            f"cannot write {path} ({error.strerror}); make it writable, "
            f"or add {' and '.join(rules)} to it yourself"
        ) from error
    return rules


def addition(path: Path, rules: list[str]) -> bytes:
    """What to append to the file at `path`, for it to have `rules`."""
    if os.path.islink(path):
        raise ZipOverlayError(
            f"{path} is a symbolic link, which git does not follow; replace it with a file"
        )
    text = _read(path).removeprefix(codecs.BOM_UTF8)
    if b"\0" in text:
        raise ZipOverlayError(f"git cannot read {path} (UTF-16 or binary); save it as UTF-8")
    newline = b"\r\n" if text.count(b"\r\n") * 2 > text.count(b"\n") else b"\n"
    lines = [line.encode() for line in (_HEADING, *rules)]
    existing = text.splitlines()
    if existing and existing[-1].strip():
        lines.insert(0, b"")
    if text and not text.endswith(b"\n"):
        lines.insert(0, b"")
    return b"".join(line + newline for line in lines)


def _is_ignored(folder: Path, patterns: dict[Path, Patterns]) -> bool:
    """Git never enters an ignored folder, so no negation brings back what lies below one."""
    return any(_is_excluded(path, patterns) for path in (folder, *folder.parents))


def _is_excluded(folder: Path, patterns: dict[Path, Patterns]) -> bool:
    """What the nearest file with an opinion on `folder` itself says."""
    for base in (each for each in folder.parents if each in patterns):
        relative = os.fsencode(folder.relative_to(base).as_posix())
        if (ignored := patterns[base].verdict(relative)) is not None:
            return ignored
    return False


def _read_patterns(folder: Path) -> Patterns:
    path = folder / ".gitignore"
    return Patterns(b"" if os.path.islink(path) else _read(path))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise ZipOverlayError(
            f"cannot read {path} ({error.strerror}); make it a readable file"
        ) from error
