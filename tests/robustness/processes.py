"""Running a test's code in another process: forked, started afresh, or as a mount's server."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager, suppress

from tests.robustness.site import OnDisk, Site
from tests.support.mounts import eventually, mounted_below
from tests.support.needs import need
from tests.support.users import CHECKOUT
from zipoverlay.server import mounts

#: Root's powers over mounts and limits of the command's own, for any developer.
OWN_NAMESPACE = ("unshare", "--map-root-user", "--mount")
KILLED = -9
#: Only guards against hangs.
PATIENCE = 20


def fork(action, *arguments):
    pid = os.fork()
    if pid:
        return pid
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(3 * PATIENCE)
        action(*arguments)
    except BaseException:
        os.write(2, traceback.format_exc().encode())
        os._exit(1)
    os._exit(0)


def wait(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def command(function, *arguments):
    """Calls a module's function with strings in a new interpreter, and prints its JSON result."""
    code = (
        f"import json, sys; sys.path.insert(0, {str(CHECKOUT)!r}); "
        f"from {function.__module__} import {function.__name__} as function; "
        "print(json.dumps(function(*sys.argv[1:])))"
    )
    return [sys.executable, "-c", code, *map(str, arguments)]


def result_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def isolated(function, *arguments, under=()):
    if under == OWN_NAMESPACE:
        need("namespaces")
    # In a user namespace everyone is root, and root's usual runtime folder is someone else's.
    with tempfile.TemporaryDirectory() as runtime:
        done = subprocess.run(
            [*under, *command(function, *arguments)],
            env={**os.environ, "ZIPOVERLAY_RUNTIME_DIR": runtime},
            capture_output=True,
            text=True,
            timeout=6 * PATIENCE,
        )
    return result_of(done)


def small_disk(root, options):
    """Under `OWN_NAMESPACE`: a site whose overlay is on a tmpfs, and that disk."""
    site = Site(root)
    disk = site.root / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-n", "-t", "tmpfs", "-o", options, "tmpfs", disk], check=True)
    site.overlay = disk / "overlay"
    return site, disk


@contextmanager
def altered_mount(site, alter):
    """A mount whose server first calls `alter(site's root)`. It logs to `server.log` there."""
    need("fuse")
    arguments = alter.__module__, alter.__name__, site.root
    with open(site.root / "server.log", "w") as log:
        server = subprocess.Popen(
            command(_serve, *arguments), stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        eventually(lambda: mounted_below(site.view) or server.poll() is not None)
        assert server.poll() is None, (site.root / "server.log").read_text()
        yield OnDisk(site.view)
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(PATIENCE)
        server.kill()
        server.wait()
        for mount in mounted_below(site.view):
            mounts.remove(mount.source)


def _serve(module, name, root):
    from importlib import import_module

    from zipoverlay.cli import main

    getattr(import_module(module), name)(root)
    sys.argv[1:] = ["mount", f"{root}/cache", f"{root}/view", "--foreground"]
    sys.argv += ["--overlay", f"{root}/overlay"]
    main()
