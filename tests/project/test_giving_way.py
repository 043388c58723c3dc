"""An enabled project's server is in nobody's way: git's, a delete's, a teammate's."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.server import sample
from tests.server.sample import SAYS, cli, commit, git, git_files, is_running, node, state
from tests.support.mounts import eventually, mounted_below, settle
from zipoverlay.yarn.redirection import is_redirected

OLD_PLUGIN = Path(__file__).with_name("plugin-0.2.0.txt")


@pytest.fixture
def committed(project, backend):
    """An enabled zero-install project with no server yet. `before` is the commit before that."""
    git(project, "init", "-qb", "main")
    project.write({".gitignore": ".yarn/install-state.gz\n"})
    commit(project, "before")
    git(project, "tag", "before")
    cli(project, "enable")
    commit(project, "enable")
    return project


@pytest.mark.parametrize("starter", ["start", "mount"])
def test_rm_removes_the_project_and_the_server_ends(project, backend, starter):
    cli(project, "enable")
    cli(project, starter)
    sample.edit(project)
    server = state(project)["pid"]
    sample.wait_until_idle(project)
    assert project.run("rm", "-rf", project.root, cwd="..").stderr == ""
    eventually(lambda: not is_running(server))
    assert not project.root.exists() and mounted_below(project.root) == []


@pytest.mark.parametrize("starter", ["start", "mount"])
def test_git_removes_a_worktree_and_no_filter_is_left(committed, starter):
    before = git_files(committed)
    linked = replace(committed, root=committed.root.with_name("linked"))
    git(committed, "worktree", "add", "-q", "--detach", linked.root)
    with sample.unmounting(linked):
        cli(linked, starter)
        server = state(linked)["pid"]
        assert node(linked, SAYS) == "plain@1.0.0"
        sample.wait_until_idle(linked)
        assert git(committed, "worktree", "remove", linked.root).stderr == ""
        eventually(lambda: not is_running(server))
    assert not linked.root.exists()
    assert git_files(committed) == before


def test_git_cleans_the_project_and_node_goes_on(committed):
    cli(committed, "mount")
    server = state(committed)["pid"]
    sample.wait_until_idle(committed)
    assert git(committed, "clean", "-xfdq").stderr == ""
    eventually(lambda: not is_running(server))
    assert git(committed, "status", "--porcelain").stdout == ""
    assert "/.yarn/view/" in node(committed, "require.resolve('plain')")


@pytest.mark.parametrize("linker", ["node-modules", "pnp"])
@pytest.mark.parametrize("starter", ["start", "mount"])
def test_a_branch_without_the_plugin_installs(committed, starter, linker):
    before = git_files(committed)
    cli(committed, starter)
    sample.edit(committed)
    server = state(committed)["pid"]
    git(committed, "checkout", "-q", "before")
    with open(committed.root / ".yarnrc.yml", "a") as settings:
        settings.write(f"nodeLinker: {linker}\n")
    assert committed.yarn("install").stderr == ""
    if starter == "start":
        eventually(lambda: not is_running(server))
        assert git_files(committed) == before
    if is_kept := (starter, linker) == ("mount", "pnp"):
        eventually(lambda: is_redirected((committed.root / ".pnp.cjs").read_bytes()))
        settle(committed.root)  # The server goes on to update git's index, under its lock.
    assert committed.yarn("node", "-p", SAYS).stdout.strip() == (
        "edited" if is_kept else "plain@1.0.0"
    )

    git(committed, "checkout", "-qf", "main")
    committed.yarn("install")
    assert committed.yarn("node", "-p", SAYS).stdout == "edited\n"


@pytest.mark.needs("fuse")
@pytest.mark.parametrize("where", ["environment", "package.json"])
def test_a_changed_back_end_takes_effect_with_the_next_command(enabled, backend, where):
    other = {"fuse": "copy", "copy": "fuse"}[backend]
    if where == "environment":
        enabled.env["ZIPOVERLAY_BACKEND"] = other
    else:
        del enabled.env["ZIPOVERLAY_BACKEND"]
        cli(enabled, "enable", "--backend", other)
    done = enabled.yarn("node", "-p", SAYS)
    assert (done.stdout, done.stderr, state(enabled)["backend"]) == ("edited\n", "", other)


def test_a_changed_setting_that_cannot_take_effect_says_why(enabled):
    server, changed = state(enabled)["pid"], {"ZIPOVERLAY_REMOTE_TIMEOUT": "7"}
    with sample.waiting_run(enabled) as run:
        said = enabled.yarn("node", "-e", "0", env=changed).stderr
        run.communicate(timeout=60)
    assert said == (
        "zipoverlay: ZIPOVERLAY_REMOTE_TIMEOUT has changed, and takes effect once the running "
        "commands have ended\n"
    )
    cli(enabled, "mount")
    assert "after `zipoverlay unmount`" in enabled.yarn("node", "-e", "0", env=changed).stderr
    assert state(enabled)["pid"] == server


def test_a_teammate_without_zipoverlay_can_use_a_committed_redirect(committed):
    manifest = committed.root / ".pnp.cjs"
    stock = manifest.read_bytes()
    cli(committed, "start")
    clone = replace(committed, root=committed.root.with_name("clone"))
    git(committed, "clone", "-q", ".", clone.root)
    shutil.copy(manifest, clone.root)
    commit(clone, "past the filter")
    assert is_redirected((clone.root / ".pnp.cjs").read_bytes())

    clone.env = sample.without_us(clone)
    done = clone.run("node", "-r", "./.pnp.cjs", "-p", SAYS)
    assert (done.stdout, done.stderr) == ("plain@1.0.0\n", "")
    done = clone.yarn("node", "-p", SAYS)
    assert (done.stdout, done.stderr.count("\n")) == ("plain@1.0.0\n", 1)
    # Native resolvers run none of the manifest's code, and read its locations as they are.
    assert (clone.root / ".pnp.cjs").read_bytes() == stock


def test_the_plugin_of_0_2_gets_one_line_and_enable_upgrades_it(enabled):
    cli(enabled, "unmount")
    code = OLD_PLUGIN.read_text().replace('VERSION = "0"', 'VERSION = "0.2.0"')
    enabled.write({".yarn/plugins/zipoverlay.cjs": code})
    cli(enabled, "status")
    done = enabled.yarn("node", "-p", SAYS)
    assert done.stdout == "plain@1.0.0\n"
    assert done.stderr.count("\n") == 1 and "run `zipoverlay enable`" in done.stderr

    cli(enabled, "enable")
    done = enabled.yarn("node", "-p", SAYS)
    assert (done.stdout, done.stderr) == ("edited\n", "")


def contents(project):
    paths = (path for path in project.root.rglob("*") if ".git" not in path.parts)
    return {p: p.is_file() and p.name != "install-state.gz" and p.read_bytes() for p in paths}


def test_disable_leaves_nothing_of_ours(project, backend):
    git(project, "init", "-q")
    commit(project, "first")
    before = contents(project), git_files(project)
    cli(project, "enable")
    project.yarn("install")
    server = state(project)["pid"]
    assert node(project, SAYS) == "plain@1.0.0"
    cli(project, "disable")
    assert contents(project).keys() == before[0].keys()
    assert (contents(project), git_files(project)) == before
    eventually(lambda: not is_running(server))


def test_disable_keeps_the_edits_and_a_history_that_lies_in_the_project(project, backend):
    project.env["XDG_STATE_HOME"] = str(project.root / "package.json")  # Cannot be made.
    cli(project, "enable")
    cli(project, "start")
    sample.edit(project)
    cli(project, "status")
    cli(project, "disable")
    assert not sample.view(project).exists()
    assert (project.root / ".yarn/zipoverlay/history").is_dir()
    assert "plain" in cli(project, "status").stdout
