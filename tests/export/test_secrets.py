"""Secrets stay out of an export, and are named."""

import stat
import tarfile
import zipfile
from pathlib import PurePath

import pytest

from tests.support.patches import zipoverlay
from zipoverlay.export.secrets import secret_file

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
KEY = CERTIFICATE.replace("CERTIFICATE", "EC PRIVATE KEY")


@pytest.fixture
def app(make_project):
    project = make_project({"name": "app"})
    project.run("git", "init", "-q")
    return project


def export(project, *options, umask="022"):
    """The mode of each file in the export, and what was named as left out."""
    archive = project.root.with_name("app.tgz")
    script = f'umask {umask}; zipoverlay export --force "$@"'
    done = project.run("sh", "-c", script, "sh", *options, archive)
    with tarfile.open(archive) as tar:
        modes = {member.name: member.mode for member in tar if member.isfile()}
    for usual in (".zipoverlay-export", "package.json", "yarn.lock"):
        del modes[usual]
    named = {line[2:].partition(": ")[0] for line in done.stderr.splitlines() if line[0] == " "}
    return modes, named


@pytest.mark.parametrize(
    ("name", "text", "is_secret"),
    [
        *(
            (name, "x", True)
            for name in (
                *(".env", ".ENV.Local", ".env~", "prod.env", ".envrc", "key.pem", "key.pem.bak"),
                *("id_rsa", "a.p12", ".netrc", "gcp-credentials.json", "terraform.tfstate.backup"),
                *(".aws/a/config", ".docker/config.json", "secrets/db_password.txt", ".hg/hgrc"),
            )
        ),
        *(
            (name, "x", False)
            for name in (
                *(".env.example", "env.js", "id_rsa.pub", "credentials.js", "keys.json"),
                *("secrets/index.js", ".docker/Dockerfile", ".hgignore", "cvs/a.pdf"),
            )
        ),
        ("ca.pem", "## A bundle\n" + CERTIFICATE, False),
        ("ca.pem", CERTIFICATE * 100 + KEY, True),
        ("deploy", "\ufeff" + KEY.replace("\n", "\r\n"), True),
        ("project-1a2b.json", '{\n "type": "a",\n "private_key": "-----BEGIN PRIVATE', True),
        ("bundle.js", f"const sample = `\n{KEY}`", False),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_looks_like_a_secret(tmp_path, name, text, is_secret):
    (tmp_path / "file").write_bytes(text.encode())
    assert bool(secret_file(PurePath(name), tmp_path / "file")) == is_secret


def test_untracked_secrets_are_named_and_build_output_goes_in(app):
    tracked, secrets = [".env", "tracked", ".aws/task.json"], ["é [1]/key.pem", ".aws/config"]
    secrets += [".env.local", "closed"]
    app.write(dict.fromkeys([*tracked, *secrets, ".hg/hgrc", "dist/main.js", "sub/.env"], ""))
    app.write({".git/info/exclude": "dist\n*.pem\n"})
    app.run("chmod", "600", "closed", "tracked")
    app.run("git", "add", *tracked)
    app.run("sh", "-c", "git init -q && git add .env", cwd="sub")

    modes, named = export(app)
    assert modes == dict.fromkeys([*tracked, "dist/main.js", "sub/.env"], 0o644)
    assert named == {*secrets, ".hg"}

    (app.root / ".git").rename(app.root.with_name("gone"))
    assert export(app)[0].keys() == {"dist/main.js", "sub/.env"}


def test_a_link_does_not_smuggle_one_in(app):
    app.write(dict.fromkeys([".env.local", ".hg/hgrc", "values"], ""))
    links = {"a": ".env.local", "b": ".hg/hgrc", "c": ".hg", ".env": "values"}
    for name, target in links.items():
        (app.root / name).symlink_to(target)
    app.run("git", "add", *links)
    assert export(app) == ({"values": 0o644}, {*links, ".env.local", ".hg"})


def test_own_packages_are_screened_and_published_ones_are_not(make_project, registry):
    registry.publish("published", files={"test/key.pem": KEY})
    registry.publish("built", files={"test/key.pem": KEY}, preferUnplugged=True)
    own = {"member": "workspace:*", "portal": "portal:../portal", "packed": "file:my packed"}
    own["loose"] = "file:loose"
    files = {}
    for name, folder in zip(own, ["member", "../portal", "my packed", "loose"], strict=True):
        files[f"{folder}/package.json"] = {"name": name, "preferUnplugged": name == "loose"}
        files |= {f"{folder}/.env.local": "", f"{folder}/.env": ""}
    dependencies = {**own, "published": "1.0.0", "built": "1.0.0"}
    project = make_project({"workspaces": ["member"], "dependencies": dependencies}, files)
    project.run("sh", "-c", "git init -q && git add */.env && cd ../portal && git init -q")
    project.run("git", "add", ".env", cwd="../portal")

    modes, named = export(project)
    assert {f"node_modules/{name}/.env.local" for name in own} <= named
    assert not [name for name in modes if name.endswith(".env.local")]
    assert {f"node_modules/{name}/.env" for name in own} <= modes.keys()
    assert {f"node_modules/{name}/test/key.pem" for name in ("published", "built")} <= modes.keys()


def test_an_own_package_is_screened_under_a_patch(make_project):
    patch = "diff --git a/a.js b/a.js\n--- a/a.js\n+++ b/a.js\n@@ -1 +1 @@\n-old\n+new\n"
    files = {"own/package.json": {"name": "own"}, "own/.env": "", "own/a.js": "old\n"}
    dependencies = {"own": "patch:own@file%3A./own#./own.patch"}
    project = make_project({"dependencies": dependencies}, {**files, "own.patch": patch})

    modes, named = export(project)
    assert "node_modules/own/a.js" in modes and "node_modules/own/.env" in named


def test_include_saves_what_it_names(app):
    wanted = ["a/.env.production", "certs/a.pem", ".ssh/known_hosts", ".hg/store/a", ".env"]
    others = ["other.pem", ".ssh/id_rsa", "a/.env"]
    app.write(dict.fromkeys([*wanted, *others], ""))
    globs = ".env.production", "certs/*.pem", ".ssh/known_hosts", ".hg", "./.env"
    modes, named = export(app, *(f"--include={glob}" for glob in globs))
    assert (modes.keys(), named) == (set(wanted), set(others))


def test_a_secret_that_is_saved_stays_closed(app, tmp_path):
    app.write({"key.pem": KEY})
    (app.root / "key.pem").chmod(0o600)
    assert export(app, "--include=*") == ({"key.pem": 0o600}, set())
    for name in ("out", "out.zip"):
        done = zipoverlay(app, "export", "--include=*.pem", "--include=typo", tmp_path / name)
        (line,) = done.stderr.splitlines()
        assert "--include typo matches nothing" in line
    assert stat.S_IMODE((tmp_path / "out/key.pem").stat().st_mode) == 0o600
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        assert stat.S_IMODE(archive.getinfo("key.pem").external_attr >> 16) == 0o600


def test_a_strict_umask_makes_no_secrets(app):
    app.run("sh", "-c", "umask 077; mkdir dist; touch dist/main.js closed .env")
    assert export(app, umask="077") == ({"dist/main.js": 0o644}, {"closed", ".env"})
    app.run("chmod", "-R", "go=", ".")
    assert export(app) == ({"dist/main.js": 0o644, "closed": 0o644}, {".env"})
