"""Exports: one workspace with all that it needs, as a tree that stands alone.

own files
    Those in the user's own folders: workspaces, and `portal:`, `link:` and `file:` packages.
member
    A file or folder of the export, with its path there.
secret
    An own file that looks confidential and that git does not track, such as `.env`. It is left
    out, and the user is told.

`run` has the steps in order. `selection` picks the packages and `contents` lays them out beside
the workspace's files. `exclusions` says what is never exported, and `secrets` which other files
stay behind. `links` replaces symlinks by what they lead to.
`writers` makes the folder, archive or image, and `destination` puts it in place in one step.
"""
