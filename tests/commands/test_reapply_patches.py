"""`reapply` from a patch file that an upgrade has left unused."""

import json
import random
import shutil

import pytest

from tests.support.patches import git
from tests.support.upgrades import numbered, outcomes, site_fixture  # noqa: F401

with_and_without_mirror = pytest.mark.parametrize("mirror", [True, False], ids=["mirror", "alone"])


def commit_patch(site, old, edits, new, *, mirror=False):
    """As a teammate has it: the patch, and no overlay."""
    site.publish("1.0.0", old)
    site.publish("2.0.0", new)
    site.install("1.0.0")
    site.edit(edits)
    site.run("patch", "dep")
    shutil.rmtree(site.overlay)
    if mirror:
        site.write_zip(
            "1.0.0", site.root.parent / "home/.yarn/berry/cache" / site.zip_name("1.0.0")
        )
    site.install("2.0.0")
    (path,) = site.root.glob(".yarn/patches/*")
    return path


@with_and_without_mirror
def test_a_patch_that_no_longer_fits(site, mirror):
    crlf = numbered().replace("\n", "\r\n")
    commit_patch(
        site,
        dict.fromkeys(("near", "clash", "fixed", "lost"), numbered())
        | {"gone": "x\n", "logo": b"\0", "lib/m": numbered(9), "dos": crlf, "tail": "a\nb"},
        dict.fromkeys(("near", "clash", "fixed", "lost"), numbered(l9="mine"))
        | {"gone": None, "logo": None, "lib/m": numbered(9, l4="mine"), "new file": "new\n"}
        | {"dos": crlf.replace("line 9", "mine"), "tail": "a\nb\nc"},
        {"near": "top\n" * 40 + numbered(l7="theirs\nand more"), "clash": numbered(l9="theirs")}
        | {"fixed": numbered(l0="x", l9="mine"), "gone": "x\n", "logo": b"\0", "tail": "0\na\nb"}
        | {"src/m": numbered(9), "dos": crlf.replace("line 7", "theirs")},
        mirror=mirror,
    )
    said = outcomes(site.run("reapply", status=1))

    files = site.files()
    assert files.pop("lost", None) == (numbered(l9="mine") if mirror else None)
    assert files.pop("dos").replace("\r\n", "\n") == numbered(l7="theirs", l9="mine")
    marked = "<<<<<<< dep@2.0.0\ntheirs\n=======\nmine\n>>>>>>> your changes (dep@1.0.0)"
    assert files == {
        "near": "top\n" * 40 + numbered(l7="theirs\nand more", l9="mine"),
        "clash": numbered(l9=marked),
        "fixed": numbered(l0="x", l9="mine"),
        "src/m": numbered(9, l4="mine"),
        "tail": "0\na\nb\nc",
        "new file": "new\n",
    }
    assert (said["fixed"], said["lost"], said["gone"]) == ("adopted", "conflict", "deleted")
    site.edit({"clash": "both\n"})
    site.run("reapply", "dep", "--resolved", "lost")
    assert "nothing" in site.run("reapply")


def test_a_resolution_that_an_upgrade_left_behind_is_no_failure(site):
    commit_patch(site, {"a": numbered()}, {"a": numbered(l9="mine")}, {"a": numbered(l1="new")})
    (patch,) = site.root.glob(".yarn/patches/*")
    stale = {"dep@npm:1.0.0": f"patch:dep@npm%3A1.0.0#~/.yarn/patches/{patch.name}"}
    (site.root / "package.json").write_text(json.dumps({"resolutions": stale}))
    assert outcomes(site.run("reapply")) == {"a": "merged"}


def test_a_hunk_that_fits_nowhere_is_a_conflict(site):
    commit_patch(site, {"a": numbered()}, {"a": numbered(l9="mine")}, {"a": "all\nnew\n"})
    site.run("reapply", status=1)
    assert all(text in site.files()["a"] for text in ("all\nnew\n", "<<<<<<<", "\nmine\n"))


def test_without_the_old_zip_a_clean_merge_is_gits(site, tmp_path):
    rng, old, mine, new = random.Random(7), {}, {}, {}

    def variant(mark):
        lines = numbered(60).splitlines(keepends=True)
        for n in range(rng.randint(1, 4)):
            at = rng.randrange(len(lines))
            lines[at : at + rng.choice([0, 1, 2])] = [f"{mark} {n}\n"] * rng.choice([1, 3])
        return "".join(lines)

    for name in map(str, range(80)):
        old[name], mine[name], new[name] = numbered(60), variant("mine"), variant("theirs")
    commit_patch(site, old, mine, new)
    said, files = outcomes(site.run("reapply", status=1)), site.files()

    for name in old:
        for side, texts in (("base", old), ("ours", new), ("theirs", mine)):
            (tmp_path / side).write_text(texts[name])
        expected = git(tmp_path, "merge-file", "-p", "ours", "base", "theirs")
        assert (said.get(name) == "conflict") == bool(expected.returncode), name
        assert expected.returncode or files[name] == expected.stdout.decode(), name


def test_any_file_can_be_named_and_a_bad_one_changes_nothing(site):
    path = commit_patch(site, {"a": numbered()}, {"a": numbered(l9="mine")}, {"a": numbered(21)})
    good = path.read_bytes()
    path.unlink()
    for bad in (b"", b"hello\n", good[:-20], good.replace(b"/a", b"/../a")):
        (site.root / "fix.diff").write_bytes(bad)
        assert "not a patch" in site.run("reapply", "dep", "--from", "fix.diff", status=1)
    assert "neither" in site.run("reapply", "dep", "--from", "missing.diff", status=1)
    assert site.status() == {}

    (site.root / "fix.diff").write_bytes(b"\xef\xbb\xbf" + good.replace(b"\n", b"\r\n"))
    site.run("reapply", "dep", "--from", "fix.diff")
    assert site.files() == {"a": numbered(21, l9="mine")}
