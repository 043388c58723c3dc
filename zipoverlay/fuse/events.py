"""Raising inotify events for the changes that the kernel did not make at that place itself.

Only a system call raises an event; an invalidation does not. So once the kernel shows a change, a
helper process repeats it through the mount, and its requests are answered without any effect:

a write through another alias
    It sets the file's mtime, which raises IN_MODIFY.
a new name, or a file with new content
    It is told that the name is free, and makes it, which raises IN_CREATE. A file is then touched.
a deleted name
    It is told that the name exists, and unlinks it, which raises IN_DELETE.
a deleted or replaced node
    It unlinks the node in the *hidden folder*, which only it can look up. That raises
    IN_DELETE_SELF, after which a watcher of the old inode watches the path again.

What it makes or unlinks under a real name is a *placeholder*. The kernel may not cache those
answers, so every other program asks again, and gets the truth.
"""

import errno
import marshal
import os
import stat
import subprocess
import sys
import threading
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError, os_error, warn
from zipoverlay.fuse import protocol
from zipoverlay.fuse.notifier import Notifier
from zipoverlay.fuse.protocol import BODY, CALLER, Handler, Op
from zipoverlay.view import Node, View

_HELPER = "zipoverlay.fuse.event_helper"
# Changes are gathered for this long, so that a file which is written in pieces is reported once.
_GATHER_SECONDS = 0.02
_IDLE_SECONDS = 10
# Past this many waiting names, a change is only reported as one of its folder.
_MOST_NAMES = 10_000
_GHOST = b"node"
_PRETENDED = Op.SETATTR, Op.MKNOD, Op.MKDIR, Op.UNLINK, Op.RMDIR

#: An entry, as its folder and its name.
_Name = tuple[Node, bytes]


@dataclass
class _Call:
    """The system call that the helper is making."""

    function: str
    #: None for the hidden folder.
    folder: Node | None
    name: bytes
    #: In the hidden folder: the id of the node that has the name.
    node: int = 0
    #: Whether its lookup got the answer that it needs. If not, it would act on a real entry.
    is_prepared: bool = False


class Events:
    """Hears of changes from `Caches`, with the tree's lock held, and reports them on a thread.

    Nobody waits for that thread, which ends after the view. The helper ends when it is idle.
    """

    def __init__(self, view: View, notifier: Notifier) -> None:
        self._view = view
        self._notifier = notifier
        self._hidden = b".zipoverlay-" + os.urandom(8).hex().encode()
        #: The names that may have come or gone, each with the folder that has had it throughout.
        self._entries: dict[_Name, Node | None] = {}
        #: The entries to touch. The name `.` stands for the folder itself.
        self._written: dict[_Name, None] = {}
        self._nodes: set[int] = set()
        #: The latest deletions that were reported. The overlay's watcher tells of them once more.
        self._deleted: OrderedDict[_Name, None] = OrderedDict()
        self._has_news = threading.Event()
        self.helper: subprocess.Popen[bytes] | None = None
        self._call: _Call | None = None
        #: The thread ends when it is idle. The tree's lock guards this.
        self._has_thread = False

    # Hearing of changes.

    def entry_changed(self, folder: Node, name: bytes, *, is_certain: bool = False) -> None:
        """Unless it `is_certain`, a folder may have kept the name, as after a copy-up."""
        if self._admit(folder):
            number = None if is_certain else folder.held_folder(name)
            before = None if number is None else self._view.node(number)
            if before is None or (folder, name) not in self._entries:
                self._entries[folder, name] = before

    def file_changed(self, folder: Node, name: bytes) -> None:
        if self._admit(folder):
            self._written[folder, name] = None

    def node_changed(self, number: int) -> None:
        """A held node may have been removed, or be a file in no folder that is held."""
        if self._wake():
            self._nodes.add(number)

    def kernel_reported(self, folder: Node, name: bytes, *, exists: bool) -> None:
        """A request has made or removed this entry."""
        self._entries.pop((folder, name), None)
        self._note(folder, name, exists=exists)

    def _note(self, folder: Node, name: bytes, *, exists: bool) -> None:
        self._deleted.pop((folder, name), None)
        if not exists:
            self._deleted[folder, name] = None
            if len(self._deleted) > _MOST_NAMES:
                self._deleted.popitem(last=False)

    def _admit(self, folder: Node) -> bool:
        """Returns whether to queue a name in this folder."""
        if not self._wake():
            return False
        if is_full := len(self._entries) + len(self._written) >= _MOST_NAMES:
            self._written[folder, b"."] = None
            self._deleted.clear()  # One of them may be back.
        return not is_full

    def _wake(self) -> bool:
        """False if there is no mount through which a change could be repeated."""
        if self._view.tree.read_only or not self._notifier.connections:
            return False
        if not self._has_news.is_set():
            self._has_news.set()
        if not self._has_thread:
            self._has_thread = True
            threading.Thread(target=self._run, name="events", daemon=True).start()
        return True

    # Reporting them, on the thread.

    def _run(self) -> None:
        while not self._view.tree.closed:
            try:
                if self._has_news.wait(_IDLE_SECONDS):
                    time.sleep(_GATHER_SECONDS)
                    self._report()
                    continue
                self._stop_helper()
                if not self._view.run(self._keep_thread):
                    return
            except Exception as error:
                self._stop_helper()
                if not self._view.tree.closed:
                    warn(f"file watchers have missed some changes: {error}")
        self._stop_helper()

    def _keep_thread(self) -> bool:
        self._has_thread = self._has_news.is_set()
        return self._has_thread

    def _report(self) -> None:
        entries, written, nodes = self._view.run(self._take_news)
        self._notifier.flush()  # Whoever hears an event must find the change.
        for number in nodes:
            if function := self._view.run(self._call_for_node, number):
                self._make(_Call(function, None, _GHOST, number))
        for (folder, name), before in entries.items():
            function = self._view.run(self._call_for_entry, folder, name, before)
            if function is None:
                continue
            was_made = self._make(_Call(function, folder, name))
            # Node reports a folder's IN_MODIFY as a "rename", just as it does IN_CREATE.
            if function == "mknod" or (function == "mkdir" and not was_made):
                written[folder, name] = None
        for folder, name in written:
            self._make(_Call("touch", folder, name))

    def _take_news(self) -> tuple[dict[_Name, Node | None], dict[_Name, None], set[int]]:
        news = self._entries, self._written, self._nodes
        self._entries, self._written, self._nodes = {}, {}, set()
        self._has_news.clear()
        return news

    def _call_for_node(self, number: int) -> str | None:
        node = self._view.held(number)
        if node is None:
            return None
        if node.is_removed:
            return "rmdir" if node.file_type == stat.S_IFDIR else "unlink"
        # A watch keeps a file in the kernel, but not the folders above it.
        return "touch" if node.file_type == stat.S_IFREG and not node.places() else None

    def _call_for_entry(self, folder: Node, name: bytes, before: Node | None) -> str | None:
        # After the last unmount nobody is watching, and a look into a zip might download it.
        if not self._notifier.connections or self._view.held(folder.id) is not folder:
            return None
        try:
            entry = folder.entry(name)
        except (OSError, ZipOverlayError):  # The folder or its zip has gone too.
            return None
        is_known_missing = (folder, name) in self._deleted
        self._note(folder, name, exists=entry is not None)
        if entry is None:
            return None if is_known_missing else "unlink"
        if before is not None and not before.is_removed:
            return None
        return "mkdir" if entry.is_folder else "mknod"

    def _make(self, call: _Call) -> bool:
        """Have the helper make a call. Returns whether it succeeded."""
        mounts = {top: path for path, top in self._notifier.connections.copy().values()}
        if call.folder is None:  # Any mount may know the node.
            return sum(self._make_in(path, [self._hidden], call) for path in mounts.values()) > 0
        top, steps = self._view.run(_path_of, call.folder)
        return top in mounts and self._make_in(mounts[top], steps, call)

    def _make_in(self, mountpoint: str, steps: list[bytes], call: _Call) -> bool:
        function, folder, name = call.function, call.folder, call.name
        helper = self.helper = self.helper or _start_helper()
        assert helper.stdin is not None and helper.stdout is not None
        self._call = call
        try:
            # So that the helper's lookup comes here. A folder's entry may be a working directory.
            if folder and function != "touch" and not self._view.run(folder.held_folder, name):
                self._notifier.entry(folder.id, name, now=True)
            with suppress(BrokenPipeError):
                helper.stdin.write(marshal.dumps((function, mountpoint, self._hidden, steps, name)))
            if not (answer := helper.stdout.read(1)):
                raise ZipOverlayError(f"process {helper.pid}, which reports them, has ended")
            return answer == b"\1"
        finally:
            self._call = None

    def _stop_helper(self) -> None:
        if self.helper is not None:
            self.helper.communicate()
            self.helper = None

    # Answering the helper's requests.

    def intercept(self, opcode: int, request: bytes, real: Handler) -> Handler:
        """The handler for a request that comes while there is a `helper`."""
        helper = self.helper
        is_helpers = helper is not None and CALLER.unpack_from(request)[2] == helper.pid
        if opcode == Op.LOOKUP:
            return partial(self._lookup, real, is_helpers)
        return partial(self._pretend, opcode) if is_helpers and opcode in _PRETENDED else real

    def _lookup(self, real: Handler, is_helpers: bool, number: int, request: bytes) -> bytes | None:
        if (call := self._call) is None:
            return real(number, request)
        name = request[BODY:-1]
        if is_helpers and name == self._hidden:
            return self._placeholder(stat.S_IFDIR)
        if is_helpers and call.folder is None:
            return self._ghost(call)
        folder = call.folder
        if folder is None or (folder.id, call.name) != (number, name) or call.function == "touch":
            return real(number, request)
        if is_helpers and call.function == "unlink" and folder.entry(name) is None:
            call.is_prepared = True
            return self._placeholder(stat.S_IFREG)
        if is_helpers and call.function != "unlink" and folder.held_folder(name) is None:
            call.is_prepared = True
            raise os_error(errno.ENOENT)
        # If the kernel cached this answer, the helper's lookup would never come.
        body = real(number, request)
        return body and protocol.without_entry_timeout(body)

    def _placeholder(self, file_type: int) -> bytes:
        node, shown = self._view.nameless_node(file_type)
        return protocol.pack_entry(node.id, shown, 0, 0)

    def _ghost(self, call: _Call) -> bytes:
        node = self._view.held(call.node)
        if node is None or (call.function != "touch" and not node.is_removed):
            raise os_error(errno.ENOENT)
        # The kernel ignores attributes that were asked for before an invalidation. A removed
        # file's may be made up, and a wrong size would cut off a mapping of it.
        self._notifier.attributes(node.id, now=True)
        call.is_prepared = True
        return protocol.pack_entry(node.id, node.hold_again(), 0, 0)

    def _pretend(self, opcode: int, number: int, request: bytes) -> bytes:
        if opcode == Op.SETATTR:
            return protocol.pack_attributes(self._view.node(number).attributes(), timeout=0)
        if self._call is None or not self._call.is_prepared:
            raise os_error(errno.EBUSY)
        if opcode in (Op.UNLINK, Op.RMDIR):
            return b""
        return self._placeholder(stat.S_IFDIR if opcode == Op.MKDIR else stat.S_IFREG)


def _path_of(folder: Node) -> tuple[int, list[bytes]]:
    """The id of the top folder of a folder's mount, and the names that lead down from there."""
    steps: list[bytes] = []
    while places := folder.places():
        ((folder, name),) = places
        steps.insert(0, name)
    return folder.id, steps


def _start_helper() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-m", _HELPER],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd="/",
        env=system.python_environment(),
        start_new_session=True,
    )
