"""Joining a folder of CommonJS files into one text, for the places that take only one file."""

from pathlib import Path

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


def bundle(folder: Path, main: str) -> tuple[bytes, bytes]:
    """Code that defines `load` for the other files, and the text of the file `main`."""
    sources = {
        path.name: path.read_bytes().replace(b"\r\n", b"\n")
        for path in sorted(folder.glob("*.cjs"))
    }
    last = sources.pop(main)
    modules = b"".join(
        b'"./%b"(module, require) {\n%b},\n' % (name.encode(), source)
        for name, source in sources.items()
    )
    return b"const MODULES = {\n%b};\n%b" % (modules, _LOADER), last
