"""One short storm on each back end, and that the ledger would notice a loss."""

import subprocess
import sys
from contextlib import suppress

import pytest

from tests.soak.ledger import Ledger


@pytest.mark.needs("namespaces")
@pytest.mark.parametrize("linker", ["pnp", "node-modules"])
@pytest.mark.parametrize("backend", ["fuse", "copy"])
def test_a_short_storm(backend, linker, pytestconfig):
    options = "--minutes=0.08", "--seed=1", "--pause=1", f"--backend={backend}"
    command = [sys.executable, "-m", "tests.soak", *options, f"--linker={linker}"]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_ledger_allows_only_what_may_have_happened(tmp_path):
    ledger, name = Ledger(tmp_path / "writer"), "lib/writer-new.js"

    def allowed():
        tried = [None, b"", b"one", b"one t", b"one two", b"other"]
        reread = Ledger(tmp_path / "writer")
        return [each for each in tried if not reread.differences({name: each}.get, [name])]

    with ledger.changing({name: b"one"}):
        assert allowed() == [None, b"one"]
    assert allowed() == [b"one"]
    with suppress(OSError), ledger.changing({name: b"one two"}, shortest=3):
        raise OSError
    assert allowed() == [b"one", b"one t", b"one two"]
