"""The Python API that `zipoverlay` exports. It joins a Yarn project to the operations of `vfs`.

mapper
    Turns any path that a caller may have for a file into its tree path, which starts at the zip.
"""
