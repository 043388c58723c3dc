"""`reapply` from the overlay: what it makes of each kind of change."""

import itertools
import os
import shutil

import pytest

from tests.server.sample import snapshot
from tests.support.inspecting import unapplied_warning
from tests.support.upgrades import numbered, outcomes, site_fixture  # noqa: F401
from tests.support.zips import File, Symlink
from zipoverlay import vfs
from zipoverlay.commands import merging
from zipoverlay.server.plan import Options, project_plan
from zipoverlay.yarn.project import Project


def upgrade(site, old, edits, new):
    site.publish("1.0.0", old)
    site.publish("2.0.0", new)
    site.install("1.0.0")
    site.edit(edits)
    site.install("2.0.0")


def warning(site):
    return unapplied_warning(project_plan(Project.find(site.root), Options(str(site.overlay))))


def test_every_kind_of_change_is_carried_over(site):
    same = {"bin.js": "bin\n", "gone.js": "gone\n", "old/a": "a\n", "old/b/c": "c\n", "swap": "s\n"}
    site.publish(
        "1.0.0",
        same
        | {"index.js": numbered(), "lib/moved.js": "moved\n", "lib/both.js": numbered(30)}
        | {"fixed.js": "bug\n", "half.js": numbered(), "dropped.js": "x\n", "logo.png": b"\0old"},
    )
    site.publish(
        "2.0.0",
        same
        | {"index.js": numbered(l1="theirs"), "src/renamed.js": "moved\n", "logo.png": b"\0old"}
        | {"src/both.cjs": numbered(30, l2="theirs"), "fixed.js": "fix\n", "new.js": "same\n"}
        | {"half.js": numbered(l2="one")},
    )
    site.install("1.0.0")
    site.edit(
        {"index.js": numbered(l9="mine"), "lib/moved.js": "moved, edited\n", "fixed.js": "fix\n"}
        | {"lib/both.js": numbered(30, l20="mine"), "half.js": numbered(l2="one", l9="two")}
        | dict.fromkeys(("gone.js", "dropped.js", "old/a", "old/b/c", "swap"))
        | {"swap/inner": "inner\n", "naïve dir/n.js": "n\n", "new.js": "same\n"}
        | {"logo.png": b"\0new", ".cache/x": "x", "lib/.cache/y": "y", ".index.js.swp": "z"}
    )
    with site.package() as top:
        (top / "bin.js").chmod(0o755)
        (top / "link").symlink_to("./index.js")
        (top / "empty").mkdir()
        for folder in ("old/b", "old"):
            (top / folder).rmdir()
    site.install("2.0.0")
    old_layer = snapshot(site.overlay / site.zip_name("1.0.0"))
    assert "zipoverlay reapply" in warning(site) and "zipoverlay reapply" in site.run("status")

    before = snapshot(site.root)
    foretold = site.run("reapply", "--dry-run")
    assert snapshot(site.root) == before
    printed = site.run("reapply")

    assert printed == foretold.replace("Would carry", "Carried")
    assert site.files() == {
        "index.js": numbered(l1="theirs", l9="mine"),
        "link": numbered(l1="theirs", l9="mine"),
        "src/renamed.js": "moved, edited\n",
        "src/both.cjs": numbered(30, l2="theirs", l20="mine"),
        "half.js": numbered(l2="one", l9="two"),
        "bin.js": "bin\n",
        "fixed.js": "fix\n",
        "new.js": "same\n",
        "logo.png": "\0new",
        "swap/inner": "inner\n",
        "naïve dir/n.js": "n\n",
    }
    with site.package() as top:
        assert (top / "empty").is_dir() and not (top / "old").exists()
    assert site.mode("bin.js") == 0o755
    said = outcomes(printed)
    assert [name for name in said if said[name] == "adopted"] == [
        "dropped.js",
        "fixed.js",
        "new.js",
    ]
    assert {name for name in said if said[name] == "left"} == {
        ".cache/",
        "lib/.cache/",
        ".index.js.swp",
    }
    assert "(was lib/moved.js)" in printed and "has 1 of its changes already" in printed
    assert snapshot(site.overlay / site.zip_name("1.0.0")) == old_layer
    assert list(site.status()) == ["dep"] and warning(site) is None
    assert "nothing to carry over" in site.run("reapply")


def test_a_move_is_followed_to_its_one_best_match(site):
    changed, further = numbered(l1="x"), numbered(l1="x", l2="y", l3="z")
    upgrade(
        site,
        {"lib/cjs/a": "a\n", "lib/b.js": numbered(), "lib/c": "c\n"},
        {"lib/cjs/a": "A\n", "lib/b.js": numbered(l9="B"), "lib/c": "C\n"},
        {"out/cjs/a": "a\n", "out/esm/a": "a\n", "cjs/b.js": changed, "esm/b.js": further}
        | {"one/c": "c\n", "two/c": "c\n"},
    )
    said = outcomes(site.run("reapply", status=1))
    assert said == {"out/cjs/a": "merged", "cjs/b.js": "merged", "lib/c": "conflict"}


def test_a_text_conflict_lasts_until_its_markers_are_gone(site):
    upgrade(site, {"a.js": "old\n"}, {"a.js": "mine\n", "b.js": "b\n"}, {"a.js": "theirs\n"})
    site.run("reapply", "-n", status=1)
    assert outcomes(site.run("reapply", status=1)) == {"a.js": "conflict", "b.js": "added"}
    marked = "<<<<<<< dep@2.0.0\ntheirs\n=======\nmine\n>>>>>>> your changes (dep@1.0.0)\n"
    assert site.files() == {"a.js": marked, "b.js": "b\n"}

    site.edit({"a.js": "// half way\n" + marked})
    assert "conflict  a.js" in site.run("status") and "a.js" in site.run("reapply", status=1)
    assert "unresolved conflicts in a.js" in site.run("patch", "dep", "b.js", status=1)
    assert "markers" in site.run("reapply", "dep", "--resolved", "a.js", status=1)
    assert "unresolved conflicts" in site.run("gc", "--force")
    assert "+mine" in site.run("diff", "dep@1.0.0")

    site.edit({"a.js": "both\n"})
    assert site.status()["dep"]["conflicts"] == []
    site.run("reapply")
    site.run("patch", "dep")
    assert site.files()["a.js"] == "both\n" and "Deleted" in site.run("gc", "--force")


def test_conflicts_without_markers_are_named_and_can_be_resolved_in_each_way(site):
    upgrade(
        site,
        {"bin": b"\0a", "edited": "old\n", "deleted": "old\n", "kept": b"\0a"},
        {"bin": b"\0b", "edited": "mine\n", "deleted": None, "kept": b"\0b", "way/x": "x"},
        {"bin": b"\0c", "deleted": "theirs\n", "kept": b"\0c", "way": Symlink("..")},
    )
    printed = site.run("reapply", status=1)

    def conflicts():
        return {each["path"]: each["kind"] for each in site.status()["dep"]["conflicts"]}

    assert conflicts() == {
        "bin": "binary",
        "kept": "binary",
        "edited": "deleted-upstream",
        "deleted": "deleted-here",
        "way/x": "obstructed",
    }
    assert f"Your side is in .yarn/overlay/{site.zip_name('1.0.0')}" in printed
    assert site.files() == {"bin": "\0c", "kept": "\0c", "edited": "mine\n", "deleted": "theirs\n"}

    site.edit({"bin": b"\0b", "deleted": None})
    site.run("reset", "dep", "kept", "way/x")
    assert conflicts() == {"edited": "deleted-upstream"}
    site.run("reapply", "dep", "--resolved", "bin", status=1)
    site.run("reapply", "dep", "--resolved", "edited")
    assert conflicts() == {} and site.files() == {"bin": "\0b", "kept": "\0c", "edited": "mine\n"}


def test_changes_to_the_new_version_stay_and_a_reset_starts_over(site):
    upgrade(site, {"a": numbered()}, {"a": numbered(l3="old")}, {"a": File(numbered(), 0o755)})
    site.edit({"a": numbered(l15="new")})
    site.run("reapply", "dep")
    assert site.files() == {"a": numbered(l3="old", l15="new")} and site.mode("a") == 0o755

    site.run("reset", "dep")
    assert list(site.status()) == ["dep@1.0.0"]
    site.run("reapply", "dep@1.0.0")
    assert site.files() == {"a": numbered(l3="old")}


def test_going_back_and_forth_between_versions(site):
    upgrade(site, {"a": numbered()}, {"a": numbered(l3="fix")}, {"a": numbered(l18="2")})
    site.publish("0.9.0", {"a": numbered(l18="0")})
    site.run("reapply")

    site.install("1.0.0")
    assert site.files() == {"a": numbered(l3="fix")}
    assert list(site.status()) == ["dep"] and warning(site) is None
    site.install("2.0.0")
    assert list(site.status()) == ["dep"] and "nothing" in site.run("reapply")

    site.edit({"b": "later\n"})
    site.install("1.0.0")
    assert outcomes(site.run("reapply")) == {"b": "added"}
    site.install("0.9.0")
    site.run("reapply")
    assert site.files() == {"a": numbered(l3="fix", l18="0"), "b": "later\n"}
    assert list(site.status()) == ["dep"]


def test_markers_are_never_carried_to_a_third_version(site):
    upgrade(site, {"a": "old\n"}, {"a": "mine\n", "b": "b\n"}, {"a": "theirs\n"})
    site.run("reapply", status=1)
    site.publish("3.0.0", {"a": "old\n"})
    site.install("3.0.0")
    assert "--from 1.0.0` or" in site.run("reapply", status=1)
    assert outcomes(site.run("reapply", "dep", "--from", "2.0.0")) == {"a": "left", "b": "added"}
    site.run("reapply")
    assert site.files() == {"a": "mine\n", "b": "b\n"} and list(site.status()) == ["dep"]


def test_a_version_that_holds_only_a_cache_is_not_asked_about(site):
    upgrade(site, {"a": "a\n"}, {".cache/x": "x"}, {"a": "a\n"})
    site.edit({"a": "fix\n"})
    site.publish("3.0.0", {"a": "a\n"})
    site.install("3.0.0")
    assert outcomes(site.run("reapply")) == {".cache/": "left", "a": "merged"}
    assert list(site.status()) == ["dep"]


def test_with_two_versions_installed_it_asks_which(site):
    upgrade(site, {"a": numbered()}, {"a": numbered(l3="fix")}, {"a": numbered(l18="2")})
    site.publish("3.0.0", {"a": numbered(l18="3")})
    site.install("2.0.0", newest="3.0.0")
    for arguments in ((), ("dep",)):
        asked = site.run("reapply", *arguments, status=1)
        assert "`zipoverlay reapply dep@2.0.0` or `zipoverlay reapply dep@3.0.0`" in asked

    site.run("reapply", "newest")
    assert site.files("newest") == {"a": numbered(l3="fix", l18="3")}
    assert site.files() == {"a": numbered(l18="2")}
    site.run("reapply", "dep@2.0.0")
    assert site.files() == {"a": numbered(l3="fix", l18="2")}


def test_the_old_version_may_still_be_installed(site):
    upgrade(site, {"a": numbered()}, {"a": numbered(l3="fix")}, {"a": numbered(l18="2")})
    site.install("2.0.0", legacy="1.0.0")
    assert "run `zipoverlay reapply dep@2.0.0`" in site.run("reapply")
    site.run("reapply", "dep@2.0.0")
    assert "nothing" in site.run("reapply")
    assert site.files() == {"a": numbered(l3="fix", l18="2")}
    assert site.files("legacy") == {"a": numbered(l3="fix")}


def test_a_zip_that_was_replaced_under_its_name(site):
    upgrade(site, {"a": numbered()}, {"a": numbered(l3="fix")}, {})
    site.publish("1.0.0", {"a": numbered(l18="republished")})
    site.install("1.0.0")
    assert "-line 3\n+fix\n" in site.run("diff", "dep") and "+fix" not in site.run("diff")
    assert outcomes(site.run("reapply", "-n")) == outcomes(site.run("reapply")) == {"a": "merged"}
    assert site.files() == {"a": numbered(l3="fix", l18="republished")}
    assert [each["applies"] for each in site.status().values()] == [True]


@pytest.mark.parametrize("where", ["mirror", "remote"])
def test_a_layer_with_no_base_finds_one(site, tmp_path, monkeypatch, where):
    upgrade(site, {"a": numbered()}, {"a": numbered(l3="fix")}, {"a": numbered(l18="2")})
    os.unlink(vfs.base_path(str(site.overlay / site.zip_name("1.0.0"))))
    folder = tmp_path / ("home/.yarn/berry/cache" if where == "mirror" else "remote")
    name = site.zip_name("1.0.0").rpartition("-")[0] + "-10c0.zip"
    site.write_zip("2.0.0", folder / name)
    if where == "remote":
        monkeypatch.setenv("ZIPOVERLAY_REMOTE", str(folder))
    for command in (["reapply"], ["diff", "dep@1.0.0"]):
        assert "in no cache" in site.run(*command, status=1)

    site.write_zip("1.0.0", folder / name)
    site.run("reapply")
    (folder / name).unlink()
    assert site.files() == {"a": numbered(l3="fix", l18="2")}
    assert "+fix" in site.run("diff", "dep@1.0.0") and len(os.listdir(site.cache)) == 1


def test_an_interruption_at_any_step_is_made_good(site, monkeypatch):
    upgrade(
        site,
        {"a": "old\n", "b": numbered(), "d/x": "x\n", "e": "e\n"},
        {"a": "mine\n", "b": numbered(l3="mine"), "c": "c\n", "d/x": None, "e": "mine\n"},
        {"a": "theirs\n", "b": numbered(l9="theirs"), "d/x": "x\n"},
    )
    site.edit({"b": numbered(l9="theirs", l15="newer")})
    shutil.copytree(site.overlay, saved := site.root / "saved")
    site.run("reapply", status=1)
    expected = site.files(), site.status()

    class Killed(BaseException):
        pass

    def dying(real, steps):
        def call(*arguments):
            if not next(steps):
                raise Killed
            return real(*arguments)

        return call

    for survived in itertools.count():
        shutil.rmtree(site.overlay)
        shutil.copytree(saved, site.overlay)
        steps = itertools.count(survived, -1)
        with monkeypatch.context() as patched:
            patched.setattr(merging, "write_notes", dying(merging.write_notes, steps))
            patched.setattr(merging, "_state", dying(merging._state, steps))
            try:
                site.run("reapply", status=1)
                break
            except Killed:
                pass
        site.run("reapply", status=1)
        assert (site.files(), site.status()) == expected
    assert survived == 7


def test_a_file_that_is_edited_meanwhile_is_not_written_over(site, monkeypatch):
    upgrade(site, {"a": numbered()}, {"a": numbered(l3="fix")}, {"a": numbered(l18="2")})

    def late(*arguments, real=merging.carry_out):
        site.edit({"a": numbered(l9="late", l18="2")})
        real(*arguments)

    with monkeypatch.context() as patched:
        patched.setattr(merging, "carry_out", late)
        assert "has just been changed" in site.run("reapply", status=1)
    site.run("reapply")
    assert site.files() == {"a": numbered(l3="fix", l9="late", l18="2")}


@pytest.mark.parametrize("notes", ["", "[]", '{"conflicts": [1]}', '{"carried": 3}'])
def test_damaged_notes_count_as_none(site, notes):
    upgrade(site, {"a": numbered()}, {"a": numbered(l3="fix")}, {"a": numbered(l18="2")})
    site.run("reapply")
    with open(vfs.notes_path(str(site.overlay / site.zip_name("2.0.0"))), "w") as file:
        file.write(notes)
    assert outcomes(site.run("reapply")) == {"a": "present"}
    assert site.files() == {"a": numbered(l3="fix", l18="2")}


def test_an_old_version_answers_to_its_alias(site):
    site.publish("1.0.0", {"a": numbered()})
    site.publish("2.0.0", {"a": numbered(l9="new")})
    site.install("1.0.0", nick="1.0.0")
    site.edit({"a": numbered(l1="mine")})
    site.install("2.0.0", nick="2.0.0")
    assert "+mine" in site.run("diff", "nick@1.0.0")
    assert outcomes(site.run("reapply", "nick@1.0.0")) == {"a": "merged"}
