"""What every operation means: overlay-then-zip resolution, copy-up, rename and delete.

A `Tree` holds the state. An *operation* is a function in `names`, `content` or `attributes` that
takes the tree, and a `Directory` record with a name or an `Inode`. Clients run one through
`Tree.run` or `Tree.attempt`, which give it the tree's lock and an index that has caught up with
other processes. Like a kernel filesystem, an operation checks no permissions and walks no paths:
`Calls` does that for the library, which has no kernel in front of it.

Every change has the same shape:

1. Check the index and fail early, with nothing touched.
2. `Tree.begin`: lock the layer. If someone else changed anything meanwhile, this starts the
   operation again from the top, now with the lock held.
3. Prepare, invisibly: copy up, and log tombstones under entries that the overlay covers. Work that
   takes long is raised as `Pending`, for the client to run without the lock before it tries again.
4. Make one atomic step on disk, then update the index and log the change for the journal.

Other packages use only the names imported here. They may read a `Directory` or an `Inode`, and
change one only through an operation. The view also takes and gives back holds, in `Tree.inodes`.
"""

from zipoverlay.archive import InstalledModes
from zipoverlay.overlay.index import Directory
from zipoverlay.overlay.metadata import base_path
from zipoverlay.overlay.trash import erase, interrupted_deletions, make_accessible
from zipoverlay.overlay.watch import FolderWatch
from zipoverlay.vfs import attributes, content, names
from zipoverlay.vfs.attributes import Attributes, attributes_of, path_number
from zipoverlay.vfs.calls import Calls
from zipoverlay.vfs.catalog import Catalog, FolderCatalog, is_archive_name, require_apart
from zipoverlay.vfs.changes import EntryChange, applied_changes
from zipoverlay.vfs.content import NOW, Times
from zipoverlay.vfs.gc import Skipped, Tidying, collect
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.names import NAME_MAX, Content, Owner
from zipoverlay.vfs.paths import ancestors, find_directory, make_directories, resolve
from zipoverlay.vfs.pristine import FastLookup, LockFreeReader, ZippedFile, hold_zipped, list_zipped
from zipoverlay.vfs.reset import UndoLog, reset_layer, reset_paths
from zipoverlay.vfs.state import Observer
from zipoverlay.vfs.stored import (
    StoredLayer,
    drop_set_aside,
    notes_path,
    set_aside_folders,
    stored_archives,
    write_notes,
)
from zipoverlay.vfs.tree import Tree
from zipoverlay.vfs.watcher import LiveTree, Watcher
