import json
from pathlib import Path

from zipoverlay.layouts.entries import Folder, Text
from zipoverlay.view.project import plain_view, project_view
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project


def test_plain_view():
    assert plain_view([b"a.zip"]) == Folder({b"a.zip": Folder(backing=b"a.zip")})


def test_listings_show_each_zip_once_and_only_to_those_who_ask(sample):
    manifest = Project.find(sample.root).read_manifest()
    view = project_view(manifest)
    assert view.entries.keys() - view.unlisted == {b".gitignore", b"node_modules"}
    assert view.entries[b".gitignore"] == Text(b"*\n", 0o444)
    packages = view.entries[b".packages"]
    listed = {k: v.backing for k, v in packages.entries.items() if k not in packages.unlisted}
    assert listed == {name[:-4]: name for name in manifest.archives}


def test_links_are_named_for_people(sample):
    view = project_view(Project.find(sample.root).read_manifest())
    names = set(view.entries[b"node_modules"].entries)
    assert names == set(b"@scope named.zip packed patched plain plain@2.0.0-rc.1 plugin".split())


def test_versions_that_do_not_tell_packages_apart_get_a_hash():
    references = ["npm:1.0.0", "patch:a#x::version=1.0.0", "file:a.tgz", "npm:2.0.0"]
    slugs = [Locator("a", reference).slug for reference in references]

    def fields(location):
        return {"packageLocation": location, "packageDependencies": [], "linkType": "HARD"}

    zipped = [fields(f"./{slug}-8.zip/node_modules/a/") for slug in slugs]
    state = {
        "dependencyTreeRoots": [{"name": "top", "reference": "workspace:."}],
        "packageRegistryData": [
            ["top", [["workspace:.", fields("./")]]],
            ["a", list(zip(references, zipped, strict=True))],
        ],
    }
    view = project_view(Manifest(Path("/app"), json.dumps(state).encode()))
    assert [name.decode() for name in view.entries[b"node_modules"].entries] == [
        f"a@1.0.0-{slugs[0][-10:]}",
        f"a@1.0.0-{slugs[1][-10:]}",
        f"a@{slugs[2][-10:]}",
        "a@2.0.0",
    ]


def test_a_damaged_manifest_gives_an_empty_view():
    view = project_view(Manifest(Path("/app"), b"<<<<<<< ours"))
    assert list(view.entries[b"node_modules"].entries) == []
    assert list(view.entries[b".packages"].entries) == [b"__virtual__"]
