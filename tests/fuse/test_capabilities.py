"""The view on kernels that offer less: each capability is masked out of INIT in turn."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fuse.serving import served, shell
from tests.view.site import Site
from zipoverlay.fuse import protocol
from zipoverlay.view import Folder

#: Each with the request that shows its absence, if one does.
CAPABILITIES = {
    "ASYNC_READ": None,
    "BIG_WRITES": None,
    "CACHE_SYMLINKS": None,
    "HAS_EXPIRE_ONLY": None,
    "MAX_PAGES": None,
    "PARALLEL_DIROPS": None,
    "DO_READDIRPLUS": "READDIR",
    "NO_OPEN_SUPPORT": "RELEASE",
    "NO_OPENDIR_SUPPORT": "RELEASEDIR",
}
WORK = """
seq 40000 > ../big; cp ../big p/big; cmp ../big alias/big
mkdir p/many; (cd p/many; touch $(seq 140)); ls -f alias/many | wc -l
mv p/lib p/moved; ln -s moved/a.js p/short; cat alias/short link; echo
rm -r p/many p/big; find p -type f | sort
"""


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path)
    yield made
    made.tree.close()


def mask(monkeypatch, bits):
    def unpack_init(request, unpack=protocol.unpack_init):
        *fields, offered = unpack(request)
        return *fields, offered & ~bits

    monkeypatch.setattr(protocol, "unpack_init", unpack_init)
    if bits & protocol.HAS_EXPIRE_ONLY:
        monkeypatch.setattr(protocol, "EXPIRE_ONLY", 0)  # Such a kernel ignores the flag.


@pytest.fixture(params=[0, protocol.HAS_EXPIRE_ONLY], ids=["expiring", "dropping"])
def _either_kernel(request, monkeypatch):
    mask(monkeypatch, request.param)


@pytest.mark.parametrize("masked", [*CAPABILITIES, "all"])
def test_the_view_works_without(masked, site, tmp_path, monkeypatch):
    mask(monkeypatch, -1 if masked == "all" else getattr(protocol, masked))
    with served(site.view, tmp_path / "mount") as filesystem:
        shown = shell(WORK, tmp_path / "mount").stdout
        assert shown == "142\nazipped\np/index.js\np/moved/a.js\n"
        with site.library() as library:
            library.write_text("p.zip/moved/new.js", "new")
        filesystem.catch_up()
        assert shell("cat alias/moved/*", tmp_path / "mount").stdout == "anew"
    signs = {sign for name, sign in CAPABILITIES.items() if sign and masked in (name, "all")}
    assert filesystem.counts().keys() & set(CAPABILITIES.values()) == signs


@pytest.mark.usefixtures("_either_kernel")
def test_a_working_directory_keeps_its_path_when_its_folder_is_copied_up(site, tmp_path):
    os.mkfifo(tmp_path / "turn")
    with served(site.view, tmp_path / "mount") as filesystem, site.library() as library:
        script = f"cd p/lib; : > {tmp_path}/turn; : < {tmp_path}/turn; /bin/pwd; ls"
        with ThreadPoolExecutor(1) as pool:
            inside = pool.submit(shell, script, tmp_path / "mount")
            (tmp_path / "turn").read_bytes()
            library.write_text("p.zip/lib/new.js", "")
            filesystem.catch_up()
            (tmp_path / "turn").write_bytes(b"")
            assert inside.result().stdout == f"{tmp_path}/mount/p/lib\na.js\nnew.js\n"


@pytest.mark.usefixtures("_either_kernel")
def test_a_folder_that_leaves_and_returns_is_found_again(site, tmp_path):
    with served(site.view, tmp_path / "mount") as filesystem, site.library() as library:
        for old, new in [("lib", "away"), ("away", "lib")] * 2:
            shell(f"test -d p/{old}; test ! -e p/{new}", tmp_path / "mount")
            library.rename(f"p.zip/{old}", f"p.zip/{new}")
            filesystem.catch_up()


@pytest.mark.usefixtures("_either_kernel")
def test_a_working_directory_in_a_new_zip_keeps_its_path(site, tmp_path):
    with served(site.view, tmp_path / "mount"):
        shell("ls", tmp_path / "mount")
        site.entries[b"new.zip"] = Folder(backing=b"p.zip", alias=True)
        shown = shell("cd new.zip; sleep 0.1; /bin/pwd", tmp_path / "mount").stdout
    assert shown == f"{tmp_path}/mount/new.zip\n"


def test_a_link_out_of_a_passthrough_is_as_long_as_its_size(site, tmp_path):
    (site.source / "up").symlink_to("../cache")
    with served(site.view, tmp_path / "mount"):
        shown = shell("readlink source/up; stat -c %s source/up", tmp_path / "mount").stdout
    assert shown.split() == [str(site.cache), str(len(bytes(site.cache)))]
