"""Git's ignore patterns, except that a final slash does not limit one to folders.

Asking git itself would need git and a repository, and its answer would count the user's private
exclude files, which protect nobody else's clone. Of 1,000 random sets of everyday rules and their
negations, libgit2 disagreed with git on 83 and pathspec on 63, as on `*` followed by `!*/`.
"""

import codecs
import re

_TOKEN = re.compile(
    rb"(?P<folders>(?<![^/])\*\*+/)|(?P<anything>(?<![^/])\*\*+\Z)|(?P<name>\*+)|(?P<one>\?)"
    rb"|\[(?P<negated>[!^]?+)(?P<set>\]?+[^\]]*)\]|\\(?P<escaped>.)|(?P<broken>[\[\\])|.",
    re.DOTALL,
)
_WILDCARDS = {"folders": rb"(?:[^/]+/)*", "anything": rb".+", "name": rb"[^/]*", "one": rb"[^/]"}
_NEVER = rb"(?!)"


class Patterns:
    """The patterns in the text of one `.gitignore`."""

    def __init__(self, text: bytes) -> None:
        self._last_first: list[tuple[re.Pattern[bytes], bool]] = []
        for line in reversed(text.removeprefix(codecs.BOM_UTF8).split(b"\n")):
            line = re.sub(rb"(?<!\\) +\Z", b"", line.removesuffix(b"\r"))
            if line and not line.startswith(b"#"):
                glob = line.removeprefix(b"!").removesuffix(b"/")
                # A pattern with no slash, but for a final one, applies at any depth.
                prefix = b"" if b"/" in glob else _WILDCARDS["folders"]
                regex = prefix + _TOKEN.sub(_translate, glob.removeprefix(b"/"))
                self._last_first.append((re.compile(regex, re.DOTALL), not line.startswith(b"!")))

    def verdict(self, path: bytes) -> bool | None:
        """Whether the last pattern that matches `path` ignores it, or None if none matches."""
        return next((ignores for regex, ignores in self._last_first if regex.fullmatch(path)), None)


def _translate(token: re.Match[bytes]) -> bytes:
    if token.lastgroup in _WILDCARDS:
        return _WILDCARDS[token.lastgroup]
    if token["broken"]:
        return _NEVER
    if token["set"] is None:
        return re.escape(token["escaped"] or token[0])
    members: set[int] = set()
    for first, last in re.findall(rb"\\?(.)(?:-\\?(.))?", token["set"], re.DOTALL):
        members.update(first, range(ord(first), ord(last or first) + 1))
    if token["negated"]:
        members = set(range(256)) - members
    members.discard(ord("/"))
    return b"[%b]" % b"".join(rb"\x%02x" % member for member in members) if members else _NEVER
