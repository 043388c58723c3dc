"""Node's side of zipoverlay: the JavaScript that it ships, and how that gets into a project.

runtime
    The files in `runtime/`. `manifest` copies them into `.pnp.cjs`, so that every Node process of
    the project runs them before Yarn's own code.
plugin
    The files in `plugin/`, which run inside Yarn. They start the view, and take part in an install.
    `enable` joins them into one file.

The JavaScript is shipped as it is written. `.ci/run` checks it with ESLint and `tsc`.
"""

from pathlib import Path

PLUGIN = Path(__file__).with_name("plugin") / "index.cjs"

# Gives the main file a `require` that finds the others first.
_LOADER = b"""const LOADED = new Map();
const load = (name) => {
  if (!(name in MODULES)) return require(name);
  if (!LOADED.has(name)) {
    const module = { exports: {} };
    MODULES[name](module, load);
    LOADED.set(name, module.exports);
  }
  return LOADED.get(name);
};
"""


def bundle(main: Path) -> tuple[bytes, bytes]:
    """Code that defines `load` for the files beside `main`, and the text of that one."""
    sources = {
        path.name: path.read_bytes().replace(b"\r\n", b"\n")
        for path in sorted(main.parent.glob("*.cjs"))
    }
    last = sources.pop(main.name)
    modules = b"".join(
        b'"./%b"(module, require) {\n%b},\n' % (name.encode(), source)
        for name, source in sources.items()
    )
    return b"const MODULES = {\n%b};\n%b" % (modules, _LOADER), last
