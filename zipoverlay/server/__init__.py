"""The life of a mount: start, share, stop, recover.

plan
    What to mount, where, and with which back end.
server
    The one process that holds a mount point in a mount namespace. With `copy` nothing is mounted,
    and the server is what keeps the copy current and the manifest redirected.
key, source
    A server is found by its key, a hash of its mount point. Its mounts carry its source, which is
    the key and a random part, so the mount table leads to the server too.
lease
    An open control connection that keeps the server up. Each `run` has one, and each Yarn command
    of an enabled project. `mount` instead asks the server to *keep* itself until `unmount`.
redirect
    How the manifest comes to name the view: under a *cover*, a mount on the file, or by a *swap* of
    the file on disk.
idle
    A server that the plugin started *lingers* after its last lease, with the redirect lifted.
leftovers
    What a server has put in a project. Servers in several containers may share a project, so the
    last to leave removes them, or else the next command.
guardian
    A small process beside the server that cleans up if the server dies.
"""
