"""A view with every kind of node, and no mount."""

from tests.support.zips import make_zip
from zipoverlay import OverlayFS, vfs
from zipoverlay.view import Folder, Link, Listener, Text, View, walk


class Recorder(Listener):
    def __init__(self):
        self.entries, self.contents = [], []

    def entry_changed(self, folder, name, *, is_folder=False):
        self.entries.append((folder, name))

    def content_changed(self, node):
        self.contents.append(node)


class Site:
    def __init__(self, root):
        self.cache, self.overlay = root / "cache", root / "overlay"
        self.source, self.unplugged = root / "source", root / "unplugged"
        for folder in (self.cache, self.source / "lib", self.unplugged):
            folder.mkdir(parents=True)
        make_zip(self.cache / "p.zip", {"index.js": b"zipped", "lib/a.js": b"a"})
        (self.source / "lib/own.js").write_bytes(b"own")
        (self.source / "secret").write_bytes(b"")
        (self.unplugged / "built.node").write_bytes(b"built")
        self.entries = {
            b"p": Folder(backing=b"p.zip"),
            b"alias": Folder(backing=b"p.zip", alias=True),
            b"later": Folder({b"fixed": Text(b"fixed")}, backing=b"p.zip/made/later"),
            b"source": Folder(
                disk=str(self.source), is_user_source=True, masked=frozenset({b"secret"})
            ),
            b"unplugged": Folder(disk=str(self.unplugged)),
            b"link": Link(b"p/index.js"),
        }
        self.tree = vfs.Tree(vfs.FolderCatalog(str(self.cache)), str(self.overlay))
        self.view = View(self.tree, self.describe, own_mounts=[str(self.source / "mount")])
        self.heard = Recorder()
        self.view.report_to(self.heard)
        self.run = self.view.run

    def describe(self):
        return Folder(dict(self.entries), unlisted=frozenset({b"alias"}))

    def hold(self, path):
        """The node at `path`, held with the folders above it, as a kernel would. None if absent."""
        node = self.view.root
        for name in path.encode().split(b"/"):
            found = self.run(node.lookup, name)
            if found is None:
                return None
            node = found[0]
        return node

    def read(self, path):
        return self.run(self.hold(path).read, 0, 1 << 20)

    def files(self, path):
        members = walk(self.view, self.hold(path))
        return {name.decode(): b"".join(e.node.chunks()) for name, e in members if e.is_file}

    def library(self):
        """Another client of the same overlay."""
        return OverlayFS(self.cache, self.overlay)
