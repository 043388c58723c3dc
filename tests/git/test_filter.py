"""The clean filter's edits, beside a git that is writing its config."""

import subprocess

import pytest

from zipoverlay import system
from zipoverlay.git.filter import CleanFilter
from zipoverlay.git.libgit2 import pygit2


def git(root, *words):
    return subprocess.run(["git", *words], cwd=root, capture_output=True, text=True).stdout


@pytest.fixture
def root(tmp_path):
    git(tmp_path, "init", "-q")
    return tmp_path


def test_a_git_that_read_the_config_first_undoes_nothing(root, monkeypatch):
    config, rewrite = root / ".git/config", system.rewrite
    theirs = [config.read_text() + "[user]\n\tname = Someone\n"]

    def rewrite_and_be_overwritten(path, change):
        changed = rewrite(path, change)
        if changed and path == config and theirs:
            config.write_text(theirs.pop())
        return changed

    monkeypatch.setattr(system, "rewrite", rewrite_and_be_overwritten)
    CleanFilter.of(root).install([root / ".pnp.cjs"], "cat", "cat")

    assert git(root, "config", "user.name") == "Someone\n"
    assert git(root, "config", "--local", "--get-regexp", "^filter").count("clean cat") == 1


def test_a_lock_that_a_crash_left_stops_nothing_and_stays(root, monkeypatch):
    monkeypatch.setattr("zipoverlay.git.filter._LOCK_SECONDS", 0.05)
    before, clean = (root / ".git/config").read_text(), CleanFilter.of(root)
    (root / ".git/config.lock").touch()

    clean.install([root / ".pnp.cjs"], "cat", "cat")
    assert "clean cat" in git(root, "config", "--local", "--get-regexp", "^filter")
    clean.remove()

    assert (root / ".git/config").read_text() == before
    assert (root / ".git/config.lock").exists()


@pytest.mark.parametrize("name", ["", "app", "my app", "café", "#a[b]*", '"a"', "a\\b", "a\t\nb"])
def test_the_rule_has_no_quotes_and_names_one_file(root, name):
    """JGit ends a pattern at the first space or tab, and unquotes nothing."""
    file = root / name / ".pnp.cjs"
    file.parent.mkdir(exist_ok=True)
    CleanFilter.of(file.parent).install([file], "cat", "cat")

    pattern, attribute = (root / ".git/info/attributes").read_text().split()
    filter_name = attribute.removeprefix("filter=")
    assert pattern.startswith("/")
    assert git(root, "check-attr", "filter", file).endswith(f": {filter_name}\n")
    assert git(root, "check-attr", "filter", "other/.pnp.cjs").endswith(": unspecified\n")
    assert pygit2.Repository(root).get_attr(str(file.relative_to(root)), "filter") == filter_name


def test_a_worktree_that_git_is_still_deleting_loses_its_filter(root, tmp_path_factory):
    git(root, "-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-m", "first")
    git(root, "worktree", "add", "--detach", linked := tmp_path_factory.mktemp("linked"))
    clean = CleanFilter.of(linked)
    clean.install([linked / ".pnp.cjs"], "cat", "cat")
    clean.remove_if_orphaned()
    assert clean.has_traces()
    (linked / ".git").unlink()
    clean.remove_if_orphaned()
    assert not clean.has_traces()
