"""The storms and the calms, and the watch on growth."""

import json
import os
import random
import re
import shutil
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from tests.soak import jobs
from tests.soak.faults import Faults
from tests.soak.ledger import Ledger
from tests.soak.site import HANG_SECONDS, WRITERS, describe_processes, processes

_STORM_SECONDS = 45
#: A shorter endurance would only show caches filling.
_SHORTEST_ENDURANCE_SECONDS = 60
_MOST_GROWTH = {"kB": 4096, "descriptors": 8}
_LOSSES = ("git clean -xfdq", "zipoverlay reset written --yes", "rm -rf node_modules")
_IGNORED = ".yarn/*\n!.yarn/plugins\nnode_modules\nbuilt.txt\n"


class Soak:
    def __init__(self, site, seed, pause):
        """Each job rests for up to `pause` seconds between its turns."""
        self._site, self._rng, self._pause = site, random.Random(seed), pause
        self._faults = Faults(site, random.Random(seed))
        self._growth = []

    def run(self, seconds):
        endurance = seconds / 3 if seconds / 3 >= _SHORTEST_ENDURANCE_SECONDS else 0
        end = time.monotonic() + seconds - endurance
        while (left := end - time.monotonic()) > 0 and not self._site.problems:
            self._rearrange()
            self._storm(min(left, _STORM_SECONDS), WRITERS)
            self._calm()
        if endurance and not self._site.problems:
            self._endure(endurance)
            self._calm()

    def summary(self):
        site, done = self._site, self._site.outcomes
        writes = sum(Ledger(site.ledgers / name).acknowledged for name in WRITERS)
        names = sorted({job for job, _ in done})
        return [
            f"acknowledged changes: {writes}",
            "commands (succeeded, failed): "
            + ", ".join(f"{job} {done[job, True]} {done[job, False]}" for job in names),
            "faults: "
            + ", ".join(f"{name} {n}" for name, n in sorted(self._faults.counts.items())),
            *self._growth,
        ]

    def _rearrange(self):
        """A tracked manifest or an ignored one, and under Plug'n'Play the plugin on or off."""
        site, rng = self._site, self._rng
        site.is_enabled = site.has_tree or rng.random() < 0.5
        site.ask_for(extra=False)
        (site.root / ".gitignore").write_text(_IGNORED + rng.choice(["", ".pnp.*\n"]))
        shutil.rmtree(site.root / ".git", ignore_errors=True)
        site.note(f"STORM enabled {site.is_enabled}")
        site.run("prepare", "zipoverlay", "enable" if site.is_enabled else "disable", must=True)
        script = "git init -q && yarn install && git add -A && git commit -qm first"
        site.run("prepare", "sh", "-c", script, must=True)

    def _storm(self, seconds, writers, between=lambda: None):
        site, end = self._site, time.monotonic() + seconds

        def repeat(job, rng):
            while time.monotonic() < end and not site.problems:
                job(site, rng)
                time.sleep(max(0, min(rng.uniform(0, self._pause), end - time.monotonic())))

        work = [jobs.build, jobs.tidy, jobs.commit]
        # In a tree an install waits for the writers, and the enduring one never pauses.
        work += [] if site.has_tree and writers != WRITERS else [jobs.install]
        work += [partial(jobs.write, name=name) for name in writers]
        threads = [_start(repeat, job, random.Random(self._rng.random())) for job in work]
        while not site.problems:
            time.sleep(self._rng.uniform(0.5, 1 + min(self._pause, seconds / 4)))
            if time.monotonic() >= end:
                break
            self._faults.strike(end - time.monotonic())
            site.read_logs()
            between()
        for thread in threads:
            thread.join()

    def _calm(self):
        site, rng = self._site, self._rng
        self._wait_for_all()
        site.note("CALM")
        stock = "env", "ZIPOVERLAY_DISABLE=1", "sh", "-c", "yarn install && yarn build"
        steps = [
            partial(site.run, "inspect", "zipoverlay", "status"),
            partial(site.run, "stock", *stock),
            partial(site.run, "install", "yarn", "install"),
            *(partial(jobs.write, site, rng, name, front="view", seconds=0) for name in WRITERS),
            partial(jobs.tidy, site, rng),
            *(partial(jobs.write, site, rng, name, front="library", seconds=0) for name in WRITERS),
            partial(jobs.lose_and_restore, site, rng.choice(_LOSSES[: 3 if site.has_tree else 2])),
            *(partial(jobs.write, site, rng, name, front="view", seconds=0) for name in WRITERS),
            partial(site.run, "build", "zipoverlay", "run", "--", "yarn", "build"),
            partial(jobs.commit, site, rng),
        ]
        for step in steps:
            if not site.problems:
                step(must=True)
        self._wait_for_all()
        site.read_logs()
        if not site.problems:
            if not site.built_well():
                site.fail("the build's result is wrong")
            if "fuse.zipoverlay" in "".join(_mounts_below(site.disk)):
                site.fail("a mount is left")
        for log in () if site.problems else site.logs.iterdir():
            log.unlink()

    def _wait_for_all(self):
        deadline = time.monotonic() + HANG_SECONDS
        while processes() and not self._site.problems:
            self._site.run("unmount", "zipoverlay", "unmount")  # It refuses while others work.
            time.sleep(0.5)
            if time.monotonic() > deadline:
                self._site.fail(f"processes do not end\n{describe_processes()}")

    def _endure(self, seconds):
        site, watched = self._site, {}
        self._rearrange()
        site.run("prepare", "zipoverlay", "mount", must=True)
        if not (status := site.run("prepare", "zipoverlay", "status", "--json", must=True)):
            return
        if server := json.JSONDecoder().raw_decode(status)[0]["server"]:  # A copied tree has none.
            watched["server"] = server["pid"]
            self._faults.spared.add(server["pid"])

        def on_start(pid):
            watched["library"] = pid
            self._faults.spared.add(pid)

        options = {"front": "library", "seconds": seconds, "on_start": on_start}
        writer = _start(partial(jobs.write, **options), site, random.Random(seconds), WRITERS[0])
        samples, end = [], time.monotonic() + seconds

        def sample():
            if time.monotonic() < end:
                samples.append({name: _usage(pid) for name, pid in watched.items()})

        self._storm(seconds, WRITERS[1:], sample)
        writer.join()
        site.run("unmount", "zipoverlay", "unmount", must=True)
        for name in () if site.problems else watched:
            self._judge(name, [each[name] for each in samples])

    def _judge(self, name, samples):
        """The first half warms up. Lowest values are compared, since work comes in bursts."""
        if None in samples:
            self._site.fail(f"the {name} did not last")
            return
        quarter = max(1, len(samples) // 4)
        for unit, most in _MOST_GROWTH.items():
            early = min(each[unit] for each in samples[quarter : 2 * quarter])
            late = min(each[unit] for each in samples[-quarter:])
            self._growth.append(f"{name}: from {early} to {late} {unit}")
            if late - early > most:
                self._site.fail(f"the {self._growth[-1]}")


def _start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _usage(pid):
    with suppress(OSError):
        if resident := re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return {"kB": int(resident[1]), "descriptors": len(os.listdir(f"/proc/{pid}/fd"))}
    return None


def _mounts_below(folder):
    return [
        line for line in Path("/proc/self/mounts").read_text().splitlines() if str(folder) in line
    ]
