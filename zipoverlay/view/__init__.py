"""The tree that programs see, as one node interface. Back ends and `export` know nothing else.

node
    A file, link or folder. Every kind has the operations of `Node`, which run through `View.run`.
package node
    An entry of a zip or of the overlay. `vfs` gives its operations their meaning.
passthrough node
    A real file or folder shown inside the view: an unplugged package, or a workspace.
generated node
    A link, file or folder that a *spec* from `layouts.entries` describes. Beside its own entries,
    a generated folder may show a package directory, its *backing*, or a real folder.
covered node
    A real file or folder under a mount on `node_modules`. A package shows over its *placeholder*.
hold
    `lookup` takes one and `forget` gives it back. While a node is held, its integer id finds it,
    it follows renames, and the `Listener` hears of its changes. A walk keeps no holds.
alias
    A file has one node wherever it shows. A directory has one for each place that shows it, such
    as a package's own folder and its virtual instances. Those nodes are each other's aliases.
"""

from zipoverlay.layouts.entries import Folder, Link, Text
from zipoverlay.vfs import NAME_MAX, NOW, Attributes, FolderWatch
from zipoverlay.view.backend import Backend, Site, hide_seal, reveal_seal
from zipoverlay.view.deleting import Deletions
from zipoverlay.view.mounted import MountTop
from zipoverlay.view.node import ROOT, Entry, Listener, Node
from zipoverlay.view.view import View
from zipoverlay.view.walk import Member, walk
