"""Node's side of zipoverlay: the JavaScript that it ships, and how that gets into a project.

runtime
    The files in `runtime/`. `redirect` copies them into `.pnp.cjs`, so that every Node process of
    the project runs them before Yarn's own code.
plugin
    The files in `plugin/`, which run inside Yarn. They start the view, and take part in an install.
    `enable` joins them into one file.

The JavaScript is shipped as it is written. `.ci/run` checks it with ESLint and `tsc`.
"""

import re
from pathlib import Path

from zipoverlay import __version__
from zipoverlay.node.manifest import redirect

__all__ = ["PLUGIN", "is_later_release", "redirect"]

PLUGIN = Path(__file__).with_name("plugin") / "index.cjs"


def is_later_release(version: str) -> bool:
    """Whether a plugin of this version is from a later zipoverlay than this one."""
    theirs, ours = (re.findall(r"\d{1,9}", each)[:3] for each in (version, __version__))
    return list(map(int, theirs)) > list(map(int, ours))
