"""Keeping the user's secrets out of an export, unless git tracks them or `--include` names them.

A secret is known by its name or its content. `docs/export.md` lists these rules.
"""

import codecs
import fnmatch
import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath, PurePosixPath

from zipoverlay import system
from zipoverlay.git.patterns import Patterns
from zipoverlay.git.repository import find_top, tracked_paths
from zipoverlay.view import Entry
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.patched import unpatched


def _globs(names: str, flags: int = re.IGNORECASE) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, names.split())), flags)


_DATA = ("json", "yml", "yaml", "toml", "ini", "xml", "csv", "txt")

_FOLDERS = {
    "version control data": _globs(".git .hg .svn .bzr .jj .sl .pijul _darcs CVS", re.NOFLAG),
    "a folder of credentials": _globs(".ssh .gnupg .aws .azure .kube .env .envs .secrets"),
}
_FILES = {
    "version control data": _globs(".git .fslckout _FOSSIL_"),
    "an environment file": _globs(".env .env[._-]* *.env .envrc .envrc.* .dev.vars .dev.vars.*"),
    "a private key": _globs(
        "*.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore id_rsa id_dsa id_ecdsa id_ed25519"
    ),
    "a file of credentials": _globs(
        ".npmrc .yarnrc .yarnrc.yml .netrc _netrc .git-credentials .pgpass .my.cnf .pypirc .s3cfg "
        ".htpasswd .vault-token .dockercfg .sentryclirc kubeconfig *.kubeconfig *.kdbx "
        "*.tfstate *.tfvars *.secret *.secrets credentials secrets client_secret*.json "
        "*service[_-]account.json *serviceaccount.json *serviceaccountkey.json "
        + " ".join(f"*credentials.{end} *secrets.{end}" for end in _DATA)
    ),
}
# Docker's login, and Compose's `secrets/db_password.txt`. Code in a `secrets` folder is no secret.
_IN_FOLDER = re.compile(r"\.docker/config\.json|secrets/[^.]+(\.txt)?")
_TEMPLATE = _globs("*.example *.sample *.template *.dist")
_BACKUP = re.compile(r"(~|\.bak|\.backup|\.old|\.orig)\Z")

_READ_BY_OTHERS = stat.S_IRGRP | stat.S_IROTH
_HEAD_SIZE = 4096
_PEM_START = re.compile(rb"\s*(-----BEGIN |Bag Attributes)")
_PEM_KEY = re.compile(rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY")
_JSON_KEY = re.compile(rb'\s*\{[^{]*"private_key"\s*:\s*"-----BEGIN ')


class SecretScreen:
    """Decides on each entry of one walk, and records what it decided.

    It judges only what comes from the user's own folders. A published package is no secret, and
    many hold keys for their tests.
    """

    def __init__(self, graph: Graph, include: Sequence[str]) -> None:
        """`include` holds patterns as in a `.gitignore` at the top of the export."""
        #: The path of each secret that stays behind, and what it looks like.
        self.withheld: list[tuple[str, str]] = []
        #: The paths of the secrets that `include` lets through.
        self.included: set[bytes] = set()
        self._include = {glob: glob[1:] if glob.startswith("./") else glob for glob in include}
        self._patterns = Patterns(os.fsencode("\n".join(self._include.values())))
        root = Path(graph.top_level.location)
        self._around_root = [folder.parts for folder in (root, *root.parents)]
        self._usual_mode = os.stat(root / "package.json").st_mode
        self._packed = _packed_folders(graph)
        self._tracked_paths = cache(tracked_paths)
        self._find_top = cache(find_top)

    def admits(self, path: bytes, entry: Entry) -> bool:
        source = self._source(entry)
        if source is None or not (entry.is_file or entry.is_folder):
            return True
        if entry.is_file and self._is_tracked(source):
            return True
        kind = self._kind(PurePosixPath(os.fsdecode(path)), source, entry)
        if kind is None:
            return True
        if self._is_included(path):
            self.included.add(path)
            return True
        if entry.is_folder and (self._is_tracked(source) or self._leads_to_included(path)):
            return True  # Each of its entries is judged in turn.
        self.withheld.append((os.fsdecode(path), kind))
        return False

    def unused_patterns(self) -> list[str]:
        """Those of `include` that matched no secret, which may be mistyped."""
        paths = {each for path in self.included for each in _with_folders(path)}

        def is_used(glob: str) -> bool:
            return glob.startswith("!") or any(map(Patterns(os.fsencode(glob)).verdict, paths))

        return [given for given, glob in self._include.items() if not is_used(glob)]

    def _source(self, entry: Entry) -> Path | None:
        """The user's own file or folder from which an entry comes, if any."""
        place = entry.node.tree_path or entry.node.real_path or b""
        for prefix, folder in self._packed.items():
            if place.startswith(prefix):
                return folder / os.fsdecode(place.removeprefix(prefix))
        # Of the real files in a view, only the user's own cannot be deleted through it.
        is_own = entry.node.real_path is not None and not getattr(entry.node, "deletable", True)
        return Path(os.fsdecode(place)) if is_own else None

    def _kind(self, path: PurePosixPath, source: Path, entry: Entry) -> str | None:
        """A link is judged by its own name and by its target's."""
        # The folders that it shares with the project say nothing about it.
        shared = sum(source.parts[: len(above)] == above for above in self._around_root)
        names = dict.fromkeys([path, PurePosixPath(*source.parts[shared:])])
        if entry.is_folder:
            return next(filter(None, map(_secret_folder, names)), None)
        kind = next(filter(None, (secret_file(name, source) for name in names)), None)
        return kind or ("a file closed to other users" if self._is_closed(source) else None)

    def _is_closed(self, source: Path) -> bool:
        """Whether other users are denied read access on purpose, and not by a strict umask."""
        with suppress(FileNotFoundError):
            mode, usual = source.stat().st_mode, self._usual_mode
            # A build under today's umask has left its folder as closed as its files.
            usual &= ~system.user_umask() | source.parent.stat().st_mode
            return not mode & stat.S_IROTH and bool(usual & _READ_BY_OTHERS & ~mode)
        return False

    def _is_tracked(self, source: Path) -> bool:
        """A submodule, or a `portal:` elsewhere, has a repository of its own."""
        top = self._find_top(source.parent)
        return top is not None and source in self._tracked_paths(top)

    def _is_included(self, path: bytes) -> bool:
        verdicts = (self._patterns.verdict(each) for each in _with_folders(path))
        return next((each for each in verdicts if each is not None), False)

    def _leads_to_included(self, folder: bytes) -> bool:
        """Whether a pattern spells out a way through `folder`, as `.ssh/known_hosts` does."""
        step = f"/{os.fsdecode(os.path.basename(folder))}/"
        return any(step in f"/{glob}" for glob in self._include.values())


def _with_folders(path: bytes) -> list[bytes]:
    """`path`, then each folder around it."""
    steps = path.split(b"/")
    return [b"/".join(steps[:count]) for count in range(len(steps), 0, -1)]


def _packed_folders(graph: Graph) -> dict[bytes, Path]:
    """The source folder of each `file:` package, by the prefix of its files' tree or real paths.

    Yarn packs all that such a folder holds, its secrets too.
    """

    def origin(locator: Locator) -> Path:
        if (packed := unpatched(locator.physical).packed_from) is None:
            package = graph.packages.get(locator)
            return Path(package.location) if package else Path()
        path, parent = packed
        return Path(os.path.realpath((origin(parent) if parent else Path()) / path))

    found = {}
    for locator, package in graph.packages.items():
        if unpatched(locator.physical).packed_from and not (folder := origin(locator)).is_file():
            if package.archive is None or package.folder is None:
                found[system.encode_path(package.location) + b"/"] = folder
            else:
                found[b"%b/%b/" % (package.archive, package.folder)] = folder
    return found


def _secret_folder(path: PurePath) -> str | None:
    """What kind of secret folder `path` is or lies in, if any."""
    found = (kind for kind, names in _FOLDERS.items() if any(map(names.match, path.parts)))
    return next(found, None)


def secret_file(path: PurePath, source: Path) -> str | None:
    """What kind of secret a file called `path` is, if any. Its content is read from `source`."""
    if kind := _secret_folder(path.parent):
        return kind.replace("a folder", "in a folder")
    name = _BACKUP.sub("", path.name)
    is_pem = name.lower().endswith(".pem")
    holds_key = _holds_private_key(source, is_pem=is_pem)
    if holds_key:
        return "a private key"
    if _TEMPLATE.match(name) or (holds_key is False and is_pem):
        return None
    if _IN_FOLDER.fullmatch(f"{path.parent.name}/{name}"):
        return "a file of credentials"
    return next((kind for kind, names in _FILES.items() if names.match(name)), None)


def _holds_private_key(source: Path, *, is_pem: bool) -> bool | None:
    """False for certificates and public keys. None for other formats, such as code."""
    with suppress(OSError), open(source, "rb") as file:
        head = file.read(_HEAD_SIZE).removeprefix(codecs.BOM_UTF8)
        if _PEM_START.match(head) or (is_pem and b"-----BEGIN " in head):
            return _PEM_KEY.search(head + file.read()) is not None
        if _JSON_KEY.match(head):
            return True
    return None
