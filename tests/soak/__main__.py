import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path

import click

from tests.soak.rounds import Soak
from tests.soak.site import Site
from tests.support.registry import Registry

# The shell is the namespace's first process, which has to reap orphans.
_NAMESPACES = [
    *("unshare", "--map-root-user", "--mount", "--pid", "--mount-proc", "--kill-child"),
    *("sh", "-c", '"$@"; exit $?', "sh"),
]


@click.command()
@click.option("--minutes", default=30.0, show_default=True, help="For each back end.")
@click.option("--backend", "backends", type=click.Choice(["fuse", "copy"]), multiple=True)
@click.option("--linker", type=click.Choice(["pnp", "node-modules", "pnpm"]), default="pnp")
@click.option("--seed", type=int, default=lambda: random.randrange(1 << 16), help="Else random.")
@click.option("--pause", default=2.0, show_default=True, help="The longest rest of a job, in s.")
@click.option("--inside", type=Path, hidden=True)
def main(minutes, backends, linker, seed, pause, inside):
    """Work on a project while processes are killed and stopped, and the disk fills."""
    if inside:
        sys.exit(soak(inside, backends[0], linker, minutes, seed, pause))
    failed = False
    for backend in backends or ("fuse", "copy"):
        folder = tempfile.mkdtemp(prefix="soak-", dir="/tmp")  # Short enough for sockets.
        print(f"{backend}: seed {seed}, events in {folder}", flush=True)
        options = f"--minutes={minutes} --backend={backend} --seed={seed} --pause={pause}".split()
        options.append(f"--linker={linker}")
        command = [*_NAMESPACES, sys.executable, "-m", "tests.soak", *options, "--inside", folder]
        if subprocess.run(command).returncode:
            failed = True
        else:
            shutil.rmtree(folder)
    sys.exit(failed)


def soak(folder, backend, linker, minutes, seed, pause):
    if os.getppid() != 1 or os.getpid() != 2:
        raise click.UsageError("--inside is for the soak's own namespace: it kills what it sees")
    with Registry() as registry:
        site = Site(folder, registry, backend, linker)
        threading.excepthook = lambda failure: site.fail(
            "".join(traceback.format_exception(failure.exc_value))
        )
        rounds = Soak(site, seed, pause)
        rounds.run(minutes * 60)
    print(*rounds.summary(), *site.problems[:3] or ["passed"], sep="\n", flush=True)
    if site.problems:
        # Without the mounts, which may hang.
        keep = "tar", "cf", folder / "project.tar", "--one-file-system", "--exclude=.pnp.*", "."
        subprocess.run(["timeout", "-s", "KILL", "20", *keep], cwd=site.root, capture_output=True)
    return bool(site.problems)


main()
