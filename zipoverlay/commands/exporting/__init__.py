"""The parts of an export: one workspace with all that it needs, as a tree that stands alone.

`selection` picks the packages and `contents` lays them out beside the workspace's *own files*, of
which `private` says what stays behind. `links` replaces symlinks by what they lead to.
`destination` decides whether the result may go where it was asked to, and `staging` puts it there
in one step. `folders`, `archives` and `images` are the three ways to write it.
"""
