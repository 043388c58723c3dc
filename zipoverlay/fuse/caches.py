"""What the kernel has cached of the view, and keeping that true.

A change from elsewhere reaches `Caches` as the view's listener, and is queued for the notifier. A
change through one alias of a directory must show in the others before its reply. Invalidating an
entry needs the lock of its directory, while the request that waits for it holds the lock of another
alias, so two such requests would wait for each other. Hence once a directory with aliases changes,
the kernel may no longer cache *new* answers about it. Only the names that it had cached before need
invalidating, once each, and busy writers soon have nothing to wait for.

Dropping a folder's entry breaks `getcwd` for every program inside it, so such an entry is only
expired. A kernel that cannot do that would drop it, so there it is left alone if it is still right.
"""

import stat
import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from zipoverlay.fuse import protocol
from zipoverlay.fuse.events import Events
from zipoverlay.fuse.notifier import Notifier
from zipoverlay.view import Attributes, Listener, Node, View

_MOST_MISSES = 4096
_SLICE = 256
# Only a cycle of locks through a third program takes this long, and the reply is what breaks it.
_TIMEOUT_SECONDS = 0.25

#: An entry, as its folder's id and its name.
Name = tuple[int, bytes]


class Listing:
    """Offsets into a directory that stay valid while it changes.

    Without OPENDIR there is no handle to hang a snapshot on: a reader comes back with a number.
    So each name keeps its number while it exists, and a new name gets a higher one than any before.
    """

    def __init__(self, names: list[bytes]) -> None:
        self._names = [b".", b"..", *names]
        self._offsets: Sequence[int] = range(1, len(self._names) + 1)
        self._next = len(self._names) + 1

    def update(self, names: list[bytes]) -> None:
        if names == self._names[2:]:
            return
        old, live = dict(zip(self._names, self._offsets, strict=True)), {b".", b"..", *names}
        offsets = {name: offset for name, offset in old.items() if name in live}
        for name in names:
            if name not in old:
                offsets[name] = self._next
                self._next += 1
        self._names, self._offsets = list(offsets), list(offsets.values())

    def ends_at(self, offset: int) -> bool:
        return offset >= self._offsets[-1]

    def after(self, offset: int) -> Iterator[tuple[bytes, int]]:
        """Names past `offset`, each with the offset to resume at. Some may be gone by now."""
        for start in range(bisect_right(self._offsets, offset), len(self._names), _SLICE):
            part = slice(start, start + _SLICE)
            yield from zip(self._names[part], self._offsets[part], strict=True)


class Caches(Listener):
    def __init__(self, view: View, notifier: Notifier, events: Events) -> None:
        self._view = view
        self._notifier = notifier
        self._events = events
        self.can_expire = False
        #: The offsets that each listed folder's names were given.
        self.listings: dict[int, Listing] = {}
        #: The names that the kernel was told are missing from each folder.
        self._misses: dict[int, set[bytes]] = {}
        #: Unless it `can_expire`: the subfolders that the kernel has entries for, in each folder.
        self._subfolders: dict[int, dict[bytes, int]] = {}
        #: For each folder that an alias may change: the only names that the kernel may cache.
        self.restricted: dict[int, set[bytes]] = {}
        self._lock = threading.Lock()
        #: The folders whose lock some reply is waiting for.
        self._wanted: Counter[int] = Counter()

    def entry_changed(self, folder: int, name: bytes, *, is_folder: bool = False) -> None:
        if is_folder and not self.can_expire and self._is_right(folder, name):
            self._notifier.content(folder)
        else:
            self.note_gone(folder, name)
            self._notifier.entry(folder, name, expire=is_folder and self.can_expire)
        if held := self._view.held(folder):
            self._events.entry_changed(held, name)

    def attributes_changed(self, node: int) -> None:
        self._notifier.attributes(node)

    def content_changed(self, node: int) -> None:
        self._notifier.content(node)
        self._events.node_changed(node)

    def file_changed(self, folder: int, name: bytes) -> None:
        """Reported as a replacement, as an editor's save is.

        In a `node_modules`, tsserver 5.9 watches only folders, and only for names that come or go.
        """
        report = self._events.file_changed if name == b"." else self._events.entry_changed
        report(self._view.node(folder), name)

    def node_leaving(self, node: int) -> None:
        self._events.node_changed(node)

    def forget(self, node: int) -> None:
        self.listings.pop(node, None)
        self._misses.pop(node, None)
        self._subfolders.pop(node, None)
        self.restricted.pop(node, None)

    def may_cache(self, folder: int, name: bytes) -> bool:
        allowed = self.restricted.get(folder)
        return allowed is None or name in allowed

    def note_miss(self, folder: int, name: bytes) -> bool:
        """Returns whether the kernel may remember that `name` is missing."""
        if folder in self.restricted:
            return name in self.restricted[folder]
        misses = self._misses.setdefault(folder, set())
        if len(misses) < _MOST_MISSES:
            misses.add(name)
        return name in misses

    def note_gone(self, folder: int, name: bytes) -> int | None:
        """The kernel drops an entry. Returns the subfolder that it led to, if any."""
        return self._subfolders.get(folder, {}).pop(name, None)

    def note_rename(self, folder: int, name: bytes, new_folder: int, new_name: bytes) -> None:
        """The kernel's entry moves with its timeout."""
        if (child := self.note_gone(folder, name)) is not None:
            self._subfolders.setdefault(new_folder, {})[new_name] = child
        if new_folder in self.restricted and self.may_cache(folder, name):
            self.restricted[new_folder].add(new_name)

    def pack_entry(self, folder: int, name: bytes, node: Node, shown: Attributes) -> bytes:
        timeout = protocol.FOREVER if node.cacheable else 0
        if not self.can_expire and timeout and stat.S_ISDIR(shown.mode):
            self._subfolders.setdefault(folder, {})[name] = node.id
        entry_timeout = timeout if self.may_cache(folder, name) else 0
        return protocol.pack_entry(node.id, shown, entry_timeout, timeout)

    def share_attributes(self, changed: Node) -> None:
        """After a request has set a node's attributes: show them in its aliases."""
        for alias in changed.aliases():
            if alias is not changed:
                self._notifier.attributes(alias.id, now=True)
                for folder, name in alias.places():
                    self._events.file_changed(folder, name)
        if changed.file_type != stat.S_IFDIR:
            self.share_content(changed)

    def share_content(self, file: Node) -> None:
        """After a request has changed a file: tell its other mounts, and its folder's aliases.

        The request does not say which of them it came through, so that one hears twice.
        """
        if len(self._notifier.connections) > 1 and file.tree_path:
            self._notifier.attributes(file.id, now=True)
            self._notifier.content(file.id)
        for folder, name in file.places():
            if len(folder.aliases()) > 1:
                self._events.file_changed(folder, name)

    def share_entries(self, *entries: tuple[Node, bytes, bool]) -> list[Callable[[], None]]:
        """After a request has changed entries: show them in their folders' aliases.

        Each comes with whether it exists now. Returns any wait that has to precede the reply.
        """
        stale: list[Name] = []
        for folder, name, exists in entries:
            self._events.kernel_reported(folder, name, exists=exists)
            stale += folder.renew_waiting(name)
            aliases = folder.aliases()
            for alias in aliases if len(aliases) > 1 else ():
                if alias.id not in self.restricted:
                    own = (each for node, each, _ in entries if node in aliases)
                    misses = self._misses.get(alias.id, ())
                    self.restricted[alias.id] = {*alias.known_names(), *misses, *own}
                if alias is not folder:
                    stale += self._invalidate(alias, name)
                    self._events.entry_changed(alias, name, is_certain=True)
        if not stale:
            return []
        for number, name in stale:
            self.note_gone(number, name)
        with self._lock:
            if any(folder.id in self._wanted for folder, _, _ in entries):
                for number, name in stale:
                    self._notifier.entry(number, name)
                return []
            self._wanted.update(number for number, _ in stale)
        return [partial(self._wait, stale)]

    def _is_right(self, number: int, name: bytes) -> bool:
        """Whether the kernel has nothing wrong cached for a name that a folder has now."""
        folder, cached = self._view.node(number), self._subfolders.get(number, {}).get(name)
        if cached is None:
            return not folder.reports_new(name)
        if is_same := cached == folder.held_folder(name):
            self._notifier.attributes(cached)
        return is_same

    def _invalidate(self, alias: Node, name: bytes) -> list[Name]:
        """Do what cannot block. Returns the entry if the reply has to wait for it."""
        self._notifier.content(alias.id, now=True)
        if name in self.restricted[alias.id]:
            self.restricted[alias.id].remove(name)
            return [(alias.id, name)]
        # The kernel will ask again anyway. This only makes it let go of the name's last file.
        self.entry_changed(alias.id, name, is_folder=alias.has_folder(name))
        return []

    def _wait(self, stale: list[Name]) -> None:
        def send() -> None:
            for number, name in stale:
                self._notifier.entry(number, name, now=True)
            with self._lock:
                self._wanted -= Counter(number for number, _ in stale)

        sender = threading.Thread(target=send, daemon=True)
        sender.start()
        sender.join(_TIMEOUT_SECONDS)
