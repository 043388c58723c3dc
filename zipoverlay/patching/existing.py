"""A project's patch files: which of them an upgrade has left unused, and what they say."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from zipoverlay.errors import ZipOverlayError
from zipoverlay.git.repository import ask
from zipoverlay.packages.edits import digest
from zipoverlay.packages.workset import Workset
from zipoverlay.patching.dependents import SECTIONS
from zipoverlay.patching.gitdiff import split_lines, to_lf
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.packagejson import PackageJson
from zipoverlay.yarn.patched import patch_files, sources, unpatched
from zipoverlay.yarn.settings import patch_folder

_RESOLUTION = re.compile(r'^  resolution: "(.+@patch:.+)"\r?$', re.MULTILINE)
_YARNS_NAME = re.compile(
    r"(?P<slug>(?P<name>.+?)-(?:npm-(?P<version>\d+\.\d+\.\d+.*?)|(?P<protocol>[a-z+]+))"
    r"-[0-9a-f]{10})(?:-\d+)?\.patch"
)
_DIFF = re.compile(rb"diff --git a/(.*?) b/(.*?)\s*")
_NAME = re.compile(rb"(---|\+\+\+) (?:[ab]/([^\t]*?)|/dev/null)(?:\t.*)?\s*")
_RANGE = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_INDEX = re.compile(rb"index (\w{7,})\.\.")


class QuotedHunk(NamedTuple):
    start: int
    """How many lines of the old file come before it."""
    lines: list[tuple[bytes, bytes]]
    """Each with its mark: a space, `-` or `+`."""

    def side(self, mark: bytes) -> list[bytes]:
        return [line for found, line in self.lines if found in (b" ", mark)]


@dataclass
class Section:
    """One file's part of a patch. A path is None for a file that is added, or deleted."""

    old_path: bytes | None = None
    new_path: bytes | None = None
    old_id: bytes = b""
    """A prefix of git's id for the old content."""
    mode: int = stat.S_IFREG | 0o644
    """The mode of an added file."""
    hunks: list[QuotedHunk] = field(default_factory=list)

    @property
    def id(self) -> str:
        """Stored in notes. Changing this class changes it, and `reapply` would merge it again."""
        return digest([repr(self).encode()])

    def quoted(self, mark: bytes) -> bytes:
        return b"".join(line for hunk in self.hunks for line in hunk.side(mark))


@dataclass(frozen=True)
class PatchFile:
    path: Path
    version: str | None = None
    slug: str | None = None
    """The published package's `Locator.slug`. None for a patch on top of another patch."""
    was_committed: bool = False
    """Whether the last commit's yarn.lock uses it."""
    is_unused: bool = False

    @cached_property
    def sections(self) -> list[Section]:
        try:
            return _read_patch(self.path.read_bytes())
        except ValueError as error:
            raise ZipOverlayError(f"{self.path} is not a patch that Yarn takes: {error}") from None


def named_patch(path: Path) -> PatchFile:
    """What Yarn's name for a patch tells of it. Any other name tells nothing."""
    parts = _YARNS_NAME.fullmatch(path.name)
    if parts is None or parts["protocol"] == "patch":
        return PatchFile(path)
    return PatchFile(path, parts["version"], parts["slug"])


def unused_patches(root: Path, workset: Workset) -> dict[str, list[PatchFile]]:
    """By the name of an installed package, the patches that were made for another version of it.

    They are in the order in which they applied, as far as that is known.
    """
    seen = {path for each in workset.in_use for path in workset.patch_files(each)}
    with suppress(OSError):  # A focused install leaves packages out.
        locked = _patched_locators((root / "yarn.lock").read_bytes())
        seen.update(path for locator in locked for path in patch_files(root, locator))
    locators = [package.locator for package in workset.in_use if package.locator]
    installed = {each.slug for locator in locators for each in (locator, *sources(locator))}
    names = {package.name.replace("/", "-"): package.name for package in workset.in_use}

    found: dict[str, list[PatchFile]] = {}

    def add(name: str, patch: PatchFile) -> None:
        if (path := os.path.realpath(patch.path)) not in seen and patch.path.is_file():
            seen.add(path)
            found.setdefault(name, []).append(replace(patch, is_unused=True))

    for locator in _patched_locators(ask(root, "show", "HEAD:./yarn.lock") or b""):
        for number, path in enumerate(patch_files(root, locator)):
            slug = None if number else unpatched(locator).slug
            add(locator.name, PatchFile(Path(path), locator.version, slug, was_committed=True))
    files = map(named_patch, patch_folder(root).glob("*.patch"))
    for patch in sorted(files, key=lambda each: (each.slug is None, each.path.name)):
        parts = _YARNS_NAME.fullmatch(patch.path.name)
        # One for an installed version has not been saved yet, or not installed.
        if parts and parts["name"] in names and parts["slug"] not in installed:
            add(names[parts["name"]], patch)
    return found


def failed_upgrade(workset: Workset, name: str | None) -> str | None:
    """Advice for when a package.json asks for a patch on a version that Yarn has not installed."""
    graph = workset.graph
    assert graph is not None
    installed = {(package.name, package.version) for package in workset.in_use}
    used = {Path(path).name for p in workset.in_use for path in workset.patch_files(p)}
    for workspace in graph.workspaces:
        with suppress(ZipOverlayError):
            file = PackageJson(Path(graph.packages[workspace].location, "package.json"))
            ranges = [str(each) for part in SECTIONS for each in file.section(part).values()]
            # An upgrade leaves a resolution behind that matches nothing, and so does no harm.
            forced = map(str, file.section("resolutions").values())
            ranges += (each for each in forced if any(patch in unquote(each) for patch in used))
            for value in ranges:
                asked = unpatched(Locator("", value))  # Only a `patch:` range gives it a name.
                if not asked.name or name not in (None, asked.name):
                    continue
                plain = asked.reference.removeprefix("npm:")
                version = Locator("", f"npm:{plain}").version
                if version is not None and (asked.name, version) not in installed:
                    return (
                        f"{file.path} asks for a patch on {asked.name}@{version}, which is not "
                        f'installed: if the patch does not fit, make that range "{plain}", run '
                        "`yarn install`, then run this again"
                    )
    return None


def _patched_locators(lockfile: bytes) -> list[Locator]:
    return [Locator.parse(each) for each in _RESOLUTION.findall(os.fsdecode(lockfile))]


def _read_patch(data: bytes) -> list[Section]:
    """Like Yarn, this ignores what it does not know, and unquotes no names."""
    sections: list[Section] = []
    lines = split_lines(to_lf(data.removeprefix(b"\xef\xbb\xbf")))
    lines.reverse()
    while lines:
        line = lines.pop()
        if names := _DIFF.fullmatch(line):
            sections.append(Section(names[1], names[2]))
        elif name := _NAME.fullmatch(line):
            if name[1] == b"---" and (not sections or sections[-1].hunks):
                sections.append(Section())
            if sections:
                setattr(sections[-1], "old_path" if name[1] == b"---" else "new_path", name[2])
        elif not sections:
            continue
        elif numbers := _RANGE.match(line):
            start, old, new = (int(number) for number in numbers.groups(b"1"))
            sections[-1].hunks.append(QuotedHunk(start - bool(old), list(_body(lines, old, new))))
        elif index := _INDEX.match(line):
            sections[-1].old_id = index[1]
        elif line.startswith(b"deleted file mode"):
            sections[-1].new_path = None
        elif line.startswith(b"new file mode"):
            sections[-1].old_path = None
            sections[-1].mode |= 0o111 if line.rstrip().endswith(b"755") else 0
    for path in (path for each in sections for path in (each.old_path, each.new_path)):
        if path is not None and (b"\0" in path or {b"", b".", b".."} & set(path.split(b"/"))):
            raise ValueError("it names a file outside the package")
    if not sections or not all(each.old_path or each.new_path for each in sections):
        raise ValueError("it is not in git's diff format")
    return sections


def _body(lines: list[bytes], old: int, new: int) -> Iterator[tuple[bytes, bytes]]:
    """Takes a hunk's lines off the end of `lines`."""
    while old or new:
        line = lines.pop() if lines else b"?"
        # Editors trim the space that marks an empty line of context.
        mark, text = (b" ", line) if line == b"\n" else (line[:1], line[1:])
        old, new = old - (mark != b"+"), new - (mark != b"-")
        if mark not in b" +-" or min(old, new) < 0:
            raise ValueError("a hunk has other lines than its header counts")
        text = text.removesuffix(b"\n")
        if lines and lines[-1].startswith(b"\\"):
            lines.pop()
        else:
            text += b"\n"
        yield mark, text
