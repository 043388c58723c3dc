"""The view as real files, for machines that cannot mount it. The overlay stays the truth.

source
    What a part of the view shows: a zip with its changes, a layer with no zip, or a real folder.
place
    A folder of the copy that shows a source. A package with virtual instances has several, whose
    files are hard links to each other.
skeleton
    The folders, links and files that the view generates. Every place is one of its folders.
record
    What each file of a source's places was when the two last agreed.
stale link
    A place's hard link to a file that another place has replaced, renamed or deleted.
signature, stamp
    What tells without a read that a file of the copy has changed, and that a source has.
sync to the overlay, sync from the overlay
    To save the copy's changes in their sources, and to update the copy from those.
pass
    One visit to the copy, under its lock, which syncs its sources one after the other.
"""
