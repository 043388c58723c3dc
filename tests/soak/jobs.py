"""The work that goes on in the project. Each job is one command, or a few in a row."""

import fcntl
import sys
import time
from contextlib import suppress

from tests.soak.site import HANG_SECONDS, describe_processes, processes
from zipoverlay.yarn.redirection import is_redirected

_RUN = ("zipoverlay", "run", "--")
# A ledger's pickles take up to 20 MB. Left to itself, glibc moves such buffers into its heap and
# keeps the holes that they leave, which would look like growth of the library.
_FIXED_HEAP = "env", "MALLOC_MMAP_THRESHOLD_=131072"


def write(site, rng, name, *, front=None, seconds=None, **options):
    front = front or rng.choice(["view", "view", "container", "library", "library"])
    seconds = rng.uniform(0, 6) if seconds is None else seconds
    _wait_for_writer(site, name)
    arguments = site.ledgers / name, front, str(seconds), str(rng.getrandbits(32))
    container = "unshare", "--mount", "env", f"ZIPOVERLAY_RUNTIME_DIR={site.runtime}-{name}"
    prefix = {"library": _FIXED_HEAP, "view": _RUN, "container": (*container, *_RUN)}[front]
    command = *prefix, sys.executable, "-m", "tests.soak.writer"
    site.run(f"write-{front}", *command, *arguments, seconds=seconds, **options)


def install(site, rng, **options):
    with suppress(OSError):  # The disk is full.
        site.ask_for(extra=rng.random() < 0.5)
    site.run("install", *rng.choice([(), _RUN]), "yarn", "install", **options)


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
    shown = site.run("git", "git", "show", "HEAD:.pnp.cjs")
    if shown and is_redirected(shown.encode()):
        site.fail("git has recorded the redirected manifest")


def _wait_for_writer(site, name):
    """One whose `run` was killed goes on by itself."""
    deadline = time.monotonic() + HANG_SECONDS
    with open(site.ledgers / f"{name}.lock", "w") as lock:
        while not site.problems:
            with suppress(BlockingIOError):
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.1)
            if time.monotonic() > deadline:
                site.fail(f"the writer {name} hangs\n{describe_processes()}")
    return None
