"""Node's side of zipoverlay: the JavaScript that it ships, and how that gets into a project.

runtime
    The files in `runtime/`. `redirect` copies them into `.pnp.cjs`, so that every Node process of
    the project runs them before Yarn's own code.
plugin
    `plugin.cjs`, which runs inside Yarn. It waits for the view before Yarn starts a script.

The JavaScript is shipped as it is written. `.ci/run` checks it with ESLint and `tsc`.
"""

from pathlib import Path

from zipoverlay.node.manifest import redirect

__all__ = ["PLUGIN", "redirect"]

PLUGIN = Path(__file__).with_name("plugin.cjs")
