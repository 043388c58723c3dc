"""The history of a checkout's edits, kept outside the work tree as git's reflog is.

The overlay stays authoritative: only `restore` and `reapply` bring anything back from here.

edit
    A change that the user made to a package. Generated files and build output do not count.
place
    A folder that holds one package's edits: a layer, or an unplugged package's own folder.
state
    All the edits of one place at one time, with both sides of each file.
fate
    A state is *current*, *superseded* by further editing, *dropped* (as by `reset`) or *restored*.

`saving` brings a history up to date, and `recorder` has a server do that. `commands.restore` picks
the states to bring back, and `restoring` prepares each for the merge.
"""
