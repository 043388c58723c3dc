"""A project's zips as packages: their names, and how each differs from what was published.

change, edit
    Any difference from the zip, and one that is not a generated file.
generated file
    A cache, what an editor left behind, or the output of an install's builds.
unplugged
    Unpacked by Yarn into a real folder, which is changed in place and not through the overlay.
not applied
    Said of changes to a zip that the project no longer reads, as after an upgrade.
notes, build record
    What `reapply` and `patch` remember of a package, and what its builds wrote.
carried
    Said of a change that `reapply` has merged into another version, or found there.
base
    The zip that some changes were made to.
blob
    One version of a file, a symlink or a directory.
label
    What to type for one package and no other.
workset
    One command's view of all this. A *survey* lists its changes by package.
"""
