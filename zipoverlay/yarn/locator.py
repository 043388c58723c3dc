"""Locators: what a reference says about its package, and the name that Yarn gives its zip."""

import hashlib
import re
from typing import NamedTuple, Self
from urllib.parse import parse_qs, unquote

_REFERENCE = re.compile(
    r"(?:(?P<protocol>[^#:]*):)?(?P<source>(?:(?!::)[^#])*)"
    r"(?:#(?P<fragment>(?:(?!::).)*))?(?:::(?P<parameters>.*))?",
    re.DOTALL,
)
_NUMBER = r"(?:0|[1-9][0-9]*)"
_TAG = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = re.compile(
    rf"v?(?P<exact>(?P<release>{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_TAG}(?:\.{_TAG})*)?)"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?)"
)


class Locator(NamedTuple):
    """One package exactly, such as `Locator("ms", "npm:2.1.3")`."""

    name: str
    reference: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Split `name@reference`. Raises ValueError if either part is missing."""
        at = text.find("@", 1)
        if at < 0 or at == len(text) - 1:
            raise ValueError(f"not a locator: {text!r}")
        return cls(text[:at], text[at + 1 :])

    def __str__(self) -> str:
        return f"{self.name}@{self.reference}"

    @property
    def is_virtual(self) -> bool:
        return self.reference.startswith("virtual:")

    @property
    def physical(self) -> "Locator":
        """The package that a virtual one is an instance of. Any other is its own."""
        return Locator(self.name, self.reference.partition("#")[2]) if self.is_virtual else self

    @property
    def version(self) -> str | None:
        """The version, where the reference tells it: for `npm:` and `patch:` packages."""
        protocol, selector, parameters = _split(self.physical.reference)
        if protocol == "patch":
            return next(iter(parse_qs(parameters).get("version", ())), None)
        # Yarn 6 may repeat the name: `npm:ms@2.1.3`.
        version = _VERSION.fullmatch(selector.rpartition("@")[2]) if protocol == "npm" else None
        return version["exact"] if version else None

    @property
    def packed_from(self) -> "tuple[str, Locator | None] | None":
        """The path of a `file:` package, and the package that this path is relative to."""
        protocol, path, parameters = _split(self.reference)
        parents = parse_qs(parameters).get("locator", ())
        return (path, next(map(Locator.parse, parents), None)) if protocol == "file" else None

    @property
    def slug(self) -> str:
        """How the zip's file name starts, such as `ms-npm-2.1.3-81ff3cfac1`."""
        protocol, selector, _ = _split(self.reference)
        words = [self.name.replace("/", "-"), "exotic" if protocol is None else protocol]
        if version := _VERSION.fullmatch(selector.strip()):
            words.append(version["release"])
        name_hash = _hash(self.name.removeprefix("@").replace("/", ""))
        return "-".join([*words, _hash(name_hash + self.reference)[:10]])


def _split(reference: str) -> tuple[str | None, str, str]:
    """The protocol, selector and parameters of `protocol:[source#]selector[::parameters]`."""
    parts = _REFERENCE.fullmatch(reference)
    assert parts is not None, "the pattern matches every string"
    selector = parts["source"] if parts["fragment"] is None else parts["fragment"]
    return parts["protocol"], unquote(selector), parts["parameters"] or ""


def _hash(text: str) -> str:
    return hashlib.sha512(text.encode()).hexdigest()
