"""`patch --save` for every way to name a dependency: a fresh clone must install the fix."""

import json

import pytest

from tests.support.patches import clone_and_install, edit, files_of, git
from tests.support.registry import pack
from zipoverlay.cli import output
from zipoverlay.commands.patch import patch

ORIGINAL = {"index.js": "original\n"}
NEW_FILE = "diff --git a/n b/n\nnew file mode 100644\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+n\n"


def source(name):
    return {"package.json": json.dumps({"name": name, "version": "1.0.0"}), **ORIGINAL}


def fix(project, routes, text):
    for route in routes:
        with edit(project, route, {"index.js": text}):
            pass
        list(patch(None, route.rpartition(">")[2], [], output.progress, save=True))


def add_git_dependency(project, folder):
    """Git takes the address for a folder, so nothing is served."""
    # With a lockfile of its own kind, Yarn packs the repository itself.
    files = {**source("bygit"), "yarn.lock": "__metadata:\n  version: 6\n"}
    project.write({f"{folder}/repo.git/{name}": text for name, text in files.items()})
    who = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in (["init", "-q"], ["add", "."], [*who, "commit", "-qm", "First"]):
        git(folder / "repo.git", *command).check_returncode()
    settings = f'[url "file://{folder}/"]\ninsteadOf = git://127.0.0.1/\n'
    project.write({"../home/.gitconfig": settings})
    return {"bygit": "git://127.0.0.1/repo.git"}


@pytest.mark.parametrize("yarn", [4, 3])
def test_every_protocol_and_binding(make_project, registry, tmp_path, monkeypatch, yarn):
    for name in ("tagged", "listed", "named", "prepatched", "byurl", "deepurl"):
        registry.publish(name, files=ORIGINAL)
    registry.publish("@house/private", files=ORIGINAL, tarball="/download/0a1b2c")
    registry.publish("deepprivate", files=ORIGINAL, tarball="/download/x?y=1&z=2")
    url = f"{registry.url}/{{0}}/-/{{0}}-1.0.0.tgz".format
    registry.publish("user", dependencies={"deepprivate": "^1.0.0", "deepurl": url("deepurl")})
    direct = {
        "tagged": "latest",
        "@house/private": "^1.0.0",
        "byurl": url("byurl"),
        "folder": "file:./folder",
        "tarball": "file:./tarball.tgz",
        "prepatched": "patch:prepatched@npm%3A1.0.0#./old.patch",
    }
    settings = {
        "approvedGitRepositories": ["**"],
        "catalog": {"listed": "^1.0.0"},
        "catalogs": {"group": {"named": "1.0.0"}},
    }
    project = make_project(
        {},
        {f"folder/{name}": text for name, text in source("folder").items()}
        | {f"app/near/{name}": text for name, text in source("near").items()}
        | {"tarball.tgz": pack(source("tarball")), "old.patch": NEW_FILE}
        | {"app/package.json": {"name": "app", "dependencies": {"near": "file:./near"}}},
        yarn=yarn,
        yarnrc=settings if yarn == 4 else {},
        install=False,
    )
    project.env["TMPDIR"] = str(tmp_path)
    if yarn == 4:
        direct |= {"listed": "catalog:", "named": "catalog:group"}
        direct |= add_git_dependency(project, tmp_path)
    top = {"name": "top", "workspaces": ["app"], "dependencies": direct | {"user": "1.0.0"}}
    project.write({"package.json": top})
    project.yarn("install")
    routes = [*direct, "user>deepprivate", "user>deepurl", "app>near"]

    monkeypatch.chdir(project.root)
    fix(project, routes, b"first\n")
    cloned = clone_and_install(project)
    assert [each for each in routes if files_of(cloned, each)["index.js"][0] != b"first\n"] == []

    # The binding now lies under a patch.
    monkeypatch.chdir(cloned.root)
    routes = ["@house/private", "user>deepprivate"]
    fix(cloned, routes, b"second\n")
    cloned.yarn("install")
    assert [files_of(cloned, each)["index.js"][0] for each in routes] == [b"second\n"] * 2
