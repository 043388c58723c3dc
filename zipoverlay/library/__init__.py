"""The Python API: it joins what `yarn` knows of a project to the operations of `vfs`.

Programs import these names from `zipoverlay` itself.
"""
