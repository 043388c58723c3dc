"""One of every kind of change: what comes before it, and the single operation that makes it."""

from tests.robustness.site import append


def nothing(fs):
    pass


def edit(fs):
    fs.write_bytes("a.zip/index.js", b"edited")


def create(fs):
    fs.write_bytes("a.zip/lib/new.js", b"new")


def hollow(fs):
    fs.unlink("a.zip/lib/deep/two.js")


def delete_deep(fs):
    hollow(fs)
    fs.rmdir("a.zip/lib/deep")


def mix(fs):
    create(fs)
    hollow(fs)
    fs.write_bytes("a.zip/lib/one.js", b"edited")


def link_edited(fs):
    edit(fs)
    fs.link("a.zip/index.js", "a.zip/lib/twin.js")


def overwrite_start(fs, path):
    with fs.open(path, "r+b") as file:
        file.write(b"X")


def rename(source, target):
    return lambda fs: fs.rename(source, target)


CHANGES = {
    "replace": (nothing, edit),
    "create": (edit, create),
    "overwrite": (edit, lambda fs: overwrite_start(fs, "a.zip/lib/deep/two.js")),
    "overwrite-copy": (edit, lambda fs: overwrite_start(fs, "a.zip/index.js")),
    "overwrite-linked": (link_edited, lambda fs: overwrite_start(fs, "a.zip/lib/twin.js")),
    "append": (edit, lambda fs: append(fs, "a.zip/other.js", b"+")),
    "append-new": (create, lambda fs: append(fs, "a.zip/lib/new.js", b"+")),
    "truncate": (edit, lambda fs: fs.truncate("a.zip/other.js", 2)),
    "truncate-to-zero": (edit, lambda fs: fs.truncate("a.zip/other.js", 0)),
    "chmod": (edit, lambda fs: fs.chmod("a.zip/other.js", 0o700)),
    "chmod-directory": (edit, lambda fs: fs.chmod("a.zip/lib", 0o700)),
    "utime": (edit, lambda fs: fs.utime("a.zip/other.js", ns=(5, 7))),
    "mkdir": (edit, lambda fs: fs.mkdir("a.zip/lib/made")),
    "mkdir-again": (delete_deep, lambda fs: fs.mkdir("a.zip/lib/deep")),
    "file-for-directory": (delete_deep, lambda fs: fs.symlink("one.js", "a.zip/lib/deep")),
    "symlink": (edit, lambda fs: fs.symlink("one.js", "a.zip/lib/pointer")),
    "link": (edit, lambda fs: fs.link("a.zip/other.js", "a.zip/lib/twin.js")),
    "unlink": (edit, hollow),
    "unlink-copy": (edit, lambda fs: fs.unlink("a.zip/index.js")),
    "unlink-new": (create, lambda fs: fs.unlink("a.zip/lib/new.js")),
    "rmdir": (edit, lambda fs: fs.rmdir("a.zip/empty")),
    "rmdir-emptied": (hollow, lambda fs: fs.rmdir("a.zip/lib/deep")),
    "rename": (edit, rename("a.zip/other.js", "a.zip/lib/moved.js")),
    "rename-symlink": (edit, rename("a.zip/link", "a.zip/moved")),
    "rename-over-zipped": (edit, rename("a.zip/index.js", "a.zip/other.js")),
    "rename-over-copy": (edit, rename("a.zip/other.js", "a.zip/index.js")),
    "rename-tree": (edit, rename("a.zip/lib", "a.zip/moved")),
    "rename-mixed-tree": (mix, rename("a.zip/lib", "a.zip/empty")),
    "rename-over-emptied": (hollow, rename("a.zip/empty", "a.zip/lib/deep")),
    "rename-across": (edit, rename("a.zip/lib/deep", "b.zip/deep")),
}

#: Changes that an ordinary user can make only because the overlay borrows permissions.
SEALED_CHANGES = {
    "replace": (edit, lambda fs: fs.write_bytes("a.zip/sealed/open.js", b"edited")),
    "append": (edit, lambda fs: append(fs, "a.zip/sealed/open.js", b"+")),
    "chmod-directory": (edit, lambda fs: fs.chmod("a.zip/sealed/inner", 0o500)),
    "link": (edit, lambda fs: fs.link("a.zip/sealed/inner/fixed.js", "a.zip/twin.js")),
    "rename-tree": (edit, rename("a.zip/sealed", "a.zip/moved")),
}
