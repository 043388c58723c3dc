"""Real files from the folders that a mount would make up: for unpacking, and for exports.

A *node* is one entry as its source has it: a zip, the overlay, the disk or the layout itself.
`walk` turns nodes into a sorted stream of *members*, each a path with its node, and a *sink* writes
that stream to a folder or to an archive.
"""
