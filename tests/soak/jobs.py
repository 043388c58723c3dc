"""The work that goes on in the project. Each job is one command, or a few in a row."""

import fcntl
import sys
import time
from contextlib import ExitStack, suppress

from tests.soak.site import HANG_SECONDS, WRITERS, describe_processes, processes
from zipoverlay.yarn.redirection import is_redirected

_ATTEMPTS = 30
_RUN = ("zipoverlay", "run", "--")
# A ledger's pickles take up to 20 MB. Left to itself, glibc moves such buffers into its heap and
# keeps the holes that they leave, which would look like growth of the library.
_FIXED_HEAP = "env", "MALLOC_MMAP_THRESHOLD_=131072"


def write(site, rng, name, *, front=None, seconds=None, **options):
    # In an enabled project, a container's server would stay out of reach for good.
    container = "view" if site.is_enabled else "container"
    front = front or rng.choice(["view", "view", container, "library", "library"])
    seconds = rng.uniform(0, 6) if seconds is None else seconds
    _lock_writer(site, name).close()
    arguments = site.ledgers / name, front, str(seconds), str(rng.getrandbits(32))
    container = "unshare", "--mount", "env", f"ZIPOVERLAY_RUNTIME_DIR={site.runtime}-{name}"
    prefix = {"library": _FIXED_HEAP, "view": _RUN, "container": (*container, *_RUN)}[front]
    command = *prefix, sys.executable, "-m", "tests.soak.writer"
    site.run(f"write-{front}", *command, *arguments, seconds=seconds, **options)


def install(site, rng, **options):
    with suppress(OSError):  # The disk is full.
        site.ask_for(extra=rng.random() < 0.5)
    command = *rng.choice([(), _RUN]), "yarn", "install"
    if not site.has_tree:
        site.run("install", *command, **options)
        return
    # After a kill Yarn lays every package out again, and none is there to write to meanwhile.
    with ExitStack() as locks:
        for name in WRITERS:
            locks.enter_context(_lock_writer(site, name))
        for _ in range(_ATTEMPTS):
            if site.problems or site.run("install", *command, **options) is not None:
                return
            time.sleep(1)
        site.fail("no install succeeds")


def lose_and_restore(site, loss, **options):
    """`status` comes first: a copy has no process that would see the edits."""
    script = f"zipoverlay status && {loss} && yarn install && zipoverlay restore written"
    site.run("restore", "sh", "-c", script, **options)


def build(site, rng, **options):
    site.run("build", *rng.choice([(), _RUN, _RUN]), "yarn", "build", **options)


def tidy(site, rng, **options):
    site.run("gc", "zipoverlay", "gc", **options)
    site.run("inspect", "zipoverlay", rng.choice(["status", "diff"]), **options)


def commit(site, rng, **options):
    if not any(line.split()[0].endswith("git") for line in processes().values()):
        for lock in (site.root / ".git").rglob("*.lock"):  # A killed git leaves these to its user.
            lock.unlink(missing_ok=True)
    script = "git status --short && git add -A && git commit -q --allow-empty -m soak"
    site.run("git", "sh", "-c", script, **options)
    shown = not site.has_tree and site.run("git", "git", "show", "HEAD:.pnp.cjs")
    if shown and is_redirected(shown.encode()):
        site.fail("git has recorded the redirected manifest")


def _lock_writer(site, name):
    """Returns the open lock. A writer whose `run` was killed goes on by itself."""
    deadline = time.monotonic() + HANG_SECONDS
    lock = open(site.ledgers / f"{name}.lock", "w")  # noqa: SIM115
    while not site.problems:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        time.sleep(0.1)
        if time.monotonic() > deadline:
            site.fail(f"the writer {name} hangs\n{describe_processes()}")
    return lock
