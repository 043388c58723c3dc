"""The process that keeps a view up: its states, its clients, and its recovery.

It knows nothing of git, layouts or installs. `project` adds those as a `Service`.

plan
    What to show, where, and with which back end.
server
    The one process for a plan's mount point in a mount namespace. With `copy` nothing is mounted,
    and the server keeps the copy and the overlay in sync.
key, source
    A server is found by its key, a hash of its mount point. Its mounts carry its source, which is
    the key and a random part, so the mount table leads to the server too.
lease
    An open control connection that keeps the server up. Each `run` has one, and each Yarn command.
lifetime
    What keeps a server up after its last lease: nothing, an enabled project, or `mount`.
borrower
    A `run` that uses a mount whose server it cannot reach, as from a container. It holds a lock
    in place of a lease.
guardian
    A small process beside the server that cleans up if the server dies.
"""
