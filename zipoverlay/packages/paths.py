"""From the paths that users have to tree paths."""

import errno
import os
import posixpath
from collections.abc import Iterable

from zipoverlay import system
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.vfs import Catalog
from zipoverlay.yarn.manifest import resolve_virtual, tree_path
from zipoverlay.yarn.tree import read_tree

_REMEMBERED_PREFIXES = 64


class PathMapper:
    def __init__(
        self,
        catalog: Catalog,
        spellings: Iterable[str] = (),
        *,
        root: str | None = None,
        view: str | None = None,
    ) -> None:
        """`spellings` are known ways to write the cache folder. `root` is the project's."""
        self._catalog = catalog
        self._prefixes = tuple(f"{system.with_slashes(each).rstrip('/')}/" for each in spellings)
        self._root = root
        self._view = view

    def tree_path(self, given: str | os.PathLike[str]) -> bytes:
        path = system.with_slashes(os.fsdecode(given))
        if "\0" in path:
            raise ValueError("embedded null byte")
        if not path:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        for prefix in self._prefixes:
            if path.startswith(prefix) and _starts_at_archive(path[len(prefix) :]):
                return os.fsencode(path[len(prefix) :])
        if _starts_at_archive(path.removeprefix("./")) or path in (".", "./"):
            return os.fsencode(path.removeprefix("./"))
        bases = [""] if os.path.isabs(path) else [os.getcwd(), self._root]
        for base in bases:
            found = None if base is None else self._from_absolute(os.path.join(base, path))
            if found is not None:
                return found
        raise FileNotFoundError(errno.ENOENT, "No such file or directory in the archives")

    def map_target(self, target: bytes) -> bytes | None:
        """The tree path that an absolute symlink leads to. Looks at no other symlink."""
        return self._from_absolute(os.fsdecode(target), follow=False)

    def _from_absolute(self, path: str, *, follow: bool = True) -> bytes | None:
        path = system.with_slashes(path)
        if (found := tree_path(os.path.normpath(path), self._view)) is not None:
            return found
        if (found := self._in_node_modules(path)) is not None:
            return found
        caches = {os.path.realpath(folder) for folder in self._catalog.folders()}
        # Only the part before the archive is resolved here. The rest has the tree's own symlinks.
        steps = path.split("/")
        for index, step in enumerate(steps):
            if _starts_at_archive(step):
                prefix = "/".join(steps[:index])
                folder = resolve_virtual(posixpath.normpath(system.to_portable(prefix) or "/"))
                if os.path.realpath(system.from_portable(folder)) in caches:
                    if len(self._prefixes) < _REMEMBERED_PREFIXES:
                        self._prefixes += (f"{prefix}/",)
                    return os.fsencode("/".join(steps[index:]))
        if not follow:
            return None
        real = os.path.realpath(path)
        return b"" if real in caches else tree_path(real, self._view) or self._in_node_modules(real)

    def _in_node_modules(self, path: str) -> bytes | None:
        """The tree path of a file in one of the packages that Yarn's linker has placed."""
        manifest = self._catalog.manifest if isinstance(self._catalog, ProjectCatalog) else None
        if manifest is None or not manifest.is_of_tree or "node_modules" not in path:
            return None
        places = read_tree(manifest).places
        place = whole = system.with_slashes(os.path.relpath(path, manifest.root))
        while place and place not in places:
            place = place.rpartition("/")[0]
        if not place:
            return None
        return b"%b/%b" % places[place][1:] + os.fsencode(whole[len(place) :])


def _starts_at_archive(path: str) -> bool:
    return path.partition("/")[0][-4:].lower() == ".zip"
