"""`path`."""

from pathlib import Path

from tests.server.sample import cli, node, package
from tests.support.inspecting import copied_project  # noqa: F401


def test_it_is_the_folder_that_node_uses(project):
    cli(project, "mount")
    done = cli(project, "path", "plain", cwd="app")
    assert done.stdout == node(project, "path.dirname(require.resolve('plain'))") + "\n"
    assert done.stderr == ""
    other = Path(cli(project, "path", "host@2.0.0", cwd=package(project)).stdout.strip())
    assert "host@2.0.0" in (other / "index.js").read_text()


def test_without_a_mount_it_says_so_on_stderr(project):
    done = cli(project, "path", "@scope/modern")
    assert done.stdout == f"{package(project, '@scope/modern')}\n"
    assert "zipoverlay mount" in done.stderr


def test_a_workspace_is_its_own_folder(project):
    done = cli(project, "path", "app")
    assert done.stdout == f"{project.root / 'app'}\n" and "ordinary folder" in done.stderr


def test_a_mistake_prints_nothing_for_cd(project):
    done = cli(project, "path", "modern", check=False)
    assert (done.returncode, done.stdout) == (1, "") and "@scope/modern" in done.stderr
