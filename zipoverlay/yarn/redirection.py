"""The marks that a redirect leaves in Yarn's PnP files, and how to take them out again.

A redirect only inserts text, so deleting that text gives back Yarn's file byte for byte, with no
state kept anywhere. There are two kinds of insertion:

    "packageLocation": "<new value>", "zipoverlayOriginal": "<Yarn's value>"

in which the new value holds no quotation mark, and whole lines of code from `BEGIN` to `END`.
`node.manifest.redirect` makes them.
"""

import os
import re

READY = ".ready"
"""The view's seal. Its first line is the `view_id` of the manifest whose packages are there."""
LENT_READY = "node_modules/.zipoverlay-ready"
"""The seal of a `node_modules` that `--node-modules` provides."""

ORIGINAL = b', "zipoverlayOriginal": '
BEGIN = b"// zipoverlay: begin"
END = b"// zipoverlay: end"

# Git for Windows has a sed that drops each CR unless it is given -b, which macOS's does not know.
CLEAN_FILTER = (
    f"LC_ALL=C sed{' -b' * (os.name == 'nt')}"
    r" -e '/^\/\/ zipoverlay: begin/,/^\/\/ zipoverlay: end/d'"
    r""" -e 's/"[^"]*", "zipoverlayOriginal": //g'"""
)
"""`restore` as a shell command, for git's `filter.<name>.clean`. It needs no zipoverlay."""

_END_LINE = re.compile(rb"\n%b.*\n" % END)


def is_redirected(data: bytes) -> bool:
    """Whether `data`, the content of `.pnp.cjs` or `.pnp.data.json`, holds a redirect."""
    return b"\n" + BEGIN in data or ORIGINAL in data


def restore(data: bytes) -> bytes:
    """`data` as Yarn wrote it. A file that holds no redirect comes back unchanged."""
    begin = data.find(b"\n" + BEGIN)
    if begin >= 0 and (end := _END_LINE.search(data, begin)):
        data = data[: begin + 1] + data[end.end() :]
    *pieces, rest = data.split(ORIGINAL)
    # Each piece ends with a new value, in quotation marks.
    return b"".join([*(piece[: piece.rfind(b'"', 0, -1)] for piece in pieces), rest])
