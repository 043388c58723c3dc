"""yarn.lock, and which of its entries a zip belongs to."""

import functools
import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.project import is_from_yarn_6
from zipoverlay.yarn.syml import parse_mapping

_CONFLICT = re.compile(rb"^(?:\xef\xbb\xbf)?(?:<{7}|={7}|>{7})", re.MULTILINE)
_REPAIR = "restore it from version control, or delete it and run `yarn install`"
_NAME_DIGITS = 10
_CHECKSUM_IN_NAME = re.compile(f"[0-9a-f]{{{_NAME_DIGITS}}}")
# Node's names for the processors that `uname` calls otherwise.
_CPUS = {
    "x86_64": "x64",
    "amd64": "x64",
    "aarch64": "arm64",
    "i386": "ia32",
    "i686": "ia32",
    "armv6l": "arm",
    "armv7l": "arm",
    "ppc64le": "ppc64",
    "loongarch64": "loong64",
}


@dataclass(frozen=True, slots=True)
class LockEntry:
    """One package in the lockfile."""

    resolution: Locator
    version: str
    checksum: str | None
    """The zip's SHA-512 in hexadecimal. Workspaces and packages with `conditions` have none."""
    cache_key: str | None
    """The zip format that the checksum is for, such as `10c0`."""
    conditions: str | None
    """The platforms it is for, such as `os=linux & cpu=x64`."""
    dependencies: Mapping[str, str]
    bin: Mapping[str, str]
    link_type: Literal["HARD", "SOFT"]

    @property
    def fits_this_machine(self) -> bool:
        """Whether `conditions` hold here. Yarn writes them as `a & (b | !c)`, and no deeper."""
        return not self.conditions or all(
            any(
                (term.lstrip("!") in _machine()) != term.startswith("!")
                for term in re.findall(r"[^\s()|]+", clause)
            )
            for clause in self.conditions.split("&")
        )


def read_lockfile(path: str | os.PathLike[str]) -> list[LockEntry]:
    """The entries of a lockfile from Yarn 2 or later. An empty file has none."""
    path = Path(path)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ZipOverlayError(f"cannot read {path} ({error.strerror}); {_REPAIR}") from error

    if conflict := _CONFLICT.search(data):
        line = data.count(b"\n", 0, conflict.start()) + 1
        raise ZipOverlayError(
            f"{path} has a merge conflict at line {line}; run `yarn install`, which resolves it"
        )
    if b"# yarn lockfile v1" in data:
        raise ZipOverlayError(f"{path} is from Yarn 1; run `yarn install` with a current Yarn")
    if is_from_yarn_6(data):
        raise ZipOverlayError(
            f"{path} is from Yarn 6, whose lockfile zipoverlay cannot read; "
            "gc, patch and remote caches need Yarn 3 or 4"
        )

    document = parse_mapping(data, path, remedy=_REPAIR)
    if not document:
        return []
    metadata = document.pop("__metadata", None)
    if not isinstance(metadata, dict):
        raise ZipOverlayError(f"{path} has no __metadata, so it is not a Yarn lockfile; {_REPAIR}")

    entries = []
    for key, fields in document.items():
        try:
            entries.append(_entry(fields, metadata.get("cacheKey")))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ZipOverlayError(f"the entry {key!r} in {path} is damaged; {_REPAIR}") from error
    return entries


def zip_prefixes(entries: Iterable[LockEntry]) -> dict[bytes, LockEntry]:
    """The entries that have a zip, by how its file name starts. Look one up with `zip_prefix`."""
    return {
        os.fsencode(entry.resolution.slug): entry for entry in entries if entry.link_type == "HARD"
    }


def zip_prefix(zip_name: bytes) -> bytes:
    """A zip's name without its last part, which is a checksum or, in the global cache, a key."""
    return zip_name.rpartition(b"-")[0]


def zip_suffix(zip_name: bytes) -> str:
    """The part that `zip_prefix` leaves out."""
    return os.fsdecode(zip_name.rpartition(b"-")[2].removesuffix(b".zip"))


def checksum_in_name(zip_name: bytes) -> str:
    """The first digits of the zip's SHA-512; empty if its name ends in a cache key."""
    suffix = zip_suffix(zip_name)
    return suffix if _CHECKSUM_IN_NAME.fullmatch(suffix) else ""


def zip_name(entry: LockEntry, cache_key: str, *, by_checksum: bool) -> bytes:
    """Only a local cache with a mirror names zips `by_checksum`, and only those that have one."""
    suffix = entry.checksum[:_NAME_DIGITS] if by_checksum and entry.checksum else cache_key
    return os.fsencode(f"{entry.resolution.slug}-{suffix}.zip")


@functools.cache
def _machine() -> frozenset[str]:
    import platform

    cpu = platform.machine().lower()
    facts = {f"os={sys.platform.rstrip('0123456789')}", f"cpu={_CPUS.get(cpu, cpu)}"}
    if sys.platform == "linux":
        facts.add("libc=glibc" if platform.libc_ver()[0] == "glibc" else "libc=musl")
    return frozenset(facts)


def _entry(fields: dict[str, Any], default_cache_key: str | None) -> LockEntry:
    cache_key, _, checksum = fields.get("checksum", "").rpartition("/")
    link_type = fields["linkType"].upper()
    if link_type not in ("HARD", "SOFT"):
        raise ValueError(f"unknown link type {link_type!r}")
    return LockEntry(
        resolution=Locator.parse(fields["resolution"]),
        version=fields["version"],
        checksum=checksum or None,
        cache_key=(cache_key or default_cache_key) if checksum else None,
        conditions=fields.get("conditions"),
        dependencies=dict(fields.get("dependencies", {})),
        bin=dict(fields.get("bin", {})),
        link_type=link_type,
    )
