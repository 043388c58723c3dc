"""The Python API: it joins what `yarn` knows of a project to the operations of `vfs`.

mapper
    Turns any path that a caller may have for a file into its tree path, which starts at the zip.

Programs import these names from `zipoverlay` itself.
"""
