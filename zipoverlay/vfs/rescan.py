"""Making the index equal to what is on disk, in place, and telling the observer what differed."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress

from zipoverlay.archive import IMPLIED, Archive, Entry
from zipoverlay.errors import warn
from zipoverlay.overlay.index import NO_ENTRIES, Directory, Layer
from zipoverlay.overlay.metadata import link_base
from zipoverlay.overlay.store import RESERVED, is_absent
from zipoverlay.overlay.tombstones import NO_NAMES
from zipoverlay.system import until_settled
from zipoverlay.vfs.attributes import path_number
from zipoverlay.vfs.state import State


def load(tree: State, layer: Layer, archive: Archive | None) -> None:
    """Read an archive and its held folder into records, which are in no index yet."""
    _show(layer, archive)
    tree.on_archive_opened()
    refresh_layer(tree, layer, deep=True)
    _adopt(tree, layer)
    if layer.ready and layer.path and not tree.read_only:
        link_base(layer.folder, layer.path)  # Earlier releases kept none.


def unload(tree: State, layer: Layer) -> None:
    root = layer.root
    for name in {*root.lower, *root.upper}:
        tree.observer.entry_changed(root, name)
    tree.discard(root)
    root.hide_zip()
    root.upper, root.children, root.stored = {}, {}, False
    layer.tombstones.clear()
    layer.archive = None
    layer.ready = layer.stale = False
    tree.observer.directory_changed(root)


def check_archive(tree: State, layer: Layer) -> None:
    """Follow a zip that was replaced, moved or removed."""
    old = layer.archive
    if old is None:
        return
    new = None
    with suppress(OSError):
        path = tree.catalog.locate(layer.name)
        if path == layer.path and not old.changed():
            return
        new = None if path is None else tree.open_zip(layer.name, path)
    with layer.holding():
        if new is not None and new.fingerprint() == old.fingerprint():
            layer.path = path
            tree.on_archive_opened()
            _show(layer, new)  # Downloaded again: directories and open files stay valid.
            refresh_layer(tree, layer, deep=True)
            return
        with suppress(OSError):
            if layer.root.stored and layer.inspect():
                _adopt(tree, layer)
        unload(tree, layer)


def refresh_layer(tree: State, layer: Layer, *, deep: bool = False) -> None:
    """Reread a layer's metadata and, if `deep` or if it is another folder, all of its entries."""
    root = layer.root
    tree.store.forget()
    deep = deep or (layer.locked and layer.folder_changed)
    stored = layer.inspect()
    damaged = layer.tombstones.damaged
    changed = layer.tombstones.refresh() if stored else layer.tombstones.clear()
    if layer.tombstones.damaged > damaged:
        warn(
            f"the log of deletions of {os.fsdecode(layer.name)} has damaged records, so deleted "
            "files may be back: delete them again, then run `zipoverlay gc`"
        )
    if deep or stored != root.stored:
        root.stored = stored
        scan(tree, root, deep=True)
    if root.live:
        for inner in changed:
            refresh_path(tree, layer, inner)


def refresh_path(
    tree: State, layer: Layer, inner: bytes, *, deep: bool = False, force: bool = False
) -> None:
    """Reread one entry. With `force`, report a held file as changed whatever its ctime says."""
    directory = layer.root
    if not inner:
        scan(tree, directory, deep=deep)
        return
    *parents, name = inner.split(b"/")
    for parent in parents:
        child = directory.children.get(parent)
        if child is None or not child.stored:
            _refresh_entry(tree, directory, parent, deep=False, force=False)
            child = directory.children.get(parent)
        if child is None:
            return
        directory = child
    _refresh_entry(tree, directory, name, deep=deep, force=force)


def scan(tree: State, top: Directory, *, deep: bool) -> None:
    """Reread a directory, and those below it that turn out new; if `deep`, all below it."""
    layer, stack = top.layer, [top]
    while stack:
        directory = stack.pop()
        old, inner = directory.upper, directory.inner
        upper = _read_folder(tree, directory) if directory.stored else {}
        directory.deleted = layer.tombstones.within(inner) if directory.lower else NO_NAMES
        if upper != old:
            directory.upper, directory.synced = upper, False
            if directory.live:
                for name in upper.keys() | old.keys():
                    if upper.get(name) != old.get(name):
                        tree.observer.entry_changed(directory, name)
        names = {name for name, kind in upper.items() if kind == stat.S_IFDIR}
        names.update(directory.children)
        if directory.lower:
            names.update(layer.zip.subdirectories.get(inner, ()))
        for name in names:
            if _update_child(tree, directory, name) or (deep and name in directory.children):
                stack.append(directory.children[name])
        if directory.live:
            recheck_files(tree, directory)
            tree.observer.directory_changed(directory)


def sweep(tree: State, layer: Layer) -> None:
    """Look for outside changes in a held layer: one `stat` for each folder and each held file."""
    for directory in layer.root.subtree():
        if directory.stored and directory.live:
            found = None
            with suppress(OSError):
                found = tree.store.probe(directory.path, b".")
            if found is None or found.st_ctime_ns != directory.stamp:
                scan(tree, directory, deep=False)
            else:
                recheck_files(tree, directory)


def recheck_files(tree: State, directory: Directory) -> None:
    for name, inode in list(tree.inodes.named.get(directory, {}).items()):
        if inode.disk or name in directory.upper or not directory.has(name):
            found = _probe(tree, directory, name, listed=name in directory.upper)
            _recheck(tree, directory, name, found, force=False)


def _show(layer: Layer, archive: Archive | None) -> None:
    layer.archive = archive
    layer.root.show_zip(IMPLIED, layer.originals(b""))


def _adopt(tree: State, layer: Layer) -> None:
    """Tie a hand-made folder to the present zip. An overlay that we may only read still applies."""
    if layer.root.stored and layer.locked and not (layer.ready or tree.read_only):
        with suppress(OSError):
            layer.adopt()


def _read_folder(tree: State, directory: Directory) -> dict[bytes, int]:
    try:
        found = directory.in_folder(lambda folder: folder.status())
        tree.note_mode(directory, found.st_mode)
        directory.stamp = 0 if until_settled(found.st_ctime_ns) else found.st_ctime_ns
        return directory.in_folder(lambda _: tree.store.scan(directory.path))
    except OSError as error:
        if is_absent(error):
            return {}
        raise


def _probe(
    tree: State, directory: Directory, name: bytes, *, listed: bool = False
) -> os.stat_result | None:
    """`listed` says that the folder is known to have the name in this very spelling."""
    if not directory.stored:
        return None
    probe = tree.store.probe if listed else tree.store.probe_exactly
    try:
        return probe(directory.path, name)
    except PermissionError:
        return directory.in_folder(lambda _: probe(directory.path, name))


def _refresh_entry(
    tree: State, directory: Directory, name: bytes, *, deep: bool, force: bool
) -> None:
    if directory.parent is None and name == RESERVED:
        return
    found = _probe(tree, directory, name)
    kind = stat.S_IFMT(found.st_mode) if found else None
    if kind != directory.upper.get(name) or (kind is None and name in directory.lower):
        tree.observer.entry_changed(directory, name)
    if kind is None:
        directory.upper.pop(name, None)
    else:
        directory.upper[name], directory.synced = kind, False
    if directory.lower:
        directory.deleted = directory.layer.tombstones.within(directory.inner)
    changed = _update_child(tree, directory, name)
    child = directory.children.get(name)
    if child is not None:
        # A folder that was swapped for another shows no new type, only a new ctime.
        if changed or deep or (found and found.st_ctime_ns != child.stamp):
            scan(tree, child, deep=deep)
        tree.observer.directory_changed(child)
    _recheck(tree, directory, name, found, force=force)
    tree.observer.directory_changed(directory)


def _update_child(tree: State, directory: Directory, name: bytes) -> bool:
    """Give `name` a record if it is a directory, and none if not. True if that needs a scan."""
    kind, entry = directory.upper.get(name), directory.zipped(name)
    path = directory.join(name)
    lower: Mapping[bytes, Entry] | None = None
    if entry is not None:
        lower = directory.layer.zip.directories.get(path.partition(b"/")[2])
    child = directory.children.get(name)
    if kind != stat.S_IFDIR and (kind is not None or lower is None):
        if child is not None:
            tree.discard(child)
        return False
    if lower is None:
        entry, lower = None, NO_ENTRIES
    stored = kind is not None
    if child is None:
        directory.adopt(name, child := Directory(directory.layer, directory, path))
        if directory.live:
            tree.index.add(child)
    elif child.lower is not lower:
        for each in child.lower.keys() ^ lower.keys():
            tree.observer.entry_changed(child, each)
    elif child.stored == stored:
        return False
    if not stored and entry is not None and tree.uid:
        tree.note_mode(child, directory.layer.zip.describe(entry)[0])
    child.stored = stored
    child.show_zip(entry, lower)
    return True


def _recheck(
    tree: State, directory: Directory, name: bytes, found: os.stat_result | None, *, force: bool
) -> None:
    """Decide whether a held file is still the one under its name."""
    inode = tree.inodes.find(directory, name)
    if inode is None:
        if found and not stat.S_ISDIR(found.st_mode):
            tree.observer.file_changed(directory, name)
        return
    disk = found.st_ino if found else 0
    entry = directory.zipped(name)
    number = path_number(directory.join(name))
    if entry is not None and (found is None or inode.number == number):
        # A copy comes and goes, and editors replace it: it stays the zip's file all along.
        zipped_type = stat.S_IFMT(directory.layer.zip.describe(entry)[0])
        shown_type = stat.S_IFMT(found.st_mode) if found else zipped_type
        if same := shown_type == inode.kind:
            inode.number = number
    else:
        shown_type = stat.S_IFMT(found.st_mode) if found else 0
        same = shown_type == inode.kind and inode.disk in (0, disk)
    if not same:
        tree.observer.inode_leaving(inode)
        tree.inodes.orphan(directory, name)
        tree.observer.entry_changed(directory, name)
    elif inode.disk != disk:
        for other in tree.inodes.names(inode) if inode.disk else ():
            if other != (directory, name):
                tree.inodes.orphan(*other)
                tree.observer.entry_changed(*other)
        tree.inodes.forget_file(inode)
    elif not force and (found is None or found.st_ctime_ns == inode.stamp):
        return
    if found and inode.directory is directory:
        tree.inodes.note(inode, found)
        if tree.inodes.pin_all and inode.holds and stat.S_ISREG(found.st_mode):
            with suppress(OSError):
                tree.inodes.descriptor(inode, write=False)
    tree.observer.inode_changed(inode)
