"""Reading a package.json as Node does, and setting values with every other byte left as it is."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from zipoverlay.errors import ZipOverlayError

_BOM = "\ufeff"
_SPACE = re.compile(r"[ \t\r\n]*")
# As in JavaScript, every number is a float. Python refuses an integer of over 4,300 digits.
_DECODER = json.JSONDecoder(parse_int=float)
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]')
_MAX_DEPTH = 100


class _Member(NamedTuple):
    key: str
    lead: str
    """The white space before the key."""
    colon: str
    """All between the key and the value."""
    start: int
    end: int


def parse_package_json(data: bytes) -> Any:
    """The value in `data`, with lists and objects below `_MAX_DEPTH` emptied. Raises ValueError."""
    return _DECODER.decode(_shallow(data.decode(errors="surrogateescape").removeprefix(_BOM)))


class PackageJson:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            data = path.read_bytes()
            self._fields = parse_package_json(data)
        except OSError as error:
            raise ZipOverlayError(
                f"cannot read {path} ({error.strerror}); restore it and run `yarn install`"
            ) from error
        except json.JSONDecodeError as error:
            raise ZipOverlayError(
                f"{path} is not valid JSON in UTF-8 at line {error.lineno}; correct it"
            ) from error
        if not isinstance(self._fields, dict):
            raise ZipOverlayError(f"{path} is not a JSON object; correct it")
        self._original = self._text = data.decode(errors="surrogateescape")

    @property
    def changed(self) -> bool:
        return self._text != self._original

    def encode(self) -> bytes:
        return self._text.encode(errors="surrogateescape")

    def get(self, name: str) -> object:
        """A top-level field as it was read, or None."""
        return self._fields.get(name)

    def section(self, name: str) -> dict[str, Any]:
        """An object such as `dependencies`, as it was read. Yarn ignores any other value there."""
        found = self._fields.get(name)
        return found if isinstance(found, dict) else {}

    def set(self, section: str, key: str, value: str | bool | None) -> None:
        """A new key or section goes last, as Yarn would put it, laid out like its neighbours."""
        top = self._text.index("{")
        outer = self._members(top)
        lead, colon = (outer[-1].lead, outer[-1].colon) if outer else ("", ": ")
        holder = _find(outer, section)
        inner = self._members(holder.start) if holder and self._text[holder.start] == "{" else []
        name, literal = (json.dumps(text, ensure_ascii=False) for text in (key, value))

        if member := _find(inner, key):
            if _DECODER.decode(_shallow(self._text[member.start : member.end])) != value:
                self._splice(member.start, member.end, literal)
        elif inner:
            last = inner[-1]
            self._splice(last.end, last.end, f",{last.lead}{name}{last.colon}{literal}")
        else:
            line = re.search(r"(\r\n|\n|\r)([ \t]*)\Z", lead)
            lead, indent = (line[0], line[2]) if line else (lead, "")
            body = f"{{{lead}{indent}{name}{colon}{literal}{lead}}}"
            if holder:
                self._splice(holder.start, holder.end, body)
            else:
                end, comma = (outer[-1].end, ",") if outer else (top + 1, "")
                self._splice(end, end, f"{comma}{lead}{json.dumps(section)}{colon}{body}")

    def remove(self, section: str, key: str | None = None) -> None:
        """Undo `set` of a new key; with no `key`, take out the whole section."""
        brace = self._text.index("{")
        if key is not None:
            holder = _find(self._members(brace), section)
            if holder is None or self._text[holder.start] != "{":
                return
            brace = holder.start
        members = self._members(brace)
        if (member := _find(members, section if key is None else key)) is None:
            return
        if index := members.index(member):
            self._splice(members[index - 1].end, member.end, "")
        else:
            after = self._skip(member.end)
            self._splice(brace + 1, after + (self._text[after] == ","), "")

    def _splice(self, start: int, end: int, text: str) -> None:
        self._text = self._text[:start] + text + self._text[end:]

    def _members(self, brace: int) -> list[_Member]:
        text, members, separator = _shallow(self._text), [], brace
        while text[separator] != "}" and text[at := self._skip(separator + 1)] != "}":
            key, after = _DECODER.raw_decode(text, at)
            start = self._skip(self._skip(after) + 1)
            _, end = _DECODER.raw_decode(text, start)
            members.append(_Member(key, text[separator + 1 : at], text[after:start], start, end))
            separator = self._skip(end)
        return members

    def _skip(self, position: int) -> int:
        space = _SPACE.match(self._text, position)
        assert space is not None, "the pattern matches the empty string"
        return space.end()


def _shallow(text: str) -> str:
    """Blank out what is nested too deep for Python's recursive parser. Offsets and lines stay."""
    if text.count("[") + text.count("{") <= _MAX_DEPTH:
        return text
    parts, depth, done = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in ("[", "{"):
            depth += 1
            if depth == _MAX_DEPTH:
                parts.append(text[done : token.end()])
                done = token.end()
        elif token[0] in ("]", "}"):
            if depth == _MAX_DEPTH:
                parts.append(re.sub(".", " ", text[done : token.start()]))
                done = token.start()
            depth -= 1
    return "".join(parts) + (text[done:] if depth < _MAX_DEPTH else "")


def _find(members: list[_Member], key: str) -> _Member | None:
    """Of two members with one key, JSON parsers keep the last."""
    return next((member for member in reversed(members) if member.key == key), None)
