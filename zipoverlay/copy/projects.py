"""A project's copy when no server has it: each command syncs it by itself.

A command that reads the overlay first syncs the copy to it, and one that has changed the overlay
then syncs the copy from it. Importing the rest of this package is slow, so that waits until a copy
is found.
"""

from collections.abc import Collection

from zipoverlay.copy.store import Store
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.fuse import table
from zipoverlay.yarn.project import Project


def view_store(view: str) -> Store | None:
    """The store of the copy at `view`. Never looks into a mount, whose server may not answer."""
    return store if table.at(view) is None and (store := Store(view)).exists() else None


def tree_store(project: Project) -> Store:
    """The store of the copy in the project's `node_modules`, which need not exist."""
    return Store(str(project.root), in_place=True)


def drop(store: Store | None, *, keep_folder: bool = False) -> None:
    """Delete a copy, if there is one, once its changes are saved."""
    if store is not None and store.exists():
        from zipoverlay.copy import passes

        passes.drop(store, keep_folder=keep_folder)


def sync_to_overlay(project: Project, *, promptly: bool = False) -> None:
    """With `promptly`, a copy that another process keeps locked is left out, with a warning."""
    for store in _current_stores(project):
        from zipoverlay.copy import passes

        (passes.sync_to_overlay_promptly if promptly else passes.sync_to_overlay)(store)


def sync_from_overlay(project: Project, layers: Collection[bytes] | None = None) -> None:
    """Have the copies show what this process has changed in these layers, or in any."""
    try:
        for store in _current_stores(project):
            from zipoverlay.copy import passes

            passes.sync_from_overlay(store, layers)
    except ZipOverlayError as error:
        warn(f"warning: {error}")


def _current_stores(project: Project) -> list[Store]:
    """Those of the project's copies whose records can be trusted."""
    found = [view_store(str(project.view))]
    if (store := tree_store(project)).exists() and not project.is_linking():
        if project.has_tree:
            _forget_replaced(project, store)
        found.append(store)
    return [store for store in found if store is not None]


def _forget_replaced(project: Project, store: Store) -> None:
    """Drop the records of the folders that stock Yarn has since given to other packages."""
    from zipoverlay.copy import passes
    from zipoverlay.yarn.tree import current_places, read_tree

    tree = read_tree(project.read_manifest())
    if len(places := current_places(project.root, tree)) < len(tree.places):
        passes.keep_only(store, {path: each.archive for path, each in places.items()})
