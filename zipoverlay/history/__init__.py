"""The history of a checkout's edits, kept outside the work tree as git's reflog is.

The overlay stays the truth: nothing comes back from here unless `restore` or `reapply` is asked.

edit
    A change that the user made to a package. Generated files and build output are none.
place
    A folder that holds one package's edits: a layer, or an unplugged package's own folder.
state
    All the edits of one place at one time, with both sides of each file.
current, superseded, dropped
    A state that a place still has, one that further editing replaced, and one that was taken away.
"""
