"""Mounting as an ordinary user, and as whoever runs the tests with no helper to hand."""

import os
import sys

import pytest

from tests.server import sample
from tests.support.mounts import ZIPOVERLAY
from tests.support.users import as_ordinary_user

pytestmark = pytest.mark.needs("fuse")

SCRIPT = """
set -eu
trap 'zipoverlay unmount --force 2>/dev/null' EXIT
is_mounted() { grep -q fuse.zipoverlay /proc/mounts && grep -q view/.packages .pnp.cjs; }
server() { python -c 'import os; from zipoverlay.server import client
print(client.describe(os.path.realpath(".yarn/view"))["pid"])'; }

zipoverlay run -- node -r ./.pnp.cjs -e "require('plain/write')"
is_mounted && exit 1

zipoverlay mount >/dev/null
cat .yarn/view/node_modules/plain/.cache/note
cp .pnp.cjs copy && cat copy > .pnp.cjs
kill -9 "$(server)"
until cmp -s .pnp.cjs stock && ! test -e .yarn/view; do sleep 0.02; done

zipoverlay mount >/dev/null
pid=$(server)
{ kill -9 $(cat /proc/"$pid"/task/*/children) || true; } 2>/dev/null # Some end by themselves.
kill -9 "$pid"
while stat -f .yarn/view >/dev/null 2>&1; do sleep 0.02; done
zipoverlay run -- cat .yarn/view/node_modules/plain/.cache/note
cmp .pnp.cjs stock
"""


def test_an_ordinary_user_mounts_writes_and_recovers(tmp_path):
    project = sample.copy(tmp_path, "a b, é")
    project.write({"stock": (project.root / ".pnp.cjs").read_bytes()})
    done = as_ordinary_user(
        ["sh", "-c", SCRIPT], cwd=project.root, owns=[project.root], env=project.env, timeout=60
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "writtenwritten", "")


def test_only_root_does_without_fusermount3(project):
    code = "print(open('.yarn/view/node_modules/plain/lib/a.txt').read(), end='')"
    words = [ZIPOVERLAY, "run", sys.executable, "-c", code]
    done = project.run(*words, env={"PATH": str(project.root)}, check=False)
    if os.geteuid() == 0:
        assert (done.returncode, done.stdout, done.stderr) == (0, "a\n", "")
    else:
        assert done.returncode == 1 and "apt install fuse3" in done.stderr
