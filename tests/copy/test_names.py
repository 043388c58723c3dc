"""Names that a disk takes for the same, or cannot have."""

import errno
import os

import pytest

from tests.support.copies import FILES, HOME, Site, content, package_spec
from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.view import Folder, Link

COMPOSED, DECOMPOSED = "caf\u00e9.js", "cafe\u0301.js"


@pytest.fixture
def folding_site(folding_path, monkeypatch):
    """That disk keeps whole seconds. To wait for none, every row is left for reading to check."""
    monkeypatch.setattr(system, "until_settled", lambda *times: 1e-9)
    site = Site(folding_path / "project")
    yield site
    site.close()


def test_of_two_spellings_one_is_shown_and_neither_is_lost(folding_site, told):
    site = folding_site
    pairs = {"README": "readme", COMPOSED: DECOMPOSED, "Docs/x": "docs/y"}
    site.pack("a", {"package.json": "{}"} | {name: name for name in (*pairs, *pairs.values())})
    original = site.stored()
    site.start().sync_to_overlay()
    shown = content(site.a)
    assert len(shown) == 5 and shown.items() <= original.items() and shown == content(site.twin)
    assert len(told) == 1 and "(and 5 more): this disk takes it for the same name" in told[0]
    assert site.stored() == original and not site.overlay.exists()

    first, second = ("README", "readme") if "README" in shown else ("readme", "README")
    (site.a / first).unlink()
    site.sync_to_overlay()
    assert site.stored().keys() == original.keys() - {first}
    assert (site.twin / second).read_text() == second


def test_a_change_of_spelling_goes_both_ways(folding_site, tmp_path, told):
    site = folding_site
    site.overlay = tmp_path / "overlay"
    site.start()
    for old, new in (("index.js", "Index.js"), ("lib", "LIB")):
        (site.a / old).rename(site.a / "between")
        (site.a / "between").rename(site.a / new)
    expected = content(site.a)
    with site.library() as fs:
        fs.rename(f"a.zip/{HOME}/run.sh", f"a.zip/{HOME}/RUN.sh")
    expected["RUN.sh"] = expected.pop("run.sh")
    site.sync_to_overlay()
    assert site.stored() == content(site.a) == content(site.twin) == expected and told == []


def test_an_overlay_from_a_disk_that_has_both_spellings_keeps_both(folding_site, tmp_path, told):
    site = folding_site
    site.overlay = tmp_path / "overlay"
    site.start()
    with site.library() as fs:
        fs.write_text(f"a.zip/{HOME}/INDEX.js", "other")
    site.copy.sync_from_overlay()
    (site.a / "index.js").write_text("edited")
    site.sync_to_overlay()
    stored = site.stored()
    assert (stored["index.js"][1], stored["INDEX.js"][1]) == (b"edited", b"other")
    assert len(told) == 1 and "INDEX.js (and 1 more): this disk takes it" in told[0]


def test_packages_that_differ_in_case_cost_a_link_but_never_share_a_folder(folding_site, told):
    site, top = folding_site, folding_site.spec.entries
    links = {b"JSONStream": Link(b"../.packages/a"), b"jsonstream": Link(b"../.packages/b")}
    site.spec = Folder({**top, b"node_modules": Folder(links)})
    site.start().start()
    assert os.readlink(site.folder / "node_modules/JSONStream") == "../.packages/a"
    assert len(told) == 2 and "left out" in told[0] and "jsonstream" in told[0]
    site.drop()
    assert site.set_aside() == {}

    site.spec = Folder({b"JSONStream": Folder(backing=b"a.zip"), b"jsonstream": top[b".packages"]})
    with pytest.raises(ZipOverlayError, match="jsonstream: this disk takes it for the same name"):
        site.start()
    site.sync_to_overlay()
    site.spec = package_spec("a")
    assert content(site.start().a) == site.stored() and not site.overlay.exists()
    assert site.set_aside() == {}


@pytest.mark.parametrize("code", [errno.EINVAL, errno.EILSEQ, errno.ENAMETOOLONG])
def test_a_name_that_the_disk_refuses_is_reported_and_is_no_deletion(
    new_site, told, monkeypatch, code
):
    """As Windows refuses `aux`, and APFS bytes that are not UTF-8."""

    def refusing(call):
        def refuse(*arguments):
            if any(isinstance(each, bytes) and b"/aux" in each for each in arguments):
                raise OSError(code, os.strerror(code))
            return call(*arguments)

        return refuse

    for name in (
        "create_file",
        "create_folder",
        "create_link",
        "create_folder_link",
        "move",
        "status",
    ):
        monkeypatch.setattr(system, name, refusing(getattr(system, name)))
    site = new_site
    site.pack("a", {**FILES, "aux.js": "file", "aux/inner": "inner"})
    site.spec = Folder({**site.spec.entries, b"node_modules": Folder({b"aux": Link(b"..")})})
    site.start()
    with site.library() as fs:
        fs.write_text(f"a.zip/{HOME}/lib/aux.txt", "added")
    expected = site.stored()
    (site.a / "run.sh").unlink()
    del expected["run.sh"]
    site.start().sync_to_overlay()
    assert site.stored() == expected and {"aux.js", "aux/inner", "lib/aux.txt"} < expected.keys()
    assert content(site.twin) == {
        path: each for path, each in expected.items() if "aux" not in path
    }
    assert len(told) == 4 and all(line.endswith("cannot have that name") for line in told)
    site.drop()
    assert not site.folder.exists() and site.stored() == expected
