"""The PnP manifest: which zips it names, and where in its text it names them.

Locations are found in the raw bytes. That is several times quicker than parsing the JSON, and lets
a redirect leave every other byte as Yarn wrote it.
"""

import json
import os
import posixpath
import re
from collections import Counter
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from zipoverlay import system

VIEW = ".yarn/view"
PACKAGES = ".packages"
VIRTUAL = "__virtual__"

# Yarn packs every package under `node_modules/`. Asking for that too tells an archive from a
# workspace or a cache folder whose name happens to end in `.zip`.
_INTO_ARCHIVE = b".zip/node_modules/"

VIRTUAL_PATH = re.compile(
    r"(?P<base>(?:[^/]*/)*?)__virtual__"
    r"(?:/(?P<id>(?:[^/]+-)?[a-f0-9]+)(?:/(?P<depth>[^/]+))?)?(?P<rest>/.*)?",
    re.DOTALL,
)

_STATE_START = re.compile(rb"(?:RAW_RUNTIME_STATE =\s*|hydrateRuntimeState\(JSON\.parse\()'\{")
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")
# A location ends with a slash, so a quotation mark after a backslash is part of it.
# Python 3.11.2, which Debian 12 has, matches nothing if the group's repeat is possessive too.
_LOCATION = re.compile(rb'"packageLocation": ?"([^"]*+(?:(?<=\\)"[^"]*+)*)"')


class _State(NamedTuple):
    """Where the JSON lies in the file, and whether it is wrapped in a JavaScript string."""

    start: int
    end: int
    quoted: bool


class _Zipped(NamedTuple):
    """A location inside a zip."""

    name: bytes
    folder: str
    virtual_id: bytes | None
    inside: bytes


class Manifest:
    """One version of a project's manifest. Nothing is parsed until it is asked for."""

    def __init__(self, root: Path, data: bytes) -> None:
        self.root = root
        self.data = data

    @cached_property
    def archives(self) -> dict[bytes, str]:
        """The absolute path of each zip that a location names, by file name."""
        return {
            zipped.name: zipped.folder + os.fsdecode(zipped.name)
            for zipped in self._zipped.values()
        }

    @cached_property
    def folders(self) -> set[str]:
        """The folders that hold the `archives`."""
        return {path.rpartition("/")[0] for path in self.archives.values()}

    @property
    def cache_folder(self) -> str | None:
        """The folder that holds most zips. A `portal:` or a `link:` can lead into one elsewhere."""
        folders = Counter(map(os.path.dirname, self.archives.values()))
        return folders.most_common(1)[0][0] if folders else None

    @cached_property
    def virtuals(self) -> dict[bytes, bytes]:
        """The zip behind each virtual id."""
        return {z.virtual_id: z.name for z in self._zipped.values() if z.virtual_id is not None}

    @cached_property
    def homes(self) -> dict[bytes, tuple[bytes, ...]]:
        """The steps from each zip's root to its package, such as `node_modules`, `ms`."""
        found = {}
        for zipped in self._zipped.values():
            steps = zipped.inside.rstrip(b"/").split(b"/")
            # A `link:` dependency can point deeper into another package's zip.
            found[zipped.name] = tuple(steps[: 3 if b"/@" in b"/".join(steps[:2]) else 2])
        return found

    @cached_property
    def view_id(self) -> str:
        """Differs between manifests that need different packages in the view."""
        return xxh3_64_hexdigest(b"\0".join(sorted(self.in_view.values())))

    @property
    def is_complete(self) -> bool:
        """False for a file that is empty, cut short, or no manifest at all."""
        return self._state is not None

    @property
    def is_json(self) -> bool:
        """Whether this is a whole `.pnp.data.json`, and not a loader."""
        return self._state is not None and not self._state.quoted

    @property
    def is_of_tree(self) -> bool:
        """Whether the plugin wrote it, for a linker that has no manifest of its own."""
        return self.data.startswith(b'{"tree":')

    @cached_property
    def locations(self) -> dict[int, bytes]:
        """Every package's location, by the offset of its opening quotation mark, in that order."""
        with suppress(ValueError):
            if state := self._state:
                found = _LOCATION.finditer(self.data, state.start, state.end)
                return {each.start(1) - 1: _unescape(each[1], state.quoted) for each in found}
        return {}

    @cached_property
    def in_view(self) -> dict[bytes, bytes]:
        """For each location inside a zip, where it lies below the view's `PACKAGES`."""
        found = {}
        for location, (name, _, virtual_id, inside) in self._zipped.items():
            detour = b"" if virtual_id is None else b"__virtual__/%b/0/" % virtual_id
            found[location] = b"%b%b/%b" % (detour, package_folder(name), inside)
        return found

    def embed(self, json_text: bytes) -> bytes:
        """A piece of JSON as this file has to spell it."""
        quoted = self._state and self._state.quoted
        return json_text.replace(b"\\", b"\\\\").replace(b"'", b"\\'") if quoted else json_text

    def state_json(self) -> bytes | None:
        """The JSON text that the file holds, or None if it is no complete manifest."""
        if self._state is None:
            return None
        text = self.data[self._state.start : self._state.end]
        return _unquote(text) if self._state.quoted else text

    @cached_property
    def _state(self) -> _State | None:
        data = self.data
        if opening := _JSON_START.match(data):
            quoted = False
            last = data.rfind(b"}") if data.rstrip().endswith(b"}") else -1
        elif opening := _STATE_START.search(data):
            quoted = True
            last = data.find(b"}'", opening.end())
        else:
            return None
        return _State(opening.end() - 1, last + 1, quoted) if last >= 0 else None

    @cached_property
    def _zipped(self) -> dict[bytes, _Zipped]:
        @cache  # Most locations share their folder.
        def resolve(parent: bytes) -> tuple[str, bytes | None]:
            """The folder on disk with a final slash, and the virtual id passed on the way."""
            detour = VIRTUAL_PATH.fullmatch(os.fsdecode(parent))
            virtual_id = os.fsencode(detour["id"]) if detour and detour["id"] else None
            return absolute_location(self.root, os.fsdecode(parent)).rstrip("/") + "/", virtual_id

        return {
            location: _Zipped(parts[1], *resolve(parts[0]), parts[2])
            for location in self.locations.values()
            if (parts := split_archive(location))
        }


def _unescape(spelt: bytes, quoted: bool) -> bytes:
    if b"\\" not in spelt:
        return spelt
    return os.fsencode(json.loads(b'"%b"' % (_unquote(spelt) if quoted else spelt)))


def _unquote(literal: bytes) -> bytes:
    """The value of a JavaScript string, given the three escapes that Yarn writes."""
    joined = literal.replace(b"\\\r\n", b"").replace(b"\\\n", b"")
    return re.sub(rb"\\([\\'])", rb"\1", joined)


def split_archive(location: bytes) -> tuple[bytes, bytes, bytes] | None:
    """A location's folder, zip name and path inside the zip, or None if it is in no zip."""
    suffix = location.rfind(_INTO_ARCHIVE)
    if suffix < 0:
        return None
    start = location.rfind(b"/", 0, suffix) + 1
    end = suffix + len(b".zip")
    return location[:start], location[start:end], location[end + 1 :]


def package_folder(zip_name: bytes) -> bytes:
    """A zip's name in the view. Native resolvers would open a folder named `*.zip` as a file."""
    return zip_name.removesuffix(b".zip")


def absolute_location(root: Path, location: str) -> str:
    """The normalised path that a manifest's `location` stands for, with no virtual detour.

    It has slashes on Windows too, where `..` can lead to another drive.
    """
    portable = posixpath.join(system.to_portable(root), resolve_virtual(location))
    return system.from_portable(posixpath.normpath(portable))


def resolve_virtual(path: str) -> str:
    """Apply PnP's rule: `A/__virtual__/<id>/<n>/B` is `B`, seen from `n` folders above `A`."""
    while detour := VIRTUAL_PATH.fullmatch(path):
        base, virtual_id, depth, rest = detour.groups("")
        if not depth:
            return path if rest and not virtual_id else posixpath.normpath(base)
        # The length limit keeps an absurd depth from allocating gigabytes.
        if not (depth.isascii() and depth.isdigit()) or len(depth) > 4:
            break
        path = posixpath.normpath(f"{base}{'../' * int(depth)}.{rest}")
    return path


def tree_path(path: str, project_view: str | None) -> bytes | None:
    """The tree path of an absolute, normalised `path` in the view's packages, else None.

    With no `project_view`, the view of any project counts. The disk is not consulted.
    """
    path, project_view = system.to_portable(path), project_view and system.to_portable(project_view)
    # The path as given comes first, since a package may have a folder named `__virtual__`.
    for candidate in (path, resolve_virtual(path)):
        before, found, inside = candidate.partition(f"{project_view or '/' + VIEW}/{PACKAGES}/")
        package, slash, rest = inside.partition("/")
        if found and package not in ("", VIRTUAL) and not (project_view and before):
            return os.fsencode(f"{package}.zip{slash}{rest}")
    return None
