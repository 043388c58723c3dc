"""Finding a Yarn project, and the places in it that zipoverlay uses."""

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.manifest import VIRTUAL, Manifest
from zipoverlay.yarn.redirection import BEGIN, restore
from zipoverlay.yarn.settings import read_linker, settings_file

PLUGIN_PATH = ".yarn/plugins/zipoverlay.cjs"

_LINKING_MARK = "linking"
_LOADER = ".pnp.cjs"
# Up to Yarn 3.1 the loader is a webpack bundle, whose functions a redirect cannot reach.
_WEBPACK_MARK = b"\nvar __non_webpack_module__ ="
_OLD_PLUGIN_MARK = b'const VERSION = "0.2.'
_HEAD_SIZE = 4096
_RETRY_SECONDS = 0.005
_DATA_FILE = re.compile(rb"""path\.resolve\(__dirname, (?:"([^"]+)"|'([^']+)')\)""")
# Yarn 4 starts at version 7. Only the head is searched, as parsing the whole file is slow.
_YARN_3_LOCKFILE = re.compile(rb"""__metadata:(?:\s|#[^\r\n]*+)+version: +["']?[1-6]\b""")
_JSON_LOCKFILE = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?:__metadata|entries)"')

# These hold packages, and a package may ship a yarn.lock of its own.
_PACKAGE_FOLDERS = frozenset({"view", "overlay", "cache", "unplugged", "zipoverlay", VIRTUAL})


class Project:
    """A Yarn project, on any linker."""

    def __init__(self, root: Path, *, linker: str | None = None) -> None:
        """`linker` is for reading what was installed before the setting changed."""
        self.root = root
        self.view = real_view(root)
        self.overlay = Path(os.path.realpath(root / ".yarn" / "overlay"))
        self.pnp_files = _pnp_files(root)
        """The files that a mount redirects: the loader, and its data file if it has one."""
        self.linker = linker or read_linker(root)
        self.has_tree = self.linker != "pnp"
        """Whether Yarn lays out `node_modules` folders. See `yarn.tree`."""
        self.tree_manifest = state_path(root) / "tree.json"
        self.manifest_path = self.tree_manifest if self.has_tree else self.pnp_files[-1]
        self.linking_mark = state_path(root) / _LINKING_MARK

    @classmethod
    def find(cls, start: str | os.PathLike[str] = ".", *, installed: bool = True) -> Self:
        """The project that `start` lies in. With `installed=False` it need not have a manifest."""
        root = locate(start)
        if b"# yarn lockfile v1" in _read_head(root / "yarn.lock"):
            raise ZipOverlayError(
                f"{root} is a Yarn 1 project, which keeps no zips; "
                "move to a current Yarn with `yarn set version stable && yarn install`"
            )
        project = cls(root)
        if installed and not os.path.exists(project.manifest_path):
            project.check_yarn_version()
            raise project._not_installed()
        return project

    def is_enabled(self, *, within: float = 0, even_if_deleted: bool = False) -> bool:
        """Whether Yarn loads our plugin here, other than 0.2.0's, which works differently.

        It waits `within` seconds for a file that is missing or empty, as git and editors leave one.
        With `even_if_deleted`, a plugin that the settings name counts although its file is gone.
        """
        deadline = time.monotonic() + within
        while True:
            with suppress(OSError):
                if lines := settings_file(self.root).read_bytes().splitlines():
                    if not any(PLUGIN_PATH.encode() in line.partition(b"#")[0] for line in lines):
                        return False
                    if even_if_deleted and not (self.root / PLUGIN_PATH).exists():
                        return True
                    return _OLD_PLUGIN_MARK not in (self.root / PLUGIN_PATH).read_bytes()
            if time.monotonic() >= deadline:
                return False
            time.sleep(_RETRY_SECONDS)

    def is_linking(self) -> bool:
        """Whether an install is changing the tree, or was killed as it did."""
        return os.path.exists(self.linking_mark)

    def read_record(self, name: str) -> Any:
        """The JSON in a file of the state folder. None if it is missing or damaged."""
        with suppress(OSError, ValueError):
            return json.loads((state_path(self.root) / name).read_bytes())
        return None

    def write_record(self, name: str, value: object) -> None:
        """None deletes the file."""
        if value is None:
            (state_path(self.root) / name).unlink(missing_ok=True)
        elif value != self.read_record(name):
            with system.atomic_replace(state_folder(self.root) / name, 0o644) as file:
                file.write(json.dumps(value).encode())

    def check_yarn_version(self) -> None:
        """Refuse a project that was installed by a Yarn older than 3.2."""
        loader = _read_head(self.root / _LOADER) or _read_head(self.root / ".pnp.js")
        if _WEBPACK_MARK in loader:
            raise ZipOverlayError(
                f"{self.root} was installed by Yarn 2, 3.0 or 3.1, and zipoverlay needs 3.2 or "
                "newer; move to a current Yarn with `yarn set version berry && yarn install`"
            )

    def read_manifest(self) -> Manifest:
        """The manifest as Yarn wrote it, also while it is redirected."""
        self.check_yarn_version()
        try:
            with open(self.manifest_path, "rb", buffering=0) as file:
                return Manifest(self.root, restore(file.readall()))
        except FileNotFoundError:
            raise self._not_installed() from None
        except OSError as error:
            raise ZipOverlayError(
                f"cannot read {self.manifest_path} ({error.strerror}); "
                "make it readable, or delete it and run `yarn install`"
            ) from error

    def is_yarn_3(self) -> bool:
        return _YARN_3_LOCKFILE.search(_read_head(self.root / "yarn.lock")) is not None

    def is_yarn_6(self) -> bool:
        return is_from_yarn_6(_read_head(self.root / "yarn.lock"))

    def incomplete(self) -> ZipOverlayError:
        """What to tell a user whose manifest is not `is_complete`."""
        return ZipOverlayError(f"{self.manifest_path} is damaged: run `yarn install`")

    def cache_folder(self) -> Path | None:
        """The folder that holds the manifest's zips, or None if it names none."""
        folder = self.read_manifest().cache_folder
        return None if folder is None else Path(os.path.realpath(folder))

    def _not_installed(self) -> ZipOverlayError:
        if self.has_tree and not self.is_enabled():
            return ZipOverlayError(
                f"{self.root} uses the {self.linker} linker, which needs zipoverlay's plugin: "
                "run `zipoverlay enable && yarn install`"
            )
        detail = "" if self.has_tree else f"it has no {self.manifest_path.name}; "
        return ZipOverlayError(f"{self.root} is not installed: {detail}run `yarn install`")


def locate(start: str | os.PathLike[str] = ".") -> Path:
    """The root of the project that `start` lies in. Dead mounts do not disturb the search.

    As for Yarn, that is the nearest folder with a yarn.lock, or else the highest with a
    package.json.
    """
    origin = _outside_packages(real_path(start))
    root = None
    for folder in (origin, *origin.parents):
        if os.path.exists(folder / "yarn.lock"):
            return folder
        if os.path.exists(folder / "package.json"):
            root = folder
    if root is None:
        raise ZipOverlayError(
            f"no Yarn project at or above {origin}; change to a folder that has a package.json"
        )
    return root


def is_from_yarn_6(lockfile: bytes) -> bool:
    """Whether a yarn.lock, of which the start will do, is the JSON that Yarn 6 writes."""
    return _JSON_LOCKFILE.match(lockfile) is not None


def real_view(root: Path) -> Path:
    """Where the view of the project at `root` lies, also if `.yarn` is a symlink."""
    # The view itself is not resolved: that would send a request to whatever is mounted there.
    return Path(os.path.realpath(root / ".yarn"), "view")


def linking_process(root: str) -> int | None:
    """The process id of the Yarn that is changing the tree, or was killed as it did."""
    with suppress(OSError, ValueError):
        return int((state_path(Path(root)) / _LINKING_MARK).read_bytes())
    return None


def state_path(root: Path) -> Path:
    """The state folder: what zipoverlay records of one checkout, apart from its overlay."""
    return root / ".yarn" / "zipoverlay"


def state_folder(root: Path) -> Path:
    """Like `state_path`, and makes the folder if it is missing. Git ignores it."""
    (folder := state_path(root)).mkdir(0o755, parents=True, exist_ok=True)
    if not (ignore := folder / ".gitignore").exists():
        ignore.touch(0o644)
        ignore.write_bytes(b"*\n")
    return folder


def names_data_file(loader: bytes) -> bool:
    """Whether a loader leaves the manifest to a file of its own."""
    return _DATA_FILE.search(restore(loader)[:_HEAD_SIZE]) is not None


def real_path(start: str | os.PathLike[str]) -> Path:
    try:
        return Path(os.path.realpath(start))
    except OSError as error:
        # A working directory in a view that has since been unmounted has no path any more, but
        # the shell remembers it.
        remembered = os.environ.get("PWD", "")
        if not os.path.isabs(remembered):
            raise ZipOverlayError(
                "the current folder no longer exists; change to the project's folder"
            ) from error
        return Path(os.path.realpath(os.path.join(remembered, start)))


def _outside_packages(path: Path) -> Path:
    """The folder that owns the package store which `path` lies in, or else `path`."""
    for folder in reversed((path, *path.parents)):
        if folder.name in _PACKAGE_FOLDERS and folder.parent.name == ".yarn":
            return folder.parent.parent
        if folder.name == "node_modules" and os.path.exists(folder.parent / "package.json"):
            return folder.parent
    return path


def _pnp_files(root: Path) -> tuple[Path, ...]:
    loader = root / _LOADER
    # The loader decides, since a data file can be left over from another branch.
    data_file = _DATA_FILE.search(_read_head(loader))
    if data_file is None:
        return (loader,)
    return loader, Path(os.path.normpath(root / os.fsdecode(data_file[1] or data_file[2])))


def _read_head(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_SIZE)
            return restore(head + file.read())[:_HEAD_SIZE] if BEGIN in head else head
    except OSError:
        return b""
