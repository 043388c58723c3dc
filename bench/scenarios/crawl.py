"""`find` and `tar` over every package: on a new mount, and then again."""

from collections import defaultdict
from functools import partial

from bench import mounts, workspace
from bench.processes import timed
from bench.results import (
    DISK,
    OURS,
    OVERLAYFS,
    RATARMOUNT,
    Evidence,
    Row,
    Target,
    beside,
    digest,
    turns,
)

_BLOCK = 512
_READ_ONLY = "`--read-only`"


def find(settings):
    """With sizes, so that it looks at each file as well as at each folder."""
    command = ["find", ".", "-type", "f", "-printf", r"%p %s\0"]
    work = "`find` with sizes"
    return _crawl(settings, work, command, _found, 0.5, settings.ratarmount, read_only=True)


def find_names(settings):
    command = ["find", ".", "-type", "f", "-print0"]
    work = "`find`, names only"
    return _crawl(settings, work, command, _found, 0.5, ratarmount=False, read_only=True)


def tar(settings):
    command = ["tar", "--format=gnu", "--numeric-owner", "--hard-dereference", "-cf", "-", "."]
    return _crawl(settings, "`tar`", command, _members, 0.6, settings.ratarmount, peak=80e6)


def _crawl(settings, work, command, read, fresh_limit, ratarmount, *, peak=None, read_only=False):
    contenders = {(DISK, None): mounts.disk, (OVERLAYFS, None): mounts.fuse_overlayfs}
    for zips in settings.zips:
        workspace.archives(zips)
        contenders[OURS, zips] = partial(mounts.zipoverlay, workspace.project(zips))
        if read_only:
            # The kernel then has no access times to ask for again, which shows what those cost.
            contenders[_READ_ONLY, zips] = partial(contenders[OURS, zips], "--read-only")
    order = list(turns(contenders, settings.rounds))
    for zips in settings.zips if ratarmount else ():
        contenders[RATARMOUNT, zips] = partial(mounts.ratarmount, zips)
        order.insert(len(order) // 2, (RATARMOUNT, zips))

    evidence, requests = Evidence(), {}
    samples = defaultdict(lambda: defaultdict(list))
    # This pass also brings the unzipped files into the page cache, where the zips are.
    evidence.add(DISK, _in_packages(read(timed(command, workspace.unzipped()).output)))
    for key in order:
        with contenders[key]() as mount:
            for state in ("fresh", "warm"):
                run, requests[state, key] = mount.timed(command)
                samples[state][key].append(run.seconds)
                evidence.add(key[0], _in_packages(read(run.output)))
            if mount.pid:
                samples["peak"][key].append(mount.peak_memory())
                samples["mount"][key].append(mount.seconds_to_mount)

    targets = {"fresh": Target(fresh_limit, OVERLAYFS), "warm": Target(1.2, DISK)}
    for zips in settings.zips:
        for state, target in targets.items():
            asked = requests[state, (OURS, zips)]
            yield Row(
                f"{work}, {state}, {zips}", beside(samples[state], zips), [target], "s", asked
            )
        if peak:
            peaks = beside(samples["peak"], zips)
            yield Row(f"server's peak memory after {work}, {zips}", peaks, [Target(peak)], "B")
            yield Row(f"time to mount, {zips}", beside(samples["mount"], zips))


def _in_packages(items):
    """The top folder's name differs among contenders, and ratarmount shows Yarn's .gitignore."""
    for item in items:
        package, _, rest = item.removeprefix("./").partition("/")
        if rest:
            yield f"{workspace.identity(package)}/{rest}"


def _found(output):
    return output.decode().split("\0")


def _members(archive):
    """Each name with a digest of its bytes. `tarfile` would take longer than the work itself."""
    view, offset, long_name = memoryview(archive), 0, None
    while (header := archive[offset : offset + _BLOCK]).strip(b"\0"):
        size, kind = int(header[124:135], 8), header[156:157]
        data = view[offset + _BLOCK : offset + _BLOCK + size]
        offset += _BLOCK + -(-size // _BLOCK) * _BLOCK
        if kind == b"L":
            long_name = bytes(data)
            continue
        name, long_name = (long_name or header[:100]).rstrip(b"\0").decode(), None
        if kind != b"5":
            yield f"{name} {digest(data)}"
