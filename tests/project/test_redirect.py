"""The manifest that is rewritten on disk, as git, Yarn and copies of the project meet it."""

import errno
import os
import shutil
from dataclasses import replace

import pytest

from tests.server import sample
from tests.server.sample import SAYS, cli, commit, edit, git, git_files, node, state
from tests.support.mounts import ZIPOVERLAY, eventually, settle
from tests.support.needs import lack
from zipoverlay import ZipOverlayError, system
from zipoverlay.git import repository
from zipoverlay.project import redirect
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.redirection import is_redirected, restore


@pytest.fixture
def committed(project):
    """A zero-install project. The branch `other` has another manifest."""
    git(project, "init", "-qb", "main")
    project.write({".gitignore": ".yarn/install-state.gz\n"})
    cli(project, "gitignore")
    commit(project, "first")
    git(project, "checkout", "-qb", "other")
    append(project, "// other\n")
    commit(project, "other")
    git(project, "checkout", "-q", "main")
    return project


def manifest(project):
    return project.root / ".pnp.cjs"


def append(project, text):
    manifest(project).write_bytes(restore(manifest(project).read_bytes()) + text.encode())


def settled(project, changes=""):
    """Wait until the server has redirected the manifest again, and git agrees."""
    status = "--no-optional-locks", "status", "--porcelain"
    eventually(
        lambda: (
            is_redirected(manifest(project).read_bytes())
            and git(project, *status).stdout == changes
        )
    )
    settle(project.root)  # It may still hold the lock of git's index.


def assert_git_has_only_stock(project):
    assert "zipoverlay" not in git(project, "log", "--all", "-p", "--", ".pnp.cjs").stdout


def test_git_works_as_usual_and_never_records_the_redirect(committed, backend):
    project, before = committed, git_files(committed)
    assert cli(project, "mount").stderr == ""
    edit(project)
    assert git(project, "status", "--porcelain").stdout == ""

    project.write({"note": "x"})
    commit(project, "note")
    git(project, "rebase", "-q", "other")
    settled(project)
    assert manifest(project).read_bytes().endswith(b"// other\n")
    assert node(project, SAYS) == "edited"

    append(project, "// mine\n")
    settled(project, " M .pnp.cjs\n")
    git(project, "stash", "-q")
    settled(project)
    git(project, "stash", "pop", "-q")
    settled(project, " M .pnp.cjs\n")
    git(project, "commit", "-qam", "mine")
    git(project, "checkout", "-q", "other")
    settled(project)
    git(project, "pull", "-q", "--ff-only", ".", "main")
    settled(project)

    cli(project, "unmount")
    assert manifest(project).read_text() == git(project, "show", "HEAD:.pnp.cjs").stdout
    assert git(project, "status", "--porcelain").stdout == ""
    assert git_files(project) == before
    assert_git_has_only_stock(project)


def test_a_rebase_goes_on_after_a_yarn_command(committed, backend):
    cli(committed, "enable")
    commit(committed, "enable")
    write = "yarn node -e \"require('plain/write.js')\""
    check = "git diff --quiet && zipoverlay status | grep -F .cache/note"
    git(committed, "rebase", "-q", "--exec", f"{write} && {check}", "HEAD~")


@pytest.mark.parametrize("starter", ["run", "plugin"])
def test_a_hook_of_commit_all_neither_sees_nor_leaves_a_change(committed, starter):
    committed.env["ZIPOVERLAY_BACKEND"] = "copy" if lack("fuse") else "fuse"
    prefix = f"{ZIPOVERLAY} run --"
    if starter == "plugin":
        cli(committed, "enable")
        commit(committed, "enable")
        prefix = "yarn exec"
    hook = f"#!/bin/sh\n{prefix} sh -c 'git status --porcelain && git add -u'\n"
    committed.write({".git/hooks/pre-commit": hook, ".gitignore": "install-state.gz\n"})
    (committed.root / ".git/hooks/pre-commit").chmod(0o755)
    assert git(committed, "commit", "-qam", "all").stderr == "M  .gitignore\n"
    assert git(committed, "status", "--porcelain").stdout == ""


def test_a_repository_that_is_made_under_a_mount_records_no_redirect(project, backend):
    cli(project, "mount")
    edit(project)
    git(project, "init", "-q")
    eventually(lambda: git_files(project)[1])
    commit(project, "first")
    assert node(project, SAYS) == "edited"
    assert_git_has_only_stock(project)


def test_so_does_one_that_git_is_slow_to_make(project, tmp_path):
    git(project, "init", "-q", tmp_path / "made")
    cli(project, "mount")
    (project.root / ".git").mkdir()
    settle(project.root)  # The server has seen the empty folder.
    for entry in sorted((tmp_path / "made/.git").iterdir(), key=lambda p: p.name == "objects"):
        entry.rename(project.root / ".git" / entry.name)
    eventually(lambda: git_files(project)[1])


def test_unmount_works_on_a_branch_that_has_no_project(committed, backend):
    cli(committed, "mount")
    git(committed, "switch", "-q", "--orphan", "pages")
    cli(committed, "unmount")
    assert state(committed) is None


def test_a_change_that_is_not_staged_stays_so(committed):
    append(committed, "// mine\n")
    done = cli(committed, "run", "git", "status", "--porcelain")
    assert done.stdout == git(committed, "status", "--porcelain").stdout == " M .pnp.cjs\n"


def test_git_is_told_the_new_size_first_thing_after_each_write(committed, monkeypatch):
    seen = []

    def ask(folder, *words, **options):
        if (redirected := is_redirected(manifest(committed).read_bytes())) != (len(seen) == 1):
            seen.append((redirected, "update-index" in words))
        return repository.ask(folder, *words, **options)

    monkeypatch.setattr("zipoverlay.git.filter.ask", ask)
    project = Project(committed.root)
    redirect.apply(project, replace=True)
    redirect.take_back(project)
    assert seen == [(True, True), (False, True)]


def test_a_lock_that_git_left_is_waited_for_only_once(committed, monkeypatch):
    project, before = Project(committed.root), git_files(committed)
    redirect.apply(project, replace=True)
    (lock := project.root / ".git/index.lock").touch()
    with monkeypatch.context() as patch:
        patch.setattr(redirect, "_INDEX_TIMEOUT_SECONDS", 0)
        redirect.take_back(project)
    monkeypatch.setattr(redirect, "_INDEX_RETRY_SECONDS", None)  # Any wait raises.
    redirect.take_back(project)
    lock.unlink()
    redirect.take_back(project)
    assert (git(committed, "status", "--porcelain").stdout, git_files(committed)) == ("", before)


def test_linked_worktrees_come_and_go_apart(committed):
    before = git_files(committed)
    linked = replace(committed, root=committed.root.with_name("linked [1] é"))
    git(committed, "worktree", "add", "-q", linked.root, "other")
    with sample.unmounting(linked):
        cli(linked, "mount")
        cli(committed, "run", "true")
        settled(linked)
        append(linked, "// linked\n")
        settled(linked, " M .pnp.cjs\n")
        git(linked, "commit", "-qam", "linked")
    assert git_files(committed) == before
    assert_git_has_only_stock(committed)


def test_a_filter_that_the_manifest_has_already_still_applies(project):
    git(project, "init", "-q")
    git(project, "config", "filter.strip.clean", "grep -v '^// secret'")
    project.write({".gitattributes": ".pnp.cjs filter=strip\n"})
    cli(project, "gitignore")
    stock = manifest(project).read_text()
    append(project, "// secret\n")
    cli(project, "run", "git", "add", "-A")
    assert git(project, "show", ":.pnp.cjs").stdout == stock


def test_a_manifest_with_crlf_comes_back_byte_for_byte(project):
    stock = manifest(project).read_bytes().replace(b"\n", b"\r\n")
    manifest(project).write_bytes(stock)
    git(project, "init", "-q")
    git(project, "add", ".pnp.cjs")
    found = cli(project, "run", "sh", "-c", "git diff --stat; yarn node -p \"require('plain')\"")
    assert found.stdout == "plain@1.0.0\n"
    assert manifest(project).read_bytes() == stock


@pytest.mark.parametrize("words", [["status"], ["doctor"], ["run", "true"]], ids=str)
def test_a_project_that_was_copied_while_mounted_is_understood(committed, words):
    stock, before = manifest(committed).read_bytes(), git_files(committed)
    cli(committed, "mount", "--backend", "copy")
    edit(committed)
    twin = replace(committed, root=committed.root.with_name("twin"))
    shutil.copytree(committed.root, twin.root, symlinks=True)
    assert node(twin, SAYS) == "edited"

    cli(twin, *words)
    assert (manifest(twin).read_bytes(), git_files(twin)) == (stock, before)
    assert git(twin, "status", "--porcelain").stdout == ""
    assert "+module.exports = 'edited'" in cli(twin, "diff").stdout
    assert is_redirected(manifest(committed).read_bytes())


def test_after_a_power_cut_node_works_and_the_next_command_restores(committed, backend):
    stock, before = manifest(committed).read_bytes(), git_files(committed)
    cli(committed, "mount")
    edit(committed)
    sample.kill_with_guardian(sample.view(committed))

    assert node(committed, SAYS) in ("edited", "plain@1.0.0")
    assert git(committed, "status", "--porcelain").stdout == ""
    assert "index.js" in committed.run(ZIPOVERLAY, "status").stdout
    assert (manifest(committed).read_bytes(), git_files(committed)) == (stock, before)


def test_a_manifest_that_git_ignores_needs_no_filter(project, backend):
    git(project, "init", "-q")
    project.write({".gitignore": ".pnp.*\n"})
    before = git_files(project)
    cli(project, "mount")
    assert is_redirected(manifest(project).read_bytes()) and git_files(project) == before


def test_a_filter_that_a_full_disk_cut_short_is_finished_first(committed, monkeypatch):
    project, rewrite = Project(committed.root), system.rewrite

    def rewrite_all_but_attributes(path, change):
        if path.name == "attributes" and change(b""):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return rewrite(path, change)

    def start():
        redirect.apply(project, replace=True)

    with monkeypatch.context() as patched:
        patched.setattr(system, "rewrite", rewrite_all_but_attributes)
        with pytest.raises(ZipOverlayError, match="free some space"):
            start()
    assert not is_redirected(manifest(committed).read_bytes())

    start()
    append(committed, "// changed\n")
    start()
    commit(committed, "while redirected")
    assert is_redirected(manifest(committed).read_bytes())
    assert_git_has_only_stock(committed)
