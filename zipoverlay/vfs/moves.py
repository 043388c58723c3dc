"""The index's side of a delete or a rename, whether this process made it or another."""

from __future__ import annotations

import stat

from zipoverlay.overlay.index import Directory
from zipoverlay.vfs import rescan
from zipoverlay.vfs.attributes import file_type, path_number
from zipoverlay.vfs.state import State


def drop(tree: State, directory: Directory, name: bytes) -> None:
    """Whatever had this name has lost it."""
    child = directory.children.get(name)
    if child is not None:
        rescan.discard(tree, child)
        tree.store.forget()
    else:
        original = None if name in directory.upper else directory.lower.get(name)
        tree.inodes.orphan(directory, name, original)
    directory.upper.pop(name, None)


def keep_numbers(tree: State, directory: Directory, name: bytes, *, onto_zip: bool) -> None:
    """Preserve the inode numbers that follow from a path which is about to change."""
    top = directory.children.get(name)
    if top is None:
        if onto_zip or directory.zipped(name) is not None:
            tree.inodes.keep(directory, name)
        return
    for each in top.subtree():
        if each.entry is not None:
            each.number = each.number or path_number(each.path)
        for entry in each.lower.keys() - each.deleted - each.children.keys():
            tree.inodes.keep(each, entry)


def move(tree: State, source: Directory, name: bytes, target: Directory, new_name: bytes) -> None:
    kind = file_type(source, name)
    drop(tree, target, new_name)
    if kind == stat.S_IFDIR:
        child = source.children[name]
        for each in child.subtree():
            tree.observer.directory_left(each)
        child.hide_zip()
        child.stored = True
        tree.index.move(child, target, new_name)
        tree.store.forget()
    elif inode := tree.inodes.detach(source, name):
        tree.inodes.attach(inode, target, new_name)
    target.upper[new_name], target.synced = kind, False
    source.upper.pop(name, None)
