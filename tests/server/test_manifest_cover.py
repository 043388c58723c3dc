"""The covered manifest, as readers and writers meet it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.sample import cli, node
from zipoverlay.yarn.project import Project

pytestmark = pytest.mark.needs("fuse")

IN_VIEW = b"./.yarn/view/.packages/"


def on_disk(project):
    return Project(project.root).read_manifest().data


def test_what_is_read_and_written_back_leaves_no_view_path_on_disk(project):
    manifest = project.root / ".pnp.cjs"
    stock, before = manifest.read_bytes(), manifest.stat()
    cli(project, "mount")
    served = manifest.read_bytes()
    assert IN_VIEW in served and manifest.stat().st_size == len(served)

    manifest.write_bytes(served)
    project.run("sh", "-c", "cp .pnp.cjs copy && cp copy .pnp.cjs && cat copy > .pnp.cjs")
    assert (project.root / "copy").read_bytes() == served
    assert (on_disk(project), manifest.stat().st_mtime_ns) == (stock, before.st_mtime_ns)

    project.run("sh", "-c", "echo '// end' >> .pnp.cjs")
    assert manifest.read_bytes() == served + b"// end\n"
    cli(project, "unmount")
    assert manifest.read_bytes() == stock + b"// end\n"
    assert manifest.stat().st_mode == before.st_mode


def test_readers_get_whole_versions_during_writes(mounted):
    manifest = mounted.root / ".pnp.cjs"
    tails = [b"", b"// padding\n" * 5000]
    stock, served = on_disk(mounted), manifest.read_bytes()
    finished = threading.Event()

    def write():
        while not finished.is_set():
            for tail in tails:
                manifest.write_bytes(stock + tail)

    # Node trusts the size from `fstat`, where Python reads to the end.
    sizes = "new Set(Array.from({length: 150}, () => fs.readFileSync('.pnp.cjs').length))"
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            by_node = mounted.run("node", "-p", f"[...{sizes}].join(' ')").stdout.split()
            by_python = {manifest.read_bytes() for _ in range(100)}
        finally:
            finished.set()
        writer.result()
    assert by_python <= {served + tail for tail in tails}
    assert set(map(int, by_node)) <= {len(served + tail) for tail in tails}


def test_an_install_repairs_a_manifest_that_was_emptied(mounted):
    stock = on_disk(mounted)
    (mounted.root / ".pnp.cjs").write_bytes(b"")
    mounted.yarn("install")
    assert on_disk(mounted) == stock
    assert "/.packages/" in node(mounted, "require.resolve('plain')")


def test_the_manifest_cannot_be_replaced_and_says_so(mounted):
    stock = on_disk(mounted)
    for command in (["rm"], ["sed", "-i", "1d"]):
        assert "busy" in mounted.run(*command, ".pnp.cjs", check=False, env={"LC_ALL": "C"}).stderr
    assert on_disk(mounted) == stock
