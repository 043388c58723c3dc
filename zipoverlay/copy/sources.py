"""The view's sources one at a time, by paths.

A *source* is what a spec's folder shows: a layer, with its zip if it has one, or a real folder.
Each is opened in a view of its own, so that no more than one zip's index is in memory, and so that
changes can be stored when the manifest is gone or no longer names the zip.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from xxhash import xxh3_64

from zipoverlay import system, vfs
from zipoverlay.copy.places import SYNCED_TYPES, CopySource, join, parent_of
from zipoverlay.copy.record import zipped_version
from zipoverlay.errors import ZipOverlayError
from zipoverlay.view import Folder, View
from zipoverlay.view.node import Entry, Node
from zipoverlay.view.packages import PackageFolder


class Unreadable(Exception):
    """A source, or one file of it, cannot be read. Its message says why."""

    def __init__(self, cause: Exception | str) -> None:
        super().__init__(cause)
        #: Whether that is only because it has just been deleted.
        self.vanished = isinstance(cause, OSError) and cause.errno in (errno.ENOENT, errno.ESTALE)


class Member(NamedTuple):
    """A file, link or folder of a source."""

    mode: int
    mtime_ns: int
    ctime_ns: int
    version: int
    """Differs when the content may; 0 if it is too early to tell."""
    read: Callable[[], Iterable[bytes]]

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    def chunks(self) -> Iterator[bytes]:
        """A file's bytes, or a link's target."""
        try:
            yield from self.read()
        except OSError as error:
            raise Unreadable(error) from error


def source_of(view: View, folder: Folder) -> tuple[CopySource, bytes] | None:
    """The source behind a spec's entries, if any, and the path of the folder in it."""
    if folder.disk is not None:
        return CopySource("", os.path.normpath(folder.disk), folder.is_user_source), b""
    if folder.backing is None:
        return None
    layer, _, inner = folder.backing.partition(b"/")
    catalog = view.tree.catalog
    source = CopySource(os.fsdecode(layer), catalog.locate(layer), modes=catalog.modes(layer))
    return source, inner.rstrip(b"/")


def tell_servers(overlay: str) -> None:
    """Wait until the overlay's live servers show what was changed through an `OpenedSource`."""
    with closing(vfs.Tree(_OneLayer(CopySource("", None)), overlay)) as tree:
        if tree.servers.any():
            tree.servers.tell()


def stamp_of(source: CopySource, overlay: str, skip: Container[bytes]) -> str:
    """Differs when the source has changed; empty just after a change. Opens no file.

    `skip` holds names at the top of a real folder that do not count.
    """
    total, now = xxh3_64(ascii(source.modes).encode() if source.modes else b""), time.time_ns()
    if source.is_zip:
        with suppress(OSError):
            found = os.stat(source.path or "")
            # Not its ctime, which a hard link to it changes.
            total.update(b"%d %d %d" % (found.st_ino, found.st_size, found.st_mtime_ns))
    folder = os.path.join(overlay, source.layer) if source.layer else source.path
    top = system.encode_path(folder or "")
    paths = [top + b"/."]
    for path in paths:
        try:
            found = system.status(path)
            names = sorted(system.list_folder(path)) if stat.S_ISDIR(found.st_mode) else ()
        except OSError:
            continue
        if system.until_settled(found.st_ctime_ns, now):
            return ""
        total.update(b"%b\0%d\0" % (path[len(top) :], system.signature(found)))
        if path is paths[0] and not source.layer:
            names = [name for name in names if name not in skip]
        paths += [path + b"/" + name for name in names]
    return total.hexdigest()


class OpenedSource:
    """Raises `Unreadable` for a zip that is missing or damaged.

    Each method takes `top`, a folder of the source that is made if need be, and a path below it.
    Changes are durable after `finish`. No folder's mode keeps them out.
    """

    def __init__(self, source: CopySource, overlay: str, *, read_only: bool) -> None:
        if source.is_zip and not os.path.exists(source.path or ""):
            raise Unreadable(f"{source.path} is missing; run `yarn install`")
        self._source = source
        tree = vfs.Tree(_OneLayer(source), overlay, read_only=read_only, tell_servers=False)
        self._view = View(tree)
        self._changed: dict[tuple[bytes, bytes], None] = {}
        self._true_modes: dict[tuple[bytes, bytes], int] = {}
        #: The folders that were found so far, so that no path is walked from the top again.
        self._folders: dict[tuple[bytes, bytes], Node] = {}
        #: Those that let their owner in, as do all above them.
        self._accessible: set[tuple[bytes, bytes]] = set()
        try:
            with _reading():
                self._view.run(self._top(b"").names)
        except Unreadable:
            self.close()
            raise

    def members(self, top: bytes, skip: Container[bytes]) -> dict[bytes, Member]:
        """Each folder before what it holds, `top` first. `skip` holds names in `top`."""
        with _reading():
            root = self._top(top)
            self._view.run(root.names)  # Until then it has the attributes of a stand-in.
            members = {b"": self._member(Entry(root, self._view.run(root.attributes)))}
            folders = [(b"", root)]
            for prefix, folder in folders:
                zipped, others = self._view.run(_list, self._view, folder, () if prefix else skip)
                for name, (mode, size, mtime_ns, checksum, read) in zipped.items():
                    version = zipped_version(checksum, size, mtime_ns)
                    members[prefix + name] = Member(mode, mtime_ns, mtime_ns, version, read)
                for name, entry in others.items():
                    members[prefix + name] = self._member(entry)
                    if entry.is_folder:
                        folders.append((prefix + name + b"/", entry.node))
            return members

    def member(self, top: bytes, path: bytes) -> Member | None:
        entry = self._entry(top, path)
        member = entry and self._member(entry)
        return member and member._replace(mode=self._true_modes.get((top, path), member.mode))

    def store(
        self, top: bytes, path: bytes, chunks: Iterable[bytes], mode: int, mtime_ns: int
    ) -> None:
        """Make a file or a link, or replace one. A file appears with its content."""
        entry, (folder, name) = self._entry(top, path), self._to_change(top, path)
        if stat.S_ISREG(mode):
            self._view.run(folder.store, name, lambda: chunks, mode, mtime_ns)
            self._changed[top, path] = None
            return
        target = b"".join(chunks)
        if entry is not None:
            self._view.run(folder.unlink, name)
        self._view.run(self._view.run(folder.symlink, name, target)[0].forget)

    def make_folder(self, top: bytes, path: bytes, mode: int) -> None:
        folder, name = self._to_change(top, path)
        made, shown = self._view.run(folder.mkdir, name, mode & 0o777 | stat.S_IRWXU)
        self._view.run(made.forget)
        if shown.mode & ~stat.S_ISGID != mode:
            self.set_mode(top, path, mode)

    def remove(self, top: bytes, path: bytes) -> None:
        """A file, a link or an empty folder."""
        entry, (folder, name) = self._entry(top, path), self._to_change(top, path)
        self._view.run(folder.rmdir if entry and entry.is_folder else folder.unlink, name)
        self._true_modes.pop((top, path), None)
        self._folders.pop((top, path), None)
        self._accessible.discard((top, path))

    def set_mode(self, top: bytes, path: bytes, mode: int) -> None:
        if path:
            self._to_change(top, path)
        self._true_modes.pop((top, path), None)
        self._changed[top, parent_of(path)] = None
        if stat.S_ISDIR(mode):
            self._open_up(top, path, mode)
        else:
            self._chmod(top, path, mode)

    def finish(self) -> None:
        for top, path in self._changed:
            with self._held(top, path) as node:
                if node is not None:
                    self._view.run(node.sync)
        self._changed.clear()
        self._restore_modes()

    def close(self) -> None:
        with suppress(OSError):
            self._restore_modes()
        self._view.tree.close()

    def _top(self, top: bytes) -> Node:
        if not self._source.layer:
            return self._view.folder(Folder(disk=self._source.path))
        return self._view.folder(Folder(backing=join(os.fsencode(self._source.layer), top)))

    def _entry(self, top: bytes, path: bytes) -> Entry | None:
        if not path:
            root = self._top(top)
            return Entry(root, self._view.run(root.attributes))
        parent, _, name = path.rpartition(b"/")
        folder = self._folder(top, parent)
        return self._view.run(folder.entry, name) if folder else None

    def _folder(self, top: bytes, path: bytes) -> Node | None:
        for step in filter(None, _steps_to(top, path, self._folders)):
            entry = self._entry(top, step)
            if entry is None or not entry.is_folder:
                return None
            self._folders[top, step] = entry.node
        return self._folders[top, path] if path else self._top(top)

    def _member(self, entry: Entry) -> Member:
        node, shown = entry
        mode, times = shown.mode, (shown.mtime_ns, shown.ctime_ns)
        if stat.S_ISDIR(mode):
            return Member(mode & ~stat.S_ISGID, *times, 0, tuple)
        if stat.S_ISLNK(mode):
            return Member(stat.S_IFLNK | 0o777, *times, 0, lambda: [self._view.run(node.readlink)])
        recent = system.until_settled(shown.ctime_ns)
        version = 0 if recent else hash((node.stamp(), shown.size, shown.mtime_ns))
        return Member(mode, *times, version, node.chunks)

    def _to_change(self, top: bytes, path: bytes) -> tuple[Node, bytes]:
        """The folder of `path`, opened up like those above it, and the name in it."""
        parent, _, name = path.rpartition(b"/")
        for step in _steps_to(top, parent, self._accessible):
            entry = self._entry(top, step)
            if entry is None or not entry.is_folder:
                break
            if entry.attributes.mode & stat.S_IRWXU != stat.S_IRWXU:
                self._open_up(top, step, entry.attributes.mode)
            self._accessible.add((top, step))
        if (folder := self._folder(top, parent)) is None:
            raise FileNotFoundError(errno.ENOENT, "a folder was deleted meanwhile", path)
        self._changed[top, parent] = None
        return folder, name

    def _open_up(self, top: bytes, folder: bytes, mode: int) -> None:
        """Give a folder `mode`, but let its owner in until `finish`."""
        if mode & stat.S_IRWXU != stat.S_IRWXU:
            self._true_modes[top, folder] = mode
        self._chmod(top, folder, mode | stat.S_IRWXU)

    def _chmod(self, top: bytes, path: bytes, mode: int) -> None:
        with self._held(top, path) as node:
            if node is not None:
                self._view.run(node.set_attributes, stat.S_IMODE(mode), None, None)

    @contextmanager
    def _held(self, top: bytes, path: bytes) -> Iterator[Node | None]:
        if not path:
            yield self._top(top)
            return
        parent, _, name = path.rpartition(b"/")
        folder = self._folder(top, parent)
        found = folder and self._view.run(folder.lookup, name)
        try:
            yield found and found[0]
        finally:
            if found:
                self._view.run(found[0].forget)

    def _restore_modes(self) -> None:
        self._accessible.clear()
        for key in sorted(self._true_modes, reverse=True):
            self._chmod(*key, self._true_modes.pop(key))


class _OneLayer(vfs.Catalog):
    """The catalog of a source's own tree."""

    def __init__(self, source: CopySource) -> None:
        self._source = source

    def names(self) -> Collection[bytes]:
        return [os.fsencode(self._source.layer)] if self._source.is_zip else []

    def locate(self, name: bytes) -> str | None:
        return self._source.path

    def modes(self, name: bytes) -> vfs.InstalledModes | None:
        return self._source.modes


def _steps_to(top: bytes, folder: bytes, known: Container[tuple[bytes, bytes]]) -> list[bytes]:
    """The folders on the way down to `folder`, itself included, after the last that is `known`."""
    steps = []
    while (top, folder) not in known:
        steps.append(folder)
        if not folder:
            break
        folder = parent_of(folder)
    return steps[::-1]


def _list(
    view: View, folder: Node, skip: Container[bytes]
) -> tuple[dict[bytes, vfs.ZippedFile], dict[bytes, Entry]]:
    """An operation: the plain files that are as in their zip, which need no node; and the rest."""
    directory = folder.to_read() if isinstance(folder, PackageFolder) else None
    listed = vfs.list_zipped(view.tree, directory) if directory else {}
    zipped, others = {}, {}
    for name in folder.names():
        if name in skip:
            continue
        if name in listed and stat.S_ISREG(listed[name][0]):
            zipped[name] = listed[name]
        elif (entry := folder.entry(name)) and stat.S_IFMT(entry.attributes.mode) in SYNCED_TYPES:
            others[name] = entry
    return zipped, others


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (OSError, ZipOverlayError) as error:
        raise Unreadable(error) from error
