"""The life of a mount: start, share, stop, recover.

plan
    What to mount, and where.
source
    A server's random name. It stands in the mount table, which is so the only register of servers,
    and it names the control socket.
lease
    An open control connection that keeps the server up. Each `run` has one. `mount` instead asks
    the server to *keep* itself until `unmount`.
claim
    A lock on a mount point, held from before the mount until after the unmount.
guardian
    A small process beside the server that undoes its mounts if it dies.
"""
