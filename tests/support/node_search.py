"""A model of how Node finds packages, run on a layout's values with no file system."""

import os
import posixpath

from zipoverlay.layouts.entries import Folder, Link


class Model:
    """The paths of a layout."""

    def __init__(self, graph, layout):
        self.graph = graph
        self.links = {}
        self.folders = {}
        self._unplugged = {
            each.location
            for each in graph.packages.values()
            if each.link_type == "HARD" and not each.archive
        }
        root = graph.top_level.location
        pending = [
            (posixpath.normpath(f"{root}/{workspace}/node_modules/{inside}"), item)
            for workspace, tree in layout.trees.items()
            for inside, item in tree.items()
        ]
        for path, item in pending:
            if isinstance(item, Link):
                self.links[path] = self._target(path, item)
            elif isinstance(item, Folder):
                self.folders[path] = item
                pending += [(f"{path}/{os.fsdecode(n)}", i) for n, i in item.entries.items()]

    @staticmethod
    def _target(path, link):
        return posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(link.target)))

    @property
    def has_links(self):
        return bool(self.links)

    def require(self, folder, name):
        """The real path of the package that `name` gives from the real path `folder`, or None."""
        while folder != "/":
            path = f"{folder}/node_modules/{name}"
            if not folder.endswith("/node_modules") and (
                path in self.links or path in self.folders or path in self._unplugged
            ):
                return self.links.get(path, path)
            folder = posixpath.dirname(folder)
        return None

    def holds(self, path, package):
        """Whether the real path `path` shows the files of `package`."""
        if path not in self.folders:
            return path == package.location
        if package.archive:
            return self.folders[path].backing == package.archive + b"/" + package.folder
        return self.folders[path].disk == package.location

    def walk(self, self_references=True):
        """Check every edge that a workspace leads to. Returns the instance at each real path.

        Variants may share a path if it meets the needs of each. The first one met is returned.
        """
        packages = self.graph.packages
        instances = {packages[w].location: w for w in self.graph.workspaces}
        queue = list(instances.items())
        real_folders, seen = set(instances), set(queue)
        for path, locator in queue:
            for name, target in packages[locator].dependencies.items():
                if target is None or not packages[target].installed:
                    continue
                if target == locator and path in real_folders and not self_references:
                    continue
                found = self.require(path, name)
                assert self.holds(found, packages[target]), f"{name} from {path} gives {found}"
                instances.setdefault(found, target)
                if (found, target) not in seen:
                    seen.add((found, target))
                    queue.append((found, target))
        return instances
