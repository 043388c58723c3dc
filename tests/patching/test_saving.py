"""`patch --save` changes all of its files or none."""

import errno
import itertools
import os

import pytest

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.patching.saving import replace_files


def contents(top):
    return {path: path.is_dir() or path.read_bytes() for path in top.rglob("*")}


@pytest.mark.parametrize("call", ["fsync", "move", "mkdir"])
@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_failure_at_any_step_leaves_everything_as_it_was(tmp_path, monkeypatch, call, fault):
    (tmp_path / "one.json").write_bytes(b"one")
    (tmp_path / "real.json").write_bytes(b"two")
    (tmp_path / "real.json").chmod(0o600)
    (tmp_path / "two.json").symlink_to("real.json")
    files = {tmp_path / name: b"new" for name in (".yarn/patches/a.patch", "one.json", "two.json")}
    module = system if call == "move" else os
    before, real = contents(tmp_path), getattr(module, call)

    for successes in itertools.count():
        steps = itertools.count(successes, -1)

        def failing(*arguments, steps=steps):
            if not next(steps):
                raise fault
            return real(*arguments)

        monkeypatch.setattr(module, call, failing)
        try:
            replace_files(tmp_path, files)
            break
        except (ZipOverlayError, KeyboardInterrupt):
            assert contents(tmp_path) == before
    assert successes >= 2 and {path.read_bytes() for path in files} == {b"new"}
    assert (tmp_path / "two.json").is_symlink() and not list(tmp_path.rglob("*.tmp"))
    assert (tmp_path / "real.json").stat().st_mode & 0o777 == 0o600
