"""What every operation means: overlay-then-zip resolution, copy-up, rename and delete.

A `Tree` holds the state. An *operation* is a function in `names`, `content` or `attributes` that
takes the tree, and a `Directory` record with a name or an `Inode`. Clients run one through
`Tree.run` or `Tree.attempt`, which give it the tree's lock and an index that has caught up with
other processes. Like a kernel filesystem, an operation checks no permissions and walks no paths:
`access` and `paths` do that for clients that have no kernel in front of them.

Every change has the same shape:

1. Check the index and fail early, with nothing touched.
2. `Tree.begin`: lock the layer. If someone else changed anything meanwhile, this starts the
   operation again from the top, now with the lock held.
3. Prepare, invisibly: copy up, and log tombstones under entries that the overlay covers. Work that
   takes long is raised as `Pending`, for the client to run without the lock before it tries again.
4. Make one atomic step on disk, then update the index and log the change for the journal.
"""
