"""The view as a whole: its top folder, its nodes by id, and the frame that operations run in."""

import errno
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property

from zipoverlay import system, vfs
from zipoverlay.errors import ZipOverlayError, os_error
from zipoverlay.layouts.entries import Folder
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.vfs import Attributes
from zipoverlay.view.generated import BackedFolder, generate
from zipoverlay.view.mounted import MountTop
from zipoverlay.view.node import ROOT, Entry, Listener, NamelessNode, Node, Place, Table
from zipoverlay.view.packages import PackageFile, PackageFolder, PackageObserver
from zipoverlay.view.passthrough import Disk, RealFolder


class Root(BackedFolder):
    """The top folder. Its spec is first asked for when someone looks inside."""

    def __init__(self, table: Table, disk: Disk, describe: Callable[[], Folder]) -> None:
        super().__init__(table, None, Place(None, b""), None)
        self.id, self.disk, self.generated = ROOT, disk, {}
        self._describe = describe
        self.hold()

    @cached_property
    def spec(self) -> Folder:  # type: ignore[override]
        return self._describe()

    def lookup(self, name: bytes) -> tuple[Node, Attributes] | None:
        if vfs.is_archive_name(name) and name not in self.spec.entries:
            self.refresh()  # A zip that was just added is there before the watcher sees it.
        return super().lookup(name)

    def reports_new(self, name: bytes) -> bool:
        return not vfs.is_archive_name(name)

    def refresh(self) -> None:
        if "spec" in vars(self):
            self.follow(self._describe())


class View:
    """The nodes over one tree, whose observer it becomes."""

    def __init__(
        self,
        tree: vfs.Tree,
        describe: Callable[[], Folder] = Folder,
        *,
        own_mounts: Collection[str] = (),
        private: Callable[[bytes], bool] | None = None,
    ) -> None:
        """`describe` gives the top folder's spec as it is now.

        No passthrough leads to `own_mounts`, where a server would wait for itself. `private` tells
        which paths in the user's own folders are to be left out.
        """
        self.tree = tree
        #: The user and group of whatever comes from a zip.
        self.owner = tree.uid, tree.gid
        self._watcher: vfs.Watcher | None = None
        self._folder_versions: list[int | None] = []
        self._table = Table(tree)
        self._disk = Disk(own_mounts, private)
        self.root = Root(self._table, self._disk, describe)
        tree.observer = PackageObserver(self._table, self.root.refresh)
        #: Runs an operation to its end.
        self.run = tree.run
        #: Runs an operation until it ends or raises `Pending`, for a caller that cannot wait.
        self.attempt = tree.attempt

    def report_to(self, listener: Listener) -> None:
        self._table.listener = listener

    def node(self, number: int) -> Node:
        """The held node with this id."""
        table = self._table
        return table.nodes.get(number) or PackageFile(table, table.files[number])

    def held(self, number: int) -> Node | None:
        """The same for an id that may have been given back."""
        is_held = number in self._table.nodes or number in self._table.files
        return self.node(number) if is_held else None

    def nameless_node(self, file_type: int) -> tuple[Node, Attributes]:
        """A new empty file or folder that no lookup finds, with a hold."""
        return NamelessNode(self.root, file_type).hold()

    def cover(self, path: str, covered: int, seal: bytes | None) -> MountTop:
        """The top node for a mount on the `node_modules` at `path`, which is open as `covered`."""
        self._disk.own_mounts.add(system.encode_path(path))
        return self.run(MountTop, self._table, self._disk, covered, seal)

    def is_package_folder(self, path: bytes) -> bool:
        """Whether a tree path is a project's package itself, such as `X.zip/node_modules/ms`."""
        catalog, (name, *steps) = self.tree.catalog, path.split(b"/")
        homes = catalog.manifest.homes if isinstance(catalog, ProjectCatalog) else {}
        return homes.get(name) == tuple(steps)

    def watch(self, delay: float) -> None:
        """After `delay` seconds, start to follow what other programs do to the overlay and zips."""
        self._watcher = vfs.Watcher(self.tree, delay)

    def close(self) -> None:
        if self._watcher is not None:
            self._watcher.stop(wait=False)
        self.tree.close()

    def catch_up(self) -> None:
        """Tell the listener of all that other processes have committed."""
        self.attempt(self.tree.catch_up)

    def refresh(self) -> None:
        """Take up the specs and the zips as they are now."""
        self.attempt(self.tree.check_archives)
        self.attempt(self.root.refresh)

    def follow_deletions(self) -> bool:
        """An operation: look for deleted zips and layers now. False if there can be none."""
        tree, old = self.tree, self._folder_versions
        self._folder_versions = [*map(system.file_version, (tree.overlay, *tree.catalog.folders()))]
        if has_changed := self._folder_versions != old:
            tree.check_archives()
            tree.sweep(*tree.stored_layers())
        return has_changed

    def disk_usage(self) -> os.statvfs_result:
        """Of the disk that takes the changes, also before the overlay's folder exists."""
        folder = self.tree.overlay
        while True:
            with suppress(FileNotFoundError, NotADirectoryError):
                return system.disk_status(folder)
            folder = os.path.dirname(folder)

    # For walks. These take the lock themselves, and keep no holds.

    def folder(self, spec: Folder) -> Node:
        """The node for a spec that need not be part of the view."""
        return self.run(generate, self._table, None, self._disk, b"", spec)

    def real(self, path: bytes, *, is_user_source: bool = False) -> Entry:
        """Whatever is at a real path, a link not followed."""
        found = system.status(path)
        kind = RealFolder.class_for(found)
        node = kind(self._table, self.root, self.root.place, self._disk, path)
        node.version, node.deletable = node.version_of(found), not is_user_source
        return Entry(node, node.describe(found))

    def resolve(self, path: bytes, inward: Callable[[bytes], bytes | None]) -> Entry | None:
        """What a tree path leads to. `inward` gives the tree path for an absolute link's target."""

        def find() -> Entry | None:
            directory, name = vfs.resolve(self.tree, path, follow=True, map_target=inward)
            if not directory.path:
                raise os_error(errno.EACCES)  # As for any other path that leaves the zips.
            folder = PackageFolder(self._table, self.root, self.root.place, directory)
            return folder.entry(name) if name else Entry(folder, folder.attributes())

        return self.run(find)

    def children(self, folder: Node) -> dict[bytes, Entry]:
        """A folder's entries in order, the unlisted ones too."""
        if folder.spec is not None and folder.tree_path is not None:
            self._require_zip(folder.tree_path.partition(b"/")[0])
        return self.run(folder.entries)

    def _require_zip(self, name: bytes) -> None:
        catalog = self.tree.catalog
        path = catalog.locate(name)
        on_its_way = isinstance(catalog, ProjectCatalog) and catalog.is_unfetched(name)
        if path is not None and not on_its_way and not os.path.exists(path):
            raise ZipOverlayError(f"{path} is missing; run `yarn install`")
