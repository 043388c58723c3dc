"""Redirecting Yarn's PnP files, so that Node and native resolvers find packages in the view.

`yarn.redirection` defines the marks that this leaves, and removes them.
"""

import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.manifest import PACKAGES, Manifest
from zipoverlay.yarn.project import real_view
from zipoverlay.yarn.redirection import BEGIN, END, ORIGINAL, READY, restore

Tree: TypeAlias = Mapping[Locator, str]
"""The absolute folder of each package in a `node_modules` tree, by locator."""

_RUNTIME = Path(__file__).with_name("runtime")
_PREAMBLE = "preamble.cjs"

_STATE_SETUP = re.compile(rb"\nfunction \$\$SETUP_STATE\(.*?(\r?\n)")
# How a loader ends: since Yarn 3.1, and as webpack bundled it before.
_LOADER_ENDS = (b"\nmodule.exports = defaultApi;", b'["default"];', b".default;\n});")
_TAIL_SIZE = 4096
_IGNORE_PATTERN = re.compile(rb'"ignorePatternData": ?')
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f\u2028\u2029]')


def redirect(
    data: bytes, root: Path, tree: Tree | None = None, known: Manifest | None = None
) -> bytes:
    """`data`, the content of one of `Project.pnp_files`, pointed at the view of the project.

    With a `tree`, Plug'n'Play steps aside: each package lies where the tree has it, and Node
    resolves as it does without Yarn. A half-written or foreign file comes back unchanged. A
    `known` manifest with the same content saves parsing it again.
    """
    manifest = known if known and known.data == data else Manifest(root, restore(data))
    setup = _STATE_SETUP.search(manifest.data)
    if not (_is_whole_loader(manifest.data) if setup else manifest.is_json):
        return data

    view = _location(str(real_view(root)), root)
    redirected = _with_new_locations(manifest, view, tree)
    if setup is None:
        return redirected
    # The state may lie before this line, and has grown.
    at = redirected.index(setup[0]) + 1
    code = _runtime(view, steps_aside=tree is not None).replace(b"\n", setup[1])
    return redirected[:at] + code + redirected[at:]


def _is_whole_loader(data: bytes) -> bool:
    tail = data[-_TAIL_SIZE:].replace(b"\r\n", b"\n")
    # Someone may have appended code. Only the first mark is sure to occur nowhere earlier.
    return any(end in tail for end in _LOADER_ENDS) or _LOADER_ENDS[0] in data


def _with_new_locations(manifest: Manifest, view: str, tree: Tree | None) -> bytes:
    def spell(text: str) -> bytes:
        return manifest.embed(_escape(text))

    packages = spell(f"{view}{PACKAGES}/")
    locations = manifest.locations()
    new = [
        packages + inside if (inside := manifest.in_view(location.spelt)) else location.spelt
        for location in locations
    ]
    if tree is not None and locations:
        for index, locator in enumerate(manifest.locators()):
            if folder := tree.get(Locator(*locator)):
                new[index] = spell(_location(folder, manifest.root))

    insertions = [
        (location.start - 1, value)
        for location, value in zip(locations, new, strict=True)
        if value != location.spelt
    ]
    if tree is not None and locations and (pattern := _IGNORE_PATTERN.search(manifest.data)):
        # Native resolvers walk node_modules for the files that this matches, which is all of them.
        insertions.append((pattern.end(), b"^"))

    pieces, done = [], 0
    for at, value in sorted(insertions):
        pieces += [manifest.data[done:at], b'"%b"%b' % (value, ORIGINAL)]
        done = at
    return b"".join([*pieces, manifest.data[done:]])


def _location(folder: str, root: Path) -> str:
    """`folder` as a manifest writes it: relative, starting with a dot and ending with a slash."""
    relative = os.path.relpath(folder, root).replace(os.sep, "/") + "/"
    return relative if relative.startswith(("./", "../")) else f"./{relative}"


def _escape(text: str) -> bytes:
    """The inside of a JSON string for `text`. It has no quotation mark, not even an escaped one."""
    return os.fsencode(_NEEDS_ESCAPE.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def _runtime(view: str, *, steps_aside: bool) -> bytes:
    settings = b'{ view: "%b", packages: "%b", ready: "%b", stepsAside: %b }' % (
        _escape(view),
        PACKAGES.encode(),
        READY.encode(),
        b"true" if steps_aside else b"false",
    )
    return b"%b. This goes away when the view does.\n{\nconst SETTINGS = %b;\n%b}\n%b\n" % (
        BEGIN,
        settings,
        _runtime_files(),
        END,
    )


@functools.cache
def _runtime_files() -> bytes:
    """The preamble, after the modules that it loads. A server outlives an upgrade with these."""
    sources = {
        path.name: path.read_bytes().replace(b"\r\n", b"\n")
        for path in sorted(_RUNTIME.glob("*.cjs"))
    }
    preamble = sources.pop(_PREAMBLE)
    modules = b"".join(
        b'"./%b"(module, require) {\n%b},\n' % (name.encode(), source)
        for name, source in sources.items()
    )
    return b"const MODULES = {\n%b};\n%b" % (modules, preamble)
