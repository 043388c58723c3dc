"""The index of an overlay, and its store on disk.

tree path
    `bytes` that start at an archive's name: `b"X.zip/a/b"`. A path on disk is always a `str`.
layer
    One archive together with its folder in the overlay.
lower, upper
    A directory's entries in the zip, and in the overlay. An upper entry always wins.
tombstone
    A logged deletion. It hides the zip's entry and everything below it.
metadata
    The reserved `.zipoverlay` folder of a layer: format, fingerprint, tombstones, scratch files.
base
    The zip that a layer's changes were made to, as kept in its metadata.
journal
    The recent changes, from which the processes that share an overlay update their indexes. It
    holds nothing that the store does not.
doorbell
    Shared memory that tells most of those processes at once when to read the journal.

Nothing here is thread-safe or decides what an operation means: `vfs` does both.
"""
