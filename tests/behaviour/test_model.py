"""Random operations, done to a real directory and, by the library or the mount, to one overlay.

After each, every reader of that overlay must agree with the directory: the library, the mount, and
a library opened afresh. A copy and an instance of it stand in for the mount in a second machine.
"""

import os

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.support.copies import content
from tests.support.sides import Side, index_of
from tests.support.zips import Dir, Symlink
from zipoverlay import OverlayFS
from zipoverlay.vfs.gc import Tidy

ENTRIES = {"a/a/a": b"1", "a/a/b": b"22", "a/b": b"333", "a/c": Dir(), "b": b"4", "c": Symlink("a")}
EXAMPLES = int(os.environ.get("ZIPOVERLAY_EXAMPLES", 40))

paths = st.lists(st.sampled_from("aabcd"), min_size=1, max_size=3).map("/".join)
data = st.sampled_from([b"", b"1", b"333", b"other"])
actors = st.sampled_from(["library", "mount"])


def outcome(action, side):
    try:
        return action(side)
    except OSError as error:
        return "failed", error.errno


def use(side, path, mode, content):
    with side.open(path, mode) as file:
        return file.write(content)


class Machine(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world = world
        self.name = world.add(ENTRIES)
        self.disk = Side(world.unzipped(self.name, ENTRIES))
        self.sides = {"library": self.open_library(), "mount": self.open_view()}
        self.files = []
        self.numbers = {}

    def teardown(self):
        for pair in self.files:
            for file in pair:
                file.close()
        self.sides["library"].methods.close()

    def open_view(self):
        return Side(self.world.mount / self.name)

    def open_library(self):
        return Side(self.name, OverlayFS(self.world.cache))

    def both(self, actor, action):
        assert outcome(action, self.sides[actor]) == outcome(action, self.disk)

    @rule(actor=actors, path=paths, content=data)
    def write_whole(self, actor, path, content):
        self.both(actor, lambda side: side.write_bytes(path, content))

    @rule(actor=actors, path=paths, mode=st.sampled_from(["ab", "r+b", "xb", "wb"]), content=data)
    def write(self, actor, path, mode, content):
        self.both(actor, lambda side: use(side, path, mode, content))

    @rule(actor=actors, path=paths, method=st.sampled_from(["mkdir", "unlink", "rmdir"]))
    def make_or_remove(self, actor, path, method):
        self.both(actor, lambda side: getattr(side, method)(path))

    @rule(actor=actors, path=st.sampled_from(["a", "a/a", "d"]))
    def remove_tree(self, actor, path):
        if not os.path.islink(self.disk.path(path)):
            self.both(actor, lambda side: side.remove_tree(path))

    @rule(actor=actors, source=paths, to=paths)
    def rename(self, actor, source, to):
        self.both(actor, lambda side: side.rename(source, to))

    @rule(actor=actors, source=paths, to=paths)
    def link(self, actor, source, to):
        self.both(actor, lambda side: side.link(source, to))

    @rule(actor=actors, to=paths, path=paths)
    def symlink(self, actor, to, path):
        self.both(actor, lambda side: side.symlink(to, path))

    @rule(actor=actors, path=paths, mode=st.sampled_from([0o700, 0o755]))
    def chmod(self, actor, path, mode):
        self.both(actor, lambda side: side.chmod(path, mode))

    @rule(actor=actors, path=paths, size=st.sampled_from([0, 9]))
    def truncate(self, actor, path, size):
        if os.path.isfile(self.disk.path(path)) and self.disk.stat(path).st_size != size:
            self.both(actor, lambda side: side.truncate(path, size))

    @rule(actor=actors, path=paths)
    def keep_open(self, actor, path):
        if os.path.isfile(self.disk.path(path)):
            sides = self.disk, self.sides[actor]
            self.files.append([side.open(path, "r+b", buffering=0) for side in sides])

    @rule(choice=st.integers(0, 9), content=data)
    def write_to_open_file(self, choice, content):
        for file in self.files[choice % len(self.files)] if self.files else ():
            file.seek(0, os.SEEK_END)
            file.write(content)

    @rule()
    def reopen(self):
        self.teardown()
        self.files, self.sides["library"] = [], self.open_library()

    @rule()
    def collect_garbage(self):
        Tidy(self.sides["library"].methods._tree, self.name.encode(), dry_run=False).run()
        # A copy that goes takes its mtime, and any number that it brought along, with it.
        for path in self.disk.snapshot():
            time = self.sides["library"].lstat(path).st_mtime_ns
            self.disk.utime(path, ns=(time, time), follow_symlinks=False)
        self.numbers = {}

    @invariant()
    def all_readers_agree(self):
        expected, fresh = self.disk.snapshot(), self.open_library()
        with fresh.methods:
            for side in (*self.sides.values(), fresh):
                assert side.snapshot() == expected
            live = index_of(self.sides["library"].methods, self.name)
            assert live == index_of(fresh.methods, self.name)
        for real, ours in self.files:
            real.seek(0)
            ours.seek(0)
            assert ours.read() == real.read()

    @invariant()
    def the_mount_keeps_its_inode_numbers(self):
        found = self.disk.snapshot()
        now = {self.disk.lstat(p).st_ino: self.sides["mount"].lstat(p).st_ino for p in found}
        assert all(self.numbers.get(real, ours) == ours for real, ours in now.items())
        self.numbers = now


class CopyMachine(Machine):
    """Changes pile up in the copy until someone else takes a turn, as they do during a `run`.

    A copy has what any two real folders have: its own inode numbers and hard links, and open files
    that stay with their old content when the other side replaces them.
    """

    def open_view(self):
        self.site, self.actor = self.world.copy(self.name), "mount"
        return Side(self.site.folder / "own")

    def both(self, actor, action):
        if actor != self.actor:
            self.sync_to_overlay()
            self.close_files()
        self.actor = actor
        super().both(actor, action)

    def close_files(self):
        while self.files:
            for file in self.files.pop():
                file.close()

    @rule()
    def sync_to_overlay(self):
        self.site.sync_to_overlay()
        self.site.copy.sync_from_overlay()
        expected, folder = content(self.disk.root), self.site.folder
        assert content(folder / "own") == content(folder / "twin") == expected
        assert content(self.name, self.sides["library"].methods) == expected

    @rule()
    def use_the_other_instance(self):
        self.sync_to_overlay()
        other = "twin" if self.sides["mount"].root.endswith("own") else "own"
        self.sides["mount"] = Side(self.site.folder / other)

    @rule()
    def restart(self):
        self.site.start()

    @rule(path=paths)
    def keep_open(self, path):
        self.both("mount", lambda side: None)
        super().keep_open("mount", path)

    @rule(choice=st.integers(0, 9), content=data)
    def write_to_open_file(self, choice, content):
        self.sync_to_overlay()
        super().write_to_open_file(choice, content)

    @rule()
    def collect_garbage(self):
        self.sync_to_overlay()
        Tidy(self.sides["library"].methods._tree, self.name.encode(), dry_run=False).run()

    def teardown(self):
        self.sync_to_overlay()
        super().teardown()

    link = all_readers_agree = the_mount_keeps_its_inode_numbers = None


@pytest.mark.parametrize("machine", [Machine, CopyMachine])
def test_the_library_and_a_back_end_behave_as_a_directory(world, machine):
    options = settings(
        max_examples=EXAMPLES,
        stateful_step_count=30,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(20240229)(lambda: machine(world)), settings=options)
