"""What the tests of `status`, `reset`, `path` and `doctor` share."""

import json
import os
import pty
import subprocess
from contextlib import suppress
from unittest import mock

import pytest

from tests.server import sample
from tests.support.mounts import ZIPOVERLAY
from zipoverlay import OverlayFS
from zipoverlay.commands import notices
from zipoverlay.packages.lookup import Packages

GONE = "gone-npm-1.0.0-0123456789-abcdef0123.zip"


@pytest.fixture(name="project")
def copied_project(tmp_path):
    with sample.unmounting(sample.copy(tmp_path, "my pröject")) as copied:
        yield copied


def change(project, spec, files):
    """Write each file of a package, or delete it if its text is None."""
    with OverlayFS.for_project(project.root) as fs:
        folder = Packages(fs._tree).find_zipped(spec).path
        for name, text in files.items():
            if text is None:
                fs.unlink(f"{folder}/{name}")
            else:
                fs.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
                fs.write_text(f"{folder}/{name}", text)


def changed(project):
    with OverlayFS.for_project(project.root) as fs:
        return {each.label: [file.path for file in each.files] for each in fs.changes()}


def leave_behind(project, archive=GONE, name="gone"):
    """Changes to a zip that the project does not have."""
    project.write({f".yarn/overlay/{archive}/node_modules/{name}/index.js": "old work"})


def report(project, **options):
    return json.loads(sample.cli(project, "status", "--json", **options).stdout)


def on_terminal(project, *arguments, typed="", env=None, program=ZIPOVERLAY):
    """The exit status, and all that a terminal is sent."""
    ours, theirs = pty.openpty()
    inherited = {name: value for name, value in project.env.items() if name != "NO_COLOR"}
    with subprocess.Popen(
        ["timeout", "--foreground", "60", program, *arguments],
        cwd=project.root,
        env={**inherited, "TERM": "xterm", **(env or {})},
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    ) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        screen = b""
        with suppress(OSError):  # Linux reports the other side's closing as an error.
            while data := os.read(ours, 4096):
                screen += data
        os.close(ours)
    return process.returncode, screen.decode()


def unapplied_warning(plan):
    """What a mount says of changes that no longer apply; None if nothing."""
    with mock.patch.object(notices, "warn") as warn:
        notices.warn_of_unapplied(plan)
    return warn.call_args.args[0] if warn.called else None
