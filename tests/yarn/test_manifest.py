import json
import os
import zipfile
from pathlib import Path

import pytest

from zipoverlay.node.manifest import _with_new_locations
from zipoverlay.yarn.manifest import Manifest, resolve_virtual, tree_path
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.redirection import restore

ROOT = Path("/srv/app")


def as_json(locations):
    rows = [[f"p{i}", [["npm:1", {"packageLocation": at}]]] for i, at in enumerate(locations)]
    return json.dumps({"packageRegistryData": rows}, indent=2, ensure_ascii=False)


def quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\\n") + "'"


WRAPPERS = {
    "data file": lambda text: text,
    "constant": lambda text: f"const RAW_RUNTIME_STATE =\n{quoted(text)};\n",
    "parse call": lambda text: f"hydrateRuntimeState(JSON.parse({quoted(text)}), {{basePath}});",
}


@pytest.fixture(params=[(form, end) for form in WRAPPERS for end in ("\n", "\r\n")], ids=repr)
def spell(request):
    form, line_end = request.param
    return lambda *locations: WRAPPERS[form](as_json(locations)).replace("\n", line_end).encode()


def test_only_locations_in_zips_lie_in_the_view(spell):
    untouched = ["./", "./lib.zip/", "./.yarn/unplugged/u/node_modules/u.zip/"]
    manifest = Manifest(
        ROOT,
        spell(
            *untouched,
            "./.yarn/cache/a.zip/node_modules/a/",
            "./.yarn/__virtual__/b-virtual-0f/2/x.zip/b.zip/node_modules/b/",
            "./.yarn/__virtual__/c-virtual-1e/0/cache/c.zip/node_modules/@s/c/",
        ),
    )
    assert manifest.archives == {
        b"a.zip": "/srv/app/.yarn/cache/a.zip",
        b"b.zip": "/srv/x.zip/b.zip",
        b"c.zip": "/srv/app/.yarn/cache/c.zip",
    }
    assert manifest.virtuals == {b"b-virtual-0f": b"b.zip", b"c-virtual-1e": b"c.zip"}
    assert [manifest.in_view.get(location) for location in manifest.locations.values()] == [
        *[None] * len(untouched),
        b"a/node_modules/a/",
        b"__virtual__/b-virtual-0f/0/b/node_modules/b/",
        b"__virtual__/c-virtual-1e/0/c/node_modules/@s/c/",
    ]


@pytest.mark.parametrize("odd", ["a b", "it's", '"q"', "é", "back\\", "\\'", '\\"', "}'", "\t"])
def test_escaped_characters_are_understood_and_kept(spell, odd):
    manifest = Manifest(ROOT, spell(f"../{odd}/{odd}.zip/node_modules/{odd}/"))
    assert manifest.archives == {f"{odd}.zip".encode(): f"/srv/{odd}/{odd}.zip"}
    moved = Manifest(ROOT, _with_new_locations(manifest, "./view/", None))
    assert restore(moved.data) == manifest.data
    ((_, ((_, fields),)),) = json.loads(moved.state_json())["packageRegistryData"]
    assert fields["packageLocation"] == f"./view/.packages/{odd}/node_modules/{odd}/"
    assert json.loads(manifest.state_json()) == json.loads(
        as_json([f"../{odd}/{odd}.zip/node_modules/{odd}/"])
    )


def test_a_cut_off_manifest_is_incomplete(spell):
    whole = spell("./a.zip/node_modules/a/", "./b.zip/node_modules/b/")
    cut = whole[: whole.index(b"b.zip")]
    assert not Manifest(ROOT, cut).is_complete


@pytest.mark.parametrize(
    "data", [b"", b"\xff\0", b"{", b"// nothing", rb'{"packageLocation": "\q/a.zip/node_modules/"}']
)
def test_other_data_names_no_zip(data):
    manifest = Manifest(ROOT, data)
    assert (manifest.archives, manifest.virtuals) == ({}, {})


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/p/.yarn/view/.packages/x/a/b", b"x.zip/a/b"),
        ("/p/.yarn/view/.packages/x", b"x.zip"),
        ("/p/.yarn/view/.packages/x/a/__virtual__", b"x.zip/a/__virtual__"),
        ("/p/.yarn/view/.packages/__virtual__/x-virtual-0a/0/x/é", "x.zip/é".encode()),
        ("/p/.yarn/__virtual__/x-virtual-0a/0/view/.packages/x/a", b"x.zip/a"),
        ("/p/.yarn/view/.packages/__virtual__/x-virtual-0a/0", None),
        ("/p/.yarn/view/.packages/__virtual__/x-virtual-0a/1/x", None),
        ("/p/.yarn/view/.packages", None),
        ("/p/.yarn/view/node_modules/x", None),
        ("/p/.yarn/cache/x.zip/a", None),
    ],
)
@pytest.mark.parametrize("view", ["/p/.yarn/view", None])
def test_tree_path(path, view, expected):
    assert tree_path(path, view) == expected


def test_tree_path_refuses_another_projects_view():
    assert tree_path("/other/p/.yarn/view/.packages/x/a", "/p/.yarn/view") is None


def test_resolve_virtual_agrees_with_yarn(make_project):
    paths = [
        f"/a/b/__virtual__{tail}"
        for tail in [
            *("", "x/y", "/not-hex/0/c", "/x-0f", "/x-0f/0", "/x-0f/one/c", "/0f/1/c/d"),
            *("/x-0f/9/c", "/x-0f/0/c/__virtual__/y-1e/1/d"),
        ]
    ]
    script = (
        "JSON.stringify(process.argv.slice(1).map(p => require('pnpapi').resolveVirtual(p)||p))"
    )
    output = make_project({}).run("node", "-r", "./.pnp.cjs", "-p", script, *paths).stdout
    assert [resolve_virtual(path) for path in paths] == json.loads(output)


def test_real_manifest_names_the_zips_in_the_cache(sample):
    project = Project.find(sample.root)
    manifest = project.read_manifest()
    assert len(manifest.archives) == 7
    for name, path in manifest.archives.items():
        assert Path(path) == sample.cache / os.fsdecode(name)
        assert zipfile.is_zipfile(path)
    assert list(manifest.virtuals.values()) == [sample.zip_of("plugin").name.encode()] * 2
    assert project.cache_folder() == sample.cache
