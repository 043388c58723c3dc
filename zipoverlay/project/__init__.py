"""All that zipoverlay puts in a project while it shows the packages, and removes again.

redirect
    The Plug'n'Play manifest, rewritten on disk so that it names the view, with the git filter that
    hides this. In an enabled project it stays until `disable`.
links
    Symlinks and small files that are recorded, so that any process can remove them.
tree
    The `node_modules` folders that Yarn's own linker has laid out, whose packages we fill in.
lent tree
    The `node_modules` folders that `--node-modules` gives a Plug'n'Play project for a while.
project lock
    Every server of a project shares a lock on `.yarn`. A process that gets it exclusively knows
    that no server is left, in any container, and may clean up.

A service in `service` applies these as its server starts, and `recovery.take_back` undoes them.
"""
