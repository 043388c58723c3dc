"""The view as real files, where it is not mounted. The overlay stays authoritative.

source
    What a part of the view shows: a zip with its changes, a layer with no zip, or a real folder.
place
    A folder of the copy that shows a source. A package with virtual instances has several, whose
    files are hard links to each other.
skeleton
    The folders, links and files that the view generates. Every place is one of its folders.
record
    What a source's places held when they last agreed with it: a *row* for each file or folder.
stale link
    A place's hard link to a file that another place has replaced, renamed or deleted.
staging folder
    Where a new zip is unpacked, out of every program's way, before it is moved to its places.
signature, stamp
    A digest of `stat` results that shows a change without a read: of one file, and of a source.
tripwire
    A marker file that a recursive delete of the copy removes before it reaches any package.
seal
    The file that tells programs that the copy is complete. It is written last.
sync to the overlay, sync from the overlay
    To save the copy's changes in their sources (`to_overlay`), and to update the copy from those
    (`from_overlay`).
pass
    One visit to the copy, under its lock, which syncs its sources one after the other.
"""
