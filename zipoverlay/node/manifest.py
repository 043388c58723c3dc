"""Redirecting Yarn's PnP files, so that Node and native resolvers find packages in the view.

`yarn.redirection` defines the marks that this leaves, and removes them.
"""

import functools
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from zipoverlay.errors import ZipOverlayError
from zipoverlay.node.bundling import bundle
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.manifest import PACKAGES, Manifest
from zipoverlay.yarn.project import names_data_file, real_view
from zipoverlay.yarn.redirection import BEGIN, END, LENT_READY, ORIGINAL, READY, restore

Tree: TypeAlias = Mapping[Locator, str]
"""The absolute folder of each package in a `node_modules` tree, by locator."""

_RUNTIME = Path(__file__).with_name("runtime")
_PREAMBLE = "preamble.cjs"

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
    has_packages = manifest.has_locations or names_data_file(manifest.data)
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
        return manifest.has_locations or _is_valid_json(manifest.data)
    # Someone may have appended code.
    if _LOADER_END in manifest.data:
        return True
    tail = manifest.data[-_TAIL_SIZE:].rstrip()
    last_line = tail.rpartition(b"\n")[2]
    ends_statement = last_line.endswith((b";", b"}")) and not last_line[:1].isspace()
    return ends_statement and _ANY_LOADER_END.search(tail) is not None


def _is_valid_json(data: bytes) -> bool:
    try:
        json.loads(data)
    except ValueError:
        return False
    return True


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
    if tree is None and locations and (info := _INFO.search(manifest.data)):
        insertions.append((info.end(), manifest.view_id.encode()))  # In place of a comment.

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
        _escape(LENT_READY if steps_aside else view + READY),
        b"true" if steps_aside else b"false",
    )
    return (
        b"%b. `zipoverlay disable` or `unmount` takes this out.\n{\nconst SETTINGS = %b;\n%b}\n%b\n"
        % (
            BEGIN,
            settings,
            _runtime_files(),
            END,
        )
    )


@functools.cache
def _runtime_files() -> bytes:
    """The preamble, after the modules that it loads. A server outlives an upgrade with these."""
    return b"".join(bundle(_RUNTIME, _PREAMBLE))
