"""`node_modules` trees in which Node's own search finds what Plug'n'Play would.

They serve a lent tree and an export, which have no Yarn to lay them out.

A layout follows from the dependency graph. It opens no zip and writes nothing.

instance
    A package with one choice of dependencies. Each set of peers makes another instance.
tree
    The packages, links and launchers of one workspace's `node_modules`, by their paths in it.
isolated
    Each instance is in the root tree's *store* once, beside links to its dependencies.
hoisted
    No links. A *copy* of an instance lies as high as it can, and is repeated where another
    version hides it. A cycle that alternates between versions may have no such tree.
npm
    Hoisted, but a workspace is a link to its source, and a link closes such a cycle.
pnpm
    Another name for isolated.
need
    A name that an instance may require, with the instance that it must get.
"""
