"""What a power cut would keep: each step comes after the syncs that it relies on."""

import os

import pytest

from tests.robustness.changes import delete_deep, edit
from tests.robustness.processes import altered_mount
from tests.robustness.site import LARGE, append
from zipoverlay import system

LOG = "a.zip/.zipoverlay/tombstones"


@pytest.fixture
def record(site, monkeypatch):
    """Starts a list of the calls made, each with its target relative to the overlay."""
    calls = []

    def place(fd, name="."):
        path = os.path.join(os.readlink(f"/proc/self/fd/{fd}") if fd else "", os.fsdecode(name))
        return os.path.relpath(path, site.overlay)

    def spy(name, describe):
        call = getattr(os, name)

        def spied(*arguments, **options):
            result = call(*arguments, **options)
            calls.append((name, *describe(*arguments, **options)))
            return result

        monkeypatch.setattr(os, name, spied)

    def renamed(old, new, src_dir_fd=None, dst_dir_fd=None):
        return place(dst_dir_fd, new), place(src_dir_fd, old)

    def start():
        for name in ("fsync", "write"):
            spy(name, lambda fd, *_: [place(fd if isinstance(fd, int) else fd.fileno())])
        for name in ("unlink", "mkdir"):
            spy(name, lambda name, *_, dir_fd=None: [place(dir_fd, name)])
        spy("rename", renamed)
        return calls

    return start


def assert_order(calls, *wanted):
    remaining = (call[:2] for call in calls)
    for step in wanted:
        assert step in remaining, f"no {step} at its place in {calls}"


def sync_file(fs, path):
    with fs.open(path, "ab", buffering=0) as file:
        file.write(b"+")
        os.fsync(file.fileno())


@pytest.mark.parametrize("content", [b"small", LARGE], ids=["small", "large"])
@pytest.mark.parametrize("change", [append, lambda fs, *rest: fs.write_bytes(*rest)])
def test_a_copy_and_the_format_are_synced_before_they_get_their_names(
    site, record, content, change
):
    site.zip("b.zip", {"file": content})
    with site.library() as fs:
        calls = record()
        change(fs, "b.zip/file", b"+")
    staged = {call[1]: call[2] for call in calls if call[0] == "rename"}
    for name in ("b.zip/.zipoverlay/format", "b.zip/file"):
        assert_order(calls, ("write", staged[name]), ("fsync", staged[name]), ("rename", name))
    assert_order(calls, ("fsync", "b.zip/.zipoverlay"), ("rename", "b.zip/file"))


def test_a_tombstone_is_synced_before_the_copy_over_it_goes(site, record):
    with site.library() as fs:
        edit(fs)
        calls = record()
        fs.unlink("a.zip/index.js")
    for synced in (LOG, "a.zip/.zipoverlay"):
        assert_order(calls, ("write", LOG), ("fsync", synced), ("unlink", "a.zip/index.js"))


def test_a_rename_syncs_the_copies_then_the_tombstone(site, record):
    with site.library() as fs:
        calls = record()
        fs.rename("a.zip/lib", "a.zip/moved")
    (staged,) = (call[2] for call in calls if call[:2] == ("rename", "a.zip/lib"))
    for file in ("one.js", "deep/two.js"):
        assert_order(calls, ("fsync", f"{staged}/{file}"), ("rename", "a.zip/lib"))
    for folder in ("a.zip", "a.zip/lib", "a.zip/lib/deep"):
        assert_order(
            calls,
            *(("rename", "a.zip/lib"), ("fsync", folder)),
            *(("write", LOG), ("fsync", LOG), ("rename", "a.zip/moved")),
        )


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize("whole_disk", [True, False])
def test_a_large_folder_is_synced_at_once_where_the_system_can(
    site, record, monkeypatch, edited, whole_disk
):
    files = {f"big/{number % 3}/{number}": b"%d" % number for number in range(300)}
    site.zip("b.zip", files)
    with site.library() as fs:
        fs.write_bytes("b.zip/big/0/0" if edited else "b.zip/other", b"0")
        monkeypatch.setattr(os, "fsync", lambda fd: None)
        calls = record()
        monkeypatch.setattr(system, "CAN_SYNC_DISK", whole_disk)
        monkeypatch.setattr(system, "sync_disk", lambda fd: calls.append(("sync_disk", "")))
        fs.rename("b.zip/big", "b.zip/moved")
    steps = [call[0] for call in calls]
    copying = steps[: steps.index("rename")]
    assert copying.count("write") == len(files) - edited
    if whole_disk:
        assert (copying[-1], steps.count("sync_disk")) == ("sync_disk", 1)
        assert steps.count("fsync") < 10
    else:
        assert (copying[-1], copying.count("fsync")) == ("fsync", len(files) - edited)
    assert steps.count("rename") == (102 if edited else 2)
    found = site.snapshot()
    assert {path: found[f"b.zip/moved{path[3:]}"][-1] for path in files} == files


@pytest.mark.parametrize("step", ["mkdir", "rename"])
def test_a_deleted_directory_is_synced_before_another_takes_its_name(site, record, step):
    with site.library() as fs, site.library() as other:
        fs.mkdir("a.zip/made")
        delete_deep(other)
        calls = record()
        getattr(fs, step)(*(["a.zip/made"] if step == "rename" else []), "a.zip/lib/deep")
    assert_order(calls, ("fsync", LOG), (step, "a.zip/lib/deep"))


def test_gc_syncs_a_new_log_before_it_replaces_the_old(site, record):
    with site.library() as fs:
        delete_deep(fs)
    calls = record()
    site.gc()
    (staged,) = (call[2] for call in calls if call[:2] == ("rename", LOG))
    assert_order(calls, ("fsync", staged), ("rename", LOG), ("fsync", "a.zip/.zipoverlay"))


def test_fsync_covers_every_folder_up_to_the_overlay(site, record):
    with site.library() as fs:
        calls = record()
        sync_file(fs, "a.zip/lib/deep/two.js")
    synced = {call[1] for call in calls if call[0] == "fsync"}
    assert synced >= {"a.zip/lib/deep/two.js", "a.zip/lib/deep", "a.zip/lib", "a.zip", "."}


def test_a_copy_made_by_another_process_is_synced_before_its_tombstone(site, record):
    with site.library() as fs, site.library() as other:
        other.chmod("a.zip/lib/one.js", 0o600)
        calls = record()
        fs.rename("a.zip/lib/one.js", "a.zip/moved.js")
    for folder in ("a.zip", "a.zip/lib"):
        assert_order(calls, ("fsync", folder), ("write", LOG))


def test_a_copy_made_by_another_process_is_covered_by_fsync(site, record):
    with site.library() as fs, site.library() as other:
        other.chmod("a.zip/lib/one.js", 0o600)
        calls = record()
        sync_file(fs, "a.zip/lib/one.js")
    assert {call[1] for call in calls if call[0] == "fsync"} >= {"a.zip", "a.zip/lib"}


def print_syncs(root):
    def fsync(fd):
        path = os.readlink(f"/proc/self/fd/{fd if isinstance(fd, int) else fd.fileno()}")
        print(os.path.relpath(path, f"{root}/overlay"), flush=True)

    os.fsync = fsync


def test_the_mount_passes_fsync_on_to_the_disk(site):
    def synced():
        return set((site.root / "server.log").read_text().splitlines())

    with altered_mount(site, print_syncs) as view:
        sync_file(view, "a.zip/lib/one.js")
        assert synced() >= {"a.zip/lib/one.js", "a.zip/lib", "a.zip", "."}
        view.unlink("a.zip/other.js")
        folder = os.open(site.view / "a.zip", os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        assert LOG in synced()
