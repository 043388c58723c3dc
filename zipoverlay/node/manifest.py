"""Redirecting Yarn's PnP files, so that Node and native resolvers find packages in the view.

`yarn.redirection` defines the marks that this leaves, and removes them.
"""

import functools
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from zipoverlay.errors import ZipOverlayError
from zipoverlay.node import bundle
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.manifest import PACKAGES, Manifest
from zipoverlay.yarn.project import names_data_file, real_view
from zipoverlay.yarn.redirection import BEGIN, END, LENT_READY, ORIGINAL, READY, restore

Tree: TypeAlias = Mapping[Locator, str]
"""The absolute folder of each package in a `node_modules` tree, by locator."""

_STATE_SETUP = re.compile(rb"\nfunction \$\$SETUP_STATE\(.*?(\r?\n)")
# What the preamble replaces or uses, besides that function. Each must be in the file's top scope.
_DECLARATIONS = (b"\nfunction applyPatch(", b"\nconst localFs =")
_LOADER_END = b"\nmodule.exports = defaultApi;"
# Any loader ends by patching Node if it was preloaded, and by exporting its API.
_ANY_LOADER_END = re.compile(rb"internal/preload|module\.exports")
_TAIL_SIZE = 4096
_IGNORE_PATTERN = re.compile(rb'"ignorePatternData": ?')
_INFO = re.compile(rb'"__info": ?')
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f\u2028\u2029]')


def redirect(
    data: bytes, root: Path, tree: Tree | None = None, known: Manifest | None = None
) -> bytes:
    """`data`, the content of one of `Project.pnp_files`, pointed at the view of the project.

    With a `tree`, Plug'n'Play steps aside: each package lies where the tree has it, and Node
    resolves as it does without Yarn. A `known` manifest with the same content saves parsing it.

    A half-written file comes back unchanged. A whole one in an unknown form is an error, since
    Node would run the packages without their edits.
    """
    manifest = known if known and known.data == data else Manifest(root, restore(data))
    if not _is_whole(manifest):
        return data
    setup = _STATE_SETUP.search(manifest.data)
    is_loader = setup is not None and all(text in manifest.data for text in _DECLARATIONS)
    has_packages = manifest.locations or names_data_file(manifest.data)
    if not (has_packages and (is_loader or manifest.is_json)):
        raise ZipOverlayError(
            f"cannot redirect the Plug'n'Play manifest of {root}, whose form is unknown; "
            "run `yarn install` with Yarn 3.2 to 4, or upgrade zipoverlay"
        )

    view = _location(str(real_view(root)), root)
    redirected = _with_new_locations(manifest, view, tree)
    if setup is None:
        return redirected
    # The state may lie before this line, and has grown.
    at = redirected.index(setup[0]) + 1
    code = _runtime(view, steps_aside=tree is not None).replace(b"\n", setup[1])
    return redirected[:at] + code + redirected[at:]


def _is_whole(manifest: Manifest) -> bool:
    """Whether the file was written to its end, also by a Yarn that is newer than this code."""
    if manifest.is_json:
        with suppress(ValueError):
            return bool(manifest.locations) or json.loads(manifest.data) is not None
        return False
    # Someone may have appended code.
    if _LOADER_END in manifest.data:
        return True
    tail = manifest.data[-_TAIL_SIZE:].rstrip()
    last_line = tail.rpartition(b"\n")[2]
    ends_statement = last_line.endswith((b";", b"}")) and not last_line[:1].isspace()
    return ends_statement and _ANY_LOADER_END.search(tail) is not None


def _with_new_locations(manifest: Manifest, view: str, tree: Tree | None) -> bytes:
    values = {
        at: f"{view}{PACKAGES}/{os.fsdecode(manifest.in_view[location])}"
        for at, location in manifest.locations.items()
        if location in manifest.in_view
    }
    if tree is not None and manifest.locations:
        with suppress(ValueError):  # A data file that is being written may look whole.
            registry = json.loads(manifest.state_json() or b"")["packageRegistryData"]
            locators = [Locator(name, each[0]) for name, versions in registry for each in versions]
            for at, locator in zip(manifest.locations, locators, strict=True):
                if locator in tree:
                    values[at] = _location(tree[locator], manifest.root)
        # Native resolvers walk node_modules for the files that this matches, which is all of them.
        if pattern := _IGNORE_PATTERN.search(manifest.data):
            values[pattern.end()] = "^"
    elif manifest.locations and (info := _INFO.search(manifest.data)):
        values[info.end()] = manifest.view_id  # In place of a comment.

    pieces, done = [], 0
    for at, value in sorted(values.items()):
        pieces += [manifest.data[done:at], b'"%b"%b' % (manifest.embed(_escape(value)), ORIGINAL)]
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
    ready = LENT_READY if steps_aside else view + READY
    settings = {"view": view, "packages": PACKAGES, "ready": ready, "stepsAside": steps_aside}
    head = b"%b. `zipoverlay disable` or `unmount` takes this out.\n" % BEGIN
    block = b"{\nconst SETTINGS = %b;\n%b}\n" % (json.dumps(settings).encode(), _runtime_files())
    return head + block + END + b"\n"


@functools.cache
def _runtime_files() -> bytes:
    """The preamble, after the modules that it loads. A server outlives an upgrade with these."""
    return b"".join(bundle(Path(__file__).with_name("runtime") / "preamble.cjs"))
