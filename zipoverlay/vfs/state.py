"""What a process knows of its zips and its overlay, and whom it tells when that changes."""

import stat
from collections.abc import Callable

from zipoverlay.archive import Archive, Pool, open_archive
from zipoverlay.overlay.index import Directory, Index, Layer
from zipoverlay.overlay.store import Store
from zipoverlay.vfs.attributes import file_type, path_number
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
    """The index and what hangs on it. `Replica` keeps it true, and `Tree` changes it."""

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

    # The index's side of a delete or a rename, whether this process made it or another.

    def discard(self, top: Directory) -> None:
        """Drop a directory that is gone, with everything below it."""
        for directory in top.subtree():
            self.unsearchable.discard(directory)
            if directory.live:
                self.observer.directory_left(directory)
            for name, inode in list(self.inodes.named.get(directory, {}).items()):
                self.observer.inode_leaving(inode)
                self.inodes.orphan(directory, name)
        self.index.remove(top)

    def drop(self, directory: Directory, name: bytes) -> None:
        """Whatever had this name has lost it."""
        if name in directory.children:
            self.discard(directory.children[name])
            self.store.forget()
        else:
            self.inodes.orphan(directory, name)
        directory.upper.pop(name, None)

    def keep_numbers(self, directory: Directory, name: bytes, *, onto_zip: bool) -> None:
        """Preserve the inode numbers that follow from a path which is about to change."""
        top = directory.children.get(name)
        if top is None:
            if onto_zip or directory.zipped(name) is not None:
                self.inodes.keep(directory, name)
            return
        for each in top.subtree():
            if each.entry is not None:
                each.number = each.number or path_number(each.path)
            for entry in each.lower.keys() - each.deleted - each.children.keys():
                self.inodes.keep(each, entry)

    def move(self, source: Directory, name: bytes, target: Directory, new_name: bytes) -> None:
        kind = file_type(source, name)
        self.drop(target, new_name)
        if kind == stat.S_IFDIR:
            child = source.children[name]
            for each in child.subtree():
                self.observer.directory_left(each)
            child.hide_zip()
            child.stored = True
            self.index.move(child, target, new_name)
            self.store.forget()
        elif inode := self.inodes.detach(source, name):
            self.inodes.attach(inode, target, new_name)
        target.upper[new_name], target.synced = kind, False
        source.upper.pop(name, None)
