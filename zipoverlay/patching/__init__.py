"""Diffs, and the patch files that Yarn applies."""
