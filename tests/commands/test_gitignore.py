"""`gitignore`, with real git as the judge."""

import pytest

from tests.server import sample
from tests.server.sample import cli, git, node

ZERO_INSTALL = b".yarn/*\r\n!.yarn/cache\r\n!.yarn/patches\r\n"


@pytest.fixture
def project(tmp_path):
    with sample.unmounting(sample.copy(tmp_path, "my pröject")) as copied:
        yield copied


def ignored(project):
    paths = [".yarn/overlay/a.zip/file", ".yarn/view/file", ".yarn/cache/a.zip", ".pnp.cjs"]
    git(project, "init", "-q")
    return git(project, "check-ignore", *paths, check=False).stdout.split()


def test_it_adds_the_rules_once_in_the_files_own_line_ends(project):
    file = project.root / ".gitignore"
    file.write_bytes(b"dist\r\n*.log")
    refused = cli(project, "gitignore", "--check", check=False)
    assert refused.returncode == 1 and "run `zipoverlay gitignore`" in refused.stderr
    assert file.read_bytes() == b"dist\r\n*.log"

    assert "to ../.gitignore" in cli(project, "gitignore", cwd="app").stdout

    added = file.read_bytes()
    assert added.startswith(b"dist\r\n*.log\r\n") and added.count(b"\n") == added.count(b"\r\n")
    assert ignored(project) == [".yarn/overlay/a.zip/file", ".yarn/view/file"]
    cli(project, "gitignore")
    cli(project, "gitignore", "--check")
    assert file.read_bytes() == added


def test_yarns_zero_install_rules_need_nothing_more(project):
    project.write({".gitignore": ZERO_INSTALL})
    assert "already" in cli(project, "gitignore").stderr
    assert (project.root / ".gitignore").read_bytes() == ZERO_INSTALL
    assert ignored(project) == [".yarn/overlay/a.zip/file", ".yarn/view/file"]


def test_print_needs_no_project_and_adding_needs_no_install(project):
    assert cli(project, "gitignore", "--print", cwd="..").stdout == "/.yarn/overlay\n/.yarn/view\n"
    (project.root / ".pnp.cjs").unlink()
    cli(project, "gitignore")
    assert len(ignored(project)) == 2


def test_without_any_rule_git_still_adds_neither_overlay_nor_view(project):
    git(project, "init", "-q")
    cli(project, "mount")
    node(project, "require('plain/write')")
    git(project, "add", "-A")
    tracked = git(project, "ls-files").stdout
    assert ".yarn/cache/" in tracked and "overlay" not in tracked and "view" not in tracked
