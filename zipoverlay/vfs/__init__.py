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
change one only through an operation.
"""

from zipoverlay.archive import InstalledModes
from zipoverlay.overlay.base import path as base_path
from zipoverlay.overlay.index import Directory
from zipoverlay.overlay.trash import erase, make_accessible
from zipoverlay.overlay.watch import FolderWatch
from zipoverlay.vfs.attributes import Attributes, attributes_of, describe_directory, path_number
from zipoverlay.vfs.calls import Calls
from zipoverlay.vfs.catalog import Catalog, FolderCatalog, is_archive_name, require_apart
from zipoverlay.vfs.changes import EntryChange
from zipoverlay.vfs.check import (
    check_layer,
    interrupted_deletions,
    remove_leftovers,
)
from zipoverlay.vfs.content import (
    NOW,
    allocate,
    append,
    exact_times,
    read,
    set_attributes,
    sync,
    truncate,
    write,
)
from zipoverlay.vfs.control import Pending
from zipoverlay.vfs.gc import Removal, Skipped, Tidying, collect
from zipoverlay.vfs.handles import Handle
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.layers import (
    applied_changes,
    changed_content,
    is_known_path,
    layer_folder,
    layer_zip,
    require_known_format,
    shows_directory,
)
from zipoverlay.vfs.lifetime import LiveTree
from zipoverlay.vfs.listing import ZippedFile, list_zipped
from zipoverlay.vfs.lockfree import LockFreeReader
from zipoverlay.vfs.names import (
    NAME_MAX,
    create,
    link,
    mkdir,
    mknod,
    rename,
    rmdir,
    symlink,
    unlink,
)
from zipoverlay.vfs.nodes import (
    Content,
    HoldZipped,
    check_archives,
    content_stamp,
    describe_file,
    describe_generated,
    file_names,
    find_directory,
    hold_file,
    link_target,
    make_next_directory,
    open_content,
    overlay_disk,
    read_chunks,
    release_file,
    store_file,
    zipped_files,
)
from zipoverlay.vfs.paths import ancestors, resolve
from zipoverlay.vfs.reset import reset_layer, reset_paths
from zipoverlay.vfs.state import Observer
from zipoverlay.vfs.stored import (
    drop_set_aside,
    fits,
    holds_changes,
    keep_base,
    looks_stale,
    notes_path,
    set_aside_folders,
    stored_archives,
    stored_deletions,
    stored_files,
    write_notes,
)
from zipoverlay.vfs.tree import Tree
from zipoverlay.vfs.undo import UndoLog
from zipoverlay.vfs.watcher import Watcher
