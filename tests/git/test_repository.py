"""What git knows of a project's files."""

import subprocess

from zipoverlay.git.repository import unignored


def test_only_the_paths_asked_about_are_reported(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".gitignore").write_text("hidden\n")
    for name in ("hidden", "seen", "other"):
        (tmp_path / name).touch()
    assert unignored(tmp_path, [f"{tmp_path}/hidden", f"{tmp_path}/seen"]) == ["seen"]
    assert unignored(tmp_path, [f"{tmp_path.parent}/outside"]) == []
