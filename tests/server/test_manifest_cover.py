"""The covered manifest, as readers, writers and git meet it."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tests.server import sample
from tests.server.sample import cli, git, node
from zipoverlay.yarn.project import Project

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


def test_git_records_the_real_manifest_of_a_zero_install_project(project):
    manifest = project.root / ".pnp.cjs"
    stock = manifest.read_bytes()
    assert len(stock) > sample.GIT_MMAP_BYTES
    git(project, "init", "-q")
    assert cli(project, "run", "true").stderr == ""
    git(project, "add", "-A")
    git(project, "commit", "-qm", "first")

    assert "git tracks .pnp.cjs" in cli(project, "mount").stderr
    node(project, "require('plain/write')")
    assert git(project, "status", "--porcelain").stdout == ""

    for number, add in enumerate(["true", "git add -A", '"$(git --exec-path)/git-add" -A']):
        changed = stock + b"// %d\n" % number
        manifest.write_bytes(changed)
        assert IN_VIEW in manifest.read_bytes()
        project.run("sh", "-c", add)
        git(project, "commit", "-qm", "next", *(["-a"] if add == "true" else []))
        assert git(project, "show", "HEAD:.pnp.cjs").stdout == changed.decode()
    assert git(project, "ls-files", ".yarn/view", ".yarn/overlay").stdout == ""


def test_the_manifest_cannot_be_replaced_and_says_so(mounted):
    stock = on_disk(mounted)
    for command in (["rm"], ["sed", "-i", "1d"]):
        assert "busy" in mounted.run(*command, ".pnp.cjs", check=False, env={"LC_ALL": "C"}).stderr
    assert on_disk(mounted) == stock


def test_git_is_not_misled_by_others_who_read_meanwhile(mounted):
    manifest = mounted.root / ".pnp.cjs"
    (mounted.root / "stock").write_bytes(on_disk(mounted))
    expected = git(mounted, "hash-object", "stock").stdout
    finished = threading.Event()

    def read():
        while not finished.is_set():
            assert IN_VIEW in manifest.read_bytes()

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read)
        try:
            hashes = git(mounted, "hash-object", *[".pnp.cjs"] * 200).stdout
        finally:
            finished.set()
        reader.result()
    assert hashes == expected * 200
