"""The kernel's FUSE protocol, spoken on `/dev/fuse`, and the two filesystems served through it.

view
    The packages as folders. Its made-up folders come from `yarn.view`; all below them is `vfs`.
cover
    A mount on one file, the PnP manifest, that points Yarn's packages at the view.
mirror
    A real folder shown inside the view, with nothing cached.
node
    What the kernel knows by a number, from the reply that names it until its FORGET. A file has
    one node wherever it shows. A directory has one for each place that shows it, its *aliases*.

The view is fast because of requests that are never made. It refuses OPEN, OPENDIR and FLUSH with
ENOSYS, after which the kernel keeps pages and listings across opens. Entries, missing entries and
attributes do not time out, so every change that the kernel did not make itself is followed by an
invalidation.

Two deadlocks shape the code. An invalidation waits for kernel locks that a pending request may
hold, so the `Notifier` sends them from a thread of its own. And a server that touched its own
mounts would wait for itself, so it never does.
"""
