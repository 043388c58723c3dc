"""What a process knows of its zips and its overlay, and whom it tells when that changes."""

import stat
from collections.abc import Callable

from zipoverlay.archive import Archive, Pool, open_archive
from zipoverlay.overlay.index import Directory, Index, Layer
from zipoverlay.overlay.store import Store
from zipoverlay.vfs.catalog import Catalog
from zipoverlay.vfs.inodes import Inode, Inodes


class Observer:
    """Hears of changes that did not come through this tree's own operations."""

    def entry_changed(self, directory: Directory, name: bytes) -> None:
        """The name appeared, vanished, or leads to something else."""

    def directory_changed(self, directory: Directory) -> None:
        """The directory's attributes may have changed."""

    def layer_loaded(self, root: Directory) -> None:
        """An archive was read, so its root has a link count now."""
        self.directory_changed(root)

    def directory_left(self, directory: Directory) -> None:
        """The directory is no longer at its path. Also called for the tree's own operations."""

    def inode_changed(self, inode: Inode) -> None:
        """The file's bytes or attributes may have changed."""

    def file_changed(self, directory: Directory, name: bytes) -> None:
        """The same for a file that nobody holds."""

    def inode_leaving(self, inode: Inode) -> None:
        """The file is about to lose a name."""

    def path_changed(self, path: bytes) -> None:
        """Something happened at a tree path, whether or not its archive is loaded."""

    def archives_changed(self) -> None:
        """Zips may have been added or removed."""


class State:
    """The index and what hangs on it. `rescan` and `replay` keep it true, and `Tree` changes it."""

    def __init__(self, catalog: Catalog, overlay: str, *, read_only: bool) -> None:
        self.catalog = catalog
        self.read_only = read_only
        self.store = Store(overlay)
        self.uid, self.gid = self.store.uid, self.store.gid
        self.index = Index()
        self.layers: dict[bytes, Layer] = {}
        #: The directory above the archives. It is in no index, and has no entries of its own.
        self.top = Layer(self.store, b"").root
        #: The directories that their owner may not search. Nearly always there are none, and then
        #: resolving a path need not look at its ancestors.
        self.unsearchable: set[Directory] = set()
        self.inodes = Inodes(self.store)
        self.zips = Pool()
        self.observer = Observer()
        #: For the watcher, which may have a new folder to watch.
        self.on_archive_opened: Callable[[], None] = lambda: None
        #: Hears from the watcher that some program has written to the overlay.
        self.on_outside_change: Callable[[], None] = lambda: None
        #: The doorbell's token when the index was last current, or -1 if it is known not to be.
        #: Readers may skip the lock while the doorbell still has it.
        self.generation = -1

    def layer(self, name: bytes) -> Layer:
        """The layer of an archive, not necessarily loaded."""
        layer = self.layers.get(name)
        if layer is None:
            layer = self.layers[name] = Layer(self.store, name)
        return layer

    def open_zip(self, name: bytes, path: str) -> Archive:
        return open_archive(path, self.zips, self.catalog.modes(name))

    def note_mode(self, directory: Directory, mode: int) -> None:
        if mode & stat.S_IXUSR or self.uid == 0:
            self.unsearchable.discard(directory)
        else:
            self.unsearchable.add(directory)
