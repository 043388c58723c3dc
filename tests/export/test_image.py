"""`export app.erofs`."""

import os
import shutil
import subprocess
import tempfile

import pytest

from tests.support.patches import edit, zipoverlay
from tests.support.sample_monorepo import NODE_26, snapshot
from zipoverlay.errors import ZipOverlayError
from zipoverlay.export import writers

pytestmark = pytest.mark.needs("erofs")

# The recipe of docs/export.md.
MOUNTED = """
mkdir image changes work app
mount -t erofs -o loop,ro app.erofs image
mount -t overlay -o lowerdir=image,upperdir=changes,workdir=work overlay app
find image -printf '%U %G %m %T@\\n' | sort -u
cd app
echo 'console.log("written")' >> dist/main.js
node dist/main.js
node_modules/.bin/tool
"""


def extracted(image):
    folder = image.with_suffix(".out")
    subprocess.run(["fsck.erofs", f"--extract={folder}", image], check=True, timeout=60)
    return snapshot(folder)


def test_it_holds_what_a_folder_does_and_is_reproducible(project, tmp_path):
    project.write({"日本/" + "long" * 60: "text", "empty": "", os.fsdecode(b"caf\xe9"): ""})
    with edit(project, "tool", {"added.js": b"new"}):
        pass
    zipoverlay(project, "export", tmp_path / "folder")
    zipoverlay(project, "export", "app.erofs")
    first = (project.root / "app.erofs").read_bytes()

    # Another place, umask and clock; and a disk that lists in another order, and inherits a mode.
    project.run("sh", "-c", 'umask 077; cp -r .. "$0"', tmp_path / "other")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        os.chmod(memory, 0o2700)
        script, second = 'umask 077; zipoverlay export "$0"', f"{memory}/-zwéi.EROFS"
        env = {"TZ": "BBB8", "SOURCE_DATE_EPOCH": "5"}
        project.run("sh", "-c", script, second, cwd=tmp_path / "other/app", env=env)
        assert os.listdir(memory) == [os.path.basename(second)]
        shutil.copy(second, tmp_path / "second.erofs")
    assert (tmp_path / "second.erofs").read_bytes() == first
    assert extracted(tmp_path / "second.erofs") == snapshot(tmp_path / "folder")

    project.write({"empty": "x"})
    zipoverlay(project, "export", "--force", "app.erofs")
    uuid = slice(1072, 1088)
    assert (project.root / "app.erofs").read_bytes()[uuid] != first[uuid]


def test_the_kernel_mounts_it_under_a_writable_layer(installed, tmp_path):
    with open("/proc/filesystems") as known:
        if not os.access("/dev/loop-control", os.W_OK) or "erofs" not in known.read():
            pytest.skip("needs loop devices, and a kernel that has EROFS loaded")
    zipoverlay(installed, "export", tmp_path / "app.erofs")
    done = installed.run("unshare", "--mount", "sh", "-ec", MOUNTED, cwd=tmp_path)
    assert done.stdout.splitlines() == [
        "0 0 644 456789000.0000000000",
        "0 0 755 456789000.0000000000",
        "built lib with leaf@3.0.0",
        "written",
        "tool has leaf@2.0.0",
    ]


def test_it_takes_the_other_options(installed, tmp_path):
    image = tmp_path / "api.erofs"
    zipoverlay(installed, "export", "-w", "api", "--production", "--package-map", image)
    assert not [name for name in extracted(image) if "linter" in name]
    node = NODE_26, "--experimental-package-map=node_modules/.package-map.json"
    done = installed.run(*node, "-p", "require('lib')", cwd=tmp_path / "api.out")
    assert done.stdout == "lib with leaf@3.0.0\n"


def test_a_name_that_mkfs_would_drop_is_refused(project):
    project.write({"docs/lost+found.md": "text"})
    done = zipoverlay(project, "export", "app.erofs", check=False)
    assert done.returncode == 1 and "would drop docs/lost+found.md" in done.stderr


def test_the_missing_package_is_named(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(ZipOverlayError, match="install the package erofs-utils"):
        writers.find_mkfs()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('ulimit -f 8; exec {real} "$@"', "no room for"),
        ('{real} "$@"; kill -KILL $$', "mkfs.erofs failed (exit status -9)"),
    ],
)
def test_a_failure_of_mkfs_leaves_the_earlier_file(installed, tmp_path, script, message):
    wrapper, image = tmp_path / "mkfs.erofs", tmp_path / "out/app.erofs"
    wrapper.write_text("#!/bin/sh\n" + script.format(real=writers.find_mkfs()))
    wrapper.chmod(0o755)
    image.parent.mkdir()
    image.write_text("earlier")
    env = {"PATH": f"{tmp_path}:{installed.env['PATH']}"}
    done = zipoverlay(installed, "export", "--force", image, env=env, check=False)
    assert done.returncode == 1 and message in done.stderr
    assert snapshot(image.parent) == {"app.erofs": (b"earlier", False)}
