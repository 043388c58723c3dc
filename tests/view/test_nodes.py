"""What each kind of node does, with no mount."""

import errno
import os
import stat

import pytest

from tests.support.needs import need
from zipoverlay.errors import ZipOverlayError
from zipoverlay.view import ROOT, Folder, Link, Text, walk

FILE = stat.S_IFREG | 0o644
writable = pytest.mark.parametrize("place", ["p", "alias/lib", "later", "source", "unplugged"])


def error_of(site, operation, *arguments):
    with pytest.raises(OSError, match=r"\[Errno") as caught:
        site.run(operation, *arguments)
    return caught.value.errno


@writable
def test_every_kind_of_folder_takes_the_same_changes(site, place):
    top, before = site.hold(place), site.files(place)
    folder, _ = site.run(top.mkdir, b"new", 0o755)
    file, _ = site.run(folder.mknod, b"draft", FILE)
    assert site.run(file.write, b"one two", 0) == 7
    site.run(file.truncate, 3)
    assert site.run(file.append, b"!") == (1, 4)
    site.run(folder.rename, b"draft", folder, b"final")
    site.run(folder.link, b"twin", file)
    site.run(lambda: site.hold(f"{place}/new/twin").set_attributes(0o700, None, None))
    link, _ = site.run(folder.symlink, b"pointer", b"final")
    assert site.run(link.readlink) == b"final"
    assert site.run(site.hold(f"{place}/new/final").attributes).mode == stat.S_IFREG | 0o700
    assert site.files(place) == before | {"new/final": b"one!", "new/twin": b"one!"}
    for name in site.run(folder.names):
        site.run(folder.unlink, name)
    site.run(top.rmdir, b"new")
    assert site.files(place) == before
    assert site.run(file.read, 0, 10) == b"one!"


@writable
def test_held_nodes_follow_the_rename_of_a_folder_above_them(site, place):
    top = site.hold(place)
    outer, _ = site.run(top.mkdir, b"old", 0o755)
    inner, _ = site.run(outer.mkdir, b"inner", 0o755)
    file, _ = site.run(inner.mknod, b"first", FILE)
    site.run(top.rename, b"old", top, b"new")
    site.run(top.mkdir, b"old", 0o755)
    site.run(file.write, b"late", 0)
    site.run(inner.mknod, b"second", FILE)
    assert site.files(f"{place}/new") == {"inner/first": b"late", "inner/second": b""}
    assert site.files(f"{place}/old") == {}


@writable
@pytest.mark.parametrize("data", [b"whole", lambda: (b"who", b"le")])
def test_store_makes_or_replaces_a_file(site, place, data):
    folder = site.hold(place)
    site.run(folder.symlink, b"was-link", b"nowhere")
    for name in (b"new", b"new", b"was-link", b"index.js"):
        site.run(folder.store, name, data, 0o750, 10**18)
        entry = site.run(folder.entry, name)
        assert (entry.attributes.mode, entry.attributes.mtime_ns) == (stat.S_IFREG | 0o750, 10**18)
        assert b"".join(entry.node.chunks()) == b"whole"
    site.run(folder.mkdir, b"folder", 0o755)
    assert error_of(site, folder.store, b"folder", data, 0o644) == errno.EISDIR


def test_a_walk_is_sorted_says_where_things_are_and_keeps_no_hold(site):
    members = dict(walk(site.view, site.view.root, keep=lambda path, _: b"/lib" not in path))
    assert [path.decode() for path in members] == [
        *("", "alias", "alias/index.js", "later", "later/fixed", "link", "p", "p/index.js"),
        *("source", "unplugged", "unplugged/built.node"),
    ]
    nodes = {path: entry.node for path, entry in members.items()}
    assert nodes[b"alias/index.js"].tree_path == b"p.zip/index.js"
    assert nodes[b"unplugged/built.node"].real_path == bytes(site.unplugged / "built.node")
    assert nodes[b"link"].spec == Link(b"p/index.js")
    for node in nodes.values():
        if node.id != ROOT:
            with pytest.raises(KeyError):
                site.view.node(node.id)


def test_a_stamp_changes_with_the_content(site):
    def stamp():
        return site.run(site.hold("p").entry, b"index.js").node.stamp()

    before = stamp()
    assert stamp() == before
    site.run(site.hold("p/index.js").write, b"Z", 0)
    assert stamp() != before


def test_an_id_lasts_until_the_last_hold_is_given_back(site):
    for path in ("p/index.js", "p/lib", "link", "source/lib/own.js"):
        node = site.hold(path)
        assert site.hold(path).id == node.id
        assert not site.run(node.forget)
        assert site.run(site.view.node(node.id).forget)
        with pytest.raises(KeyError):
            site.view.node(node.id)


def test_aliases_share_their_files_but_not_their_folders(site):
    own, alias = site.hold("p/lib"), site.hold("alias/lib")
    assert site.hold("p/lib/a.js").id == site.hold("alias/lib/a.js").id
    assert set(own.aliases()) == {own, alias}
    assert site.run(own.attributes).number != site.run(alias.attributes).number


def test_unlisted_names_resolve_and_masked_ones_do_not(site):
    (site.source / "mount").mkdir()
    (site.source / "lib/node_modules").symlink_to("../mount/node_modules")
    assert b"alias" not in site.run(site.view.root.listed_names)
    assert site.hold("alias") is not None
    assert site.files("source") == {"lib/own.js": b"own"}
    assert [site.hold(f"source/{n}") for n in ("secret", "mount", "lib/node_modules")] == [None] * 3


def test_generated_entries_and_the_users_sources_cannot_be_deleted(site):
    root, later, source = site.view.root, site.hold("later"), site.hold("source/lib")
    assert error_of(site, root.unlink, b"link") == errno.EROFS
    assert error_of(site, root.mkdir, b"new", 0o755) == errno.EROFS
    assert error_of(site, later.unlink, b"fixed") == errno.EROFS
    assert error_of(site, site.hold("later/fixed").write, b"x", 0) == errno.EROFS
    assert error_of(site, source.unlink, b"own.js") == errno.EROFS
    site.run(site.hold("unplugged").unlink, b"built.node")
    assert os.listdir(site.unplugged) == []


def test_nothing_moves_between_a_package_and_a_real_folder(site):
    package, real = site.hold("p"), site.hold("unplugged")
    assert error_of(site, package.rename, b"index.js", real, b"x") == errno.EXDEV
    assert error_of(site, real.rename, b"built.node", package, b"x") == errno.EXDEV
    assert error_of(site, real.link, b"x", site.hold("p/index.js")) == errno.EXDEV
    assert error_of(site, package.link, b"x", site.hold("unplugged/built.node")) == errno.EXDEV


def test_a_real_file_that_an_editor_replaces_gets_a_new_node(site):
    old = site.hold("source/lib/own.js")
    old.prepare_open()
    (site.source / "saved").write_bytes(b"edited")
    (site.source / "saved").replace(site.source / "lib/own.js")
    assert site.hold("source/lib/own.js").id != old.id
    assert (site.read("source/lib/own.js"), site.run(old.read, 0, 9)) == (b"edited", b"own")
    assert not old.cacheable
    site.run(old.forget)


def test_a_link_that_climbs_out_of_a_real_folder_leads_to_the_real_place(site):
    (site.source / "lib/in").symlink_to("../lib/own.js")
    (site.source / "lib/out").symlink_to("../../unplugged")
    assert site.run(site.hold("source/lib/in").readlink) == b"../lib/own.js"
    assert site.run(site.hold("source/lib/out").readlink) == bytes(site.unplugged)
    assert site.hold("source/lib/out").link_text() == b"../../unplugged"


def test_the_listener_hears_of_other_processes_changes(site):
    own, alias, file = site.hold("p/lib"), site.hold("alias/lib"), site.hold("p/index.js")
    later = site.hold("later")
    assert site.run(later.names) == [b"fixed"]
    with site.library() as fs:
        fs.write_bytes("p.zip/lib/new.js", b"")
        fs.write_bytes("p.zip/index.js", b"edited")
        fs.mkdir("p.zip/made")
        site.view.catch_up()
        fs.mkdir("p.zip/made/later")
    site.view.catch_up()
    assert {(own.id, b"new.js"), (alias.id, b"new.js"), (ROOT, b"later")} <= set(site.heard.entries)
    assert file.id in site.heard.contents
    assert site.run(file.read, 0, 9) == b"edited"


def test_a_refresh_replaces_only_what_changed(site):
    package, link = site.hold("p"), site.hold("link")
    site.entries |= {b"link": Link(b"elsewhere"), b"added": Text(b"")}
    del site.entries[b"source"]
    site.view.refresh()
    assert sorted(site.heard.entries) == [(ROOT, n) for n in (b"added", b"link", b"source")]
    assert site.hold("p") is package
    assert (site.hold("link").readlink(), link.readlink()) == (b"elsewhere", b"p/index.js")


def test_a_walk_names_a_missing_zip(site):
    with pytest.raises(ZipOverlayError, match=r"gone\.zip is missing"):
        site.view.children(site.view.folder(Folder(backing=b"gone.zip")))


@pytest.mark.parametrize("call", ["mknod", "link"])
def test_a_package_whose_zip_has_gone_takes_new_files_in_its_placeholder(site, tmp_path, call):
    need("linux")
    covered = tmp_path / "node_modules"
    (covered / "gone").mkdir(parents=True)
    (covered / "twin").write_bytes(b"")
    fd = os.open(covered, os.O_RDONLY)
    try:
        top = site.view.cover(str(covered), fd, None)
        site.run(top.show, {b"gone": Folder(backing=b"gone.zip/node_modules/gone")})
        package, twin = (site.run(top.lookup, name)[0] for name in (b"gone", b"twin"))
        made, _ = site.run(getattr(package, call), b"new", twin if call == "link" else FILE)
        site.run(made.forget)
    finally:
        os.close(fd)
    assert (covered / "gone/new").is_file()
