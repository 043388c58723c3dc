"""What a result was measured on."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

from bench import workspace


def describe():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    overlayfs = re.search(r"fuse-overlayfs: version (\S+)", _ask("fuse-overlayfs", "--version"))
    return {
        "hardware": [
            f"{cores} core{'s' * (cores != 1)} of {model[1] if model else platform.machine()}",
            f"{memory / 2**30:.0f} GiB",
            _ask("findmnt", "--noheadings", "--output=FSTYPE", "--target", workspace.WORK),
            f"Linux {platform.release()}",
        ],
        "software": [
            f"Python {platform.python_version()}",
            f"Node {_ask('node', '--version').lstrip('v')}",
            f"Yarn {_ask('yarn', '--version')}",
            f"fuse-overlayfs {overlayfs[1] if overlayfs else 'unknown'}",
            f"fsspec {version('fsspec')}",
        ],
        "commit": _ask("git", "describe", "--always", "--dirty"),
        "load average at the start": os.getloadavg()[0],
    }


def ticks():
    """The cores' time so far: what a hypervisor kept from them, and what they worked."""
    _, *fields = Path("/proc/stat").read_text().split(maxsplit=9)[:9]
    user, nice, system, _, _, interrupts, soft_interrupts, stolen = map(int, fields)
    return stolen, user + nice + system + interrupts + soft_interrupts


def stolen_share(since):
    """Of the time that the cores wanted. Wake-ups suffer from it far more than computing does."""
    stolen, worked = (now - then for now, then in zip(ticks(), since, strict=True))
    return stolen / max(stolen + worked, 1)


def _ask(*command):
    options = {"cwd": workspace.BENCH.parent, "env": workspace.environment()}
    return subprocess.run(command, capture_output=True, text=True, **options).stdout.strip()
