"""The kernel's FUSE protocol, spoken on `/dev/fuse`, and the back end that serves a view by it.

filesystem
    A `View`, served: each request becomes an operation of a node. The kernel's node ids are the
    view's, and its lookup counts are holds, from the reply that names a node until its FORGET.
connection, session
    One mount's descriptor, and the loop that answers it. A filesystem has one for each
    `node_modules` that it covers.

The view is fast because of requests that are never made. It refuses OPEN, OPENDIR and FLUSH with
ENOSYS, after which the kernel keeps pages and listings across opens. Entries, missing entries and
attributes do not time out, so every change that the kernel did not make itself is followed by an
invalidation. Each capability that INIT negotiates only saves requests: the view works without it.

An invalidation raises no inotify event, so `events` then repeats the change for file watchers.

Two deadlocks shape the code. An invalidation waits for kernel locks that a pending request may
hold, so the `Notifier` sends them from a thread of its own. And a request's handler that touched
the server's own mounts would wait for itself, so none does.
"""
