"""Diffs, merges, and the patch files that Yarn applies.

hunk, section
    Changed lines with their context, and one file's part of a patch.
built-in patch
    One that Yarn applies by itself, after the project's.
change set, target
    The changes of one old version, patch file or saved state, and the package to merge them into.
"""
