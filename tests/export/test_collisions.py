"""Names that differ only in case or Unicode form."""

import os
import tarfile

import pytest

from tests.support.patches import edit, zipoverlay
from zipoverlay.export.run import find_case_collisions


@pytest.mark.parametrize(
    ("first", "second", "clash"),
    [
        ("README", "readme", "readme, as the disk of DEST takes it for README;"),
        ("e\u0301", "\xe9", "\xe9, as the disk of DEST takes it for e\u0301;"),
        ("Docs/a", "docs/b", "docs, as the disk of DEST takes it for Docs;"),
    ],
)
def test_a_disk_that_folds_names_gets_no_export(project, folding_path, first, second, clash):
    project.write({first: "one", second: "two"})
    done = zipoverlay(project, "export", folding_path / "out", check=False)
    assert done.returncode == 1 and f"cannot write {clash}" in done.stderr
    assert not os.listdir(folding_path)


def test_an_archive_keeps_both_and_says_so(project, tmp_path):
    with edit(project, "tool", {"CLI.js": b"other"}):
        pass
    done = zipoverlay(project, "export", tmp_path / "a.tgz")
    pair = ["node_modules/tool/CLI.js", "node_modules/tool/cli.js"]
    assert f"{pair[0]} and {pair[1]} are both in the export" in done.stderr
    with tarfile.open(tmp_path / "a.tgz") as archive:
        assert set(pair) <= set(archive.getnames())


def test_only_names_of_one_folder_collide():
    paths = [b"A", b"A/x", b"a", b"a/X", b"b\xff", b"b\xfe", "Ä".encode(), "a\u0308".encode()]
    assert find_case_collisions(paths) == [("A", "a"), ("Ä", "a\u0308")]
