"""One program at work in one instance of a package, among passes that at times fail."""

import errno
import os
import random
import shutil
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from tests.support.copies import content, package_spec
from zipoverlay import system
from zipoverlay.copy import scan
from zipoverlay.copy.sources import OpenedSource
from zipoverlay.copy.store import Store
from zipoverlay.errors import ZipOverlayError

SEEDS = range(int(os.environ.get("ZIPOVERLAY_RACE_SEEDS", 12)))
NAMES = ["index.js", "run.sh", "lib/one.js"]
STEPS = 50


def random_change(rng):
    name, other = rng.sample(NAMES, 2)
    text = f"{rng.getrandbits(32)}\n"

    def write(top):
        with open(top / name, "a") as file:
            file.write(text)

    def save(top, same=False):
        (top / "draft").write_bytes((top / name).read_bytes() if same else text.encode())
        (top / "draft").replace(top / name)

    changes = [
        *(write, write, save, lambda top: save(top, same=True)),
        lambda top: (top / name).replace(top / other),
        lambda top: (top / name).unlink(),
    ]
    return name, rng.choice(changes), write


@pytest.mark.parametrize("seed", SEEDS)
def test_it_never_conflicts_with_itself(new_site, tmp_path, told, monkeypatch, seed):
    site, rng, model, status = new_site, random.Random(seed), tmp_path / "model", system.status
    site.spec = package_spec("a", instances=["twin", "third"][: 1 + seed % 2])
    place = rng.choice([site.start().a, site.twin])
    shutil.copytree(place, model, symlinks=True)
    steps = [random_change(rng) for _ in range(STEPS)]

    def step():
        name, change, create = steps.pop()
        for top in (model, place):
            (change if (top / name).exists() else create)(top)

    def status_between_steps(path):
        while steps and rng.random() < (0.05 if seed % 4 < 2 else 0.01):
            for _ in range(min(len(steps), rng.choice([1, 1, 3]))):
                step()
        return status(path)

    def at_times_full(call):
        def full(*arguments):
            if steps and seed % 3 != 2 and rng.random() < 0.25:
                raise OSError(errno.ENOSPC, "full")
            return call(*arguments)

        return full

    monkeypatch.setattr(system, "status", status_between_steps)
    for owner, name in ((Store, "write_record"), (OpenedSource, "store"), (OpenedSource, "finish")):
        monkeypatch.setattr(owner, name, at_times_full(getattr(owner, name)))
    while steps:
        step()
        with suppress(ZipOverlayError):
            rng.choice([site.copy.sync_from_overlay, site.sync_to_overlay])()
        assert content(place) == content(model)
    site.sync_to_overlay()
    assert site.stored() == content(site.a) == content(site.twin) == content(model)
    assert all("replaced or deleted in another instance" in line for line in told)


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_pass_waits_for_a_delete_that_is_under_way(site, monkeypatch, is_whole):
    """The deleting program goes on, a file at a time, whenever the pass waits."""
    (site.a / "index.js").write_text("edited")
    site.sync_to_overlay()
    edited, top = site.stored(), site.a if is_whole else site.a / "lib"
    doomed = sorted([top, *top.rglob("*")], key=lambda path: len(path.parts))

    def delete_one(_seconds=None):
        if doomed:
            path = doomed.pop()
            path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()

    monkeypatch.setattr(scan, "_DELETE_PAUSE_SECONDS", 3600)
    monkeypatch.setattr(scan, "time", SimpleNamespace(**vars(time) | {"sleep": delete_one}))
    delete_one()
    site.sync_to_overlay()
    assert not doomed
    kept = {path: each for path, each in edited.items() if is_whole or not path.startswith("lib")}
    assert site.stored() == kept
