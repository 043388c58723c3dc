"""A real full disk: a small tmpfs, in a mount namespace of the test's own."""

import errno
import os

from tests.robustness.processes import OWN_NAMESPACE, isolated, small_disk
from tests.robustness.site import LARGE, append, attempt, both_fronts, difference, snapshot

NAMES = [f"{number:03}".ljust(200, "x") for number in range(400)]


def fill(disk):
    with open(disk / "ballast", "wb", buffering=0) as ballast:
        while attempt(ballast.write, bytes(4096)) != errno.ENOSPC:
            pass


def copy_up_without_room(root, front):
    site, disk = small_disk(root, "size=768k")
    before = site.snapshot()
    with site.front(front) as fs:
        fill(disk)
        errors = [attempt(append, fs, "a.zip/index.js", b"+")]
        (disk / "ballast").unlink()
        errors += [
            attempt(append, fs, "b.zip/tree/large", b"+"),
            attempt(fs.chmod, "b.zip/tree/large", 0o600),
            attempt(fs.rename, "b.zip/tree", "b.zip/moved"),
        ]
        fill(disk)
        errors += [
            attempt(append, fs, "b.zip/tree/small", b"+"),
            attempt(fs.truncate, "b.zip/tree/small", 1),
        ]
        changed = difference(before, snapshot(fs)) | difference(before, site.snapshot())
        litter = list(map(str, site.overlay.glob("*/.zipoverlay/tmp/*")))
        (disk / "ballast").unlink()
        append(fs, "b.zip/tree/small", b"+")
        return errors, changed, litter, fs.read_bytes("b.zip/tree/small").decode()


@both_fronts
def test_a_copy_up_without_room_fails_and_leaves_the_file_whole(site, front):
    site.zip("b.zip", {"tree/small": b"small", "tree/large": LARGE})
    errors, changed, litter, later = isolated(
        copy_up_without_room, site.root, front, under=OWN_NAMESPACE
    )
    assert errors == [errno.ENOSPC] * 6
    assert not changed
    assert not litter
    assert later == "small+"


def delete_without_room(root, front):
    site, disk = small_disk(root, "size=256k")
    with site.front(front) as fs:
        fs.write_bytes(f"b.zip/{NAMES[-1]}", b"edited")
        fs.unlink(f"b.zip/{NAMES[0]}")
        fill(disk)
        # The log's last page has room for a few records, and then for a part of one.
        deleted = 1
        while (error := attempt(fs.unlink, f"b.zip/{NAMES[deleted]}")) is None:
            deleted += 1
        errors = [
            error,
            attempt(fs.unlink, f"b.zip/{NAMES[-1]}"),
            attempt(fs.rename, f"b.zip/{NAMES[-1]}", "b.zip/moved"),
        ]
        with site.library() as fresh:
            listings = [sorted(each.listdir("b.zip")) for each in (fs, fresh)]
        edited = fs.read_bytes(f"b.zip/{NAMES[-1]}").decode()
        (disk / "ballast").unlink()
        fs.unlink(f"b.zip/{NAMES[deleted + 1]}")
    with site.library() as fresh:
        return errors, deleted, listings, edited, fresh.listdir("b.zip")


@both_fronts
def test_a_deletion_without_room_fails_and_spoils_no_other(site, front):
    site.zip("b.zip", dict.fromkeys(NAMES, b"zipped"))
    errors, deleted, listings, edited, later = isolated(
        delete_without_room, site.root, front, under=OWN_NAMESPACE
    )
    assert errors == [errno.ENOSPC] * 3
    assert listings == [NAMES[deleted:]] * 2
    assert edited == "edited"
    assert later == [NAMES[deleted], *NAMES[deleted + 2 :]]


def rename_with_ever_more_inodes(root):
    site, disk = small_disk(root, "nr_inodes=32")
    before, errors, spare = site.snapshot(), [], []
    while attempt(os.mkdir, disk / str(len(spare))) is None:
        spare.append(disk / str(len(spare)))
    with site.library() as fs:
        while (error := attempt(fs.rename, "a.zip/lib", "a.zip/empty")) is not None:
            errors.append(difference(before, site.snapshot()) or error)
            spare.pop().rmdir()
        return errors, fs.listdir("a.zip/empty")


def test_a_rename_can_run_out_of_inodes_at_any_step(site):
    errors, moved = isolated(rename_with_ever_more_inodes, site.root, under=OWN_NAMESPACE)
    assert len(errors) > 5
    assert errors == [errno.ENOSPC] * len(errors)
    assert moved == ["deep", "one.js"]
