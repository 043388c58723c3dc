import errno
import os
import struct
from pathlib import Path

import pytest

from zipoverlay import system
from zipoverlay.commands.wording import near, quoted
from zipoverlay.system.windows import links
from zipoverlay.system.windows.paths import verbatim
from zipoverlay.yarn.manifest import absolute_location, tree_path


@pytest.mark.parametrize(
    "path, expected",
    [
        ("C:/a/../b/./aux.js", r"\\?\C:\b\aux.js"),
        (b"C:/a/nul/dot./", r"\\?\C:\a\nul\dot."),
        (r"\\host\share\a", r"\\?\UNC\host\share\a"),
        (b"//host/share/a", r"\\?\UNC\host\share\a"),
        (r"\\?\C:\a/b", r"\\?\C:\a\b"),
    ],
)
def test_verbatim_paths(path, expected):
    assert verbatim(path) == expected


def test_a_relative_path_starts_at_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert verbatim("con") == rf"\\?\{tmp_path}\con"
    assert verbatim(r"\con") == rf"\\?\{tmp_path.drive}\con"


@pytest.mark.parametrize("name", [rb"..\out", b"file:stream", b"what?", b"line\n", b"\xff"])
def test_no_name_leads_elsewhere(tmp_path, name):
    (tmp_path / "in").mkdir()
    with pytest.raises(OSError) as raised:
        system.create_file(system.encode_path(tmp_path / "in") + b"/" + name, [b"x"], 0o644, 0)
    assert raised.value.errno == errno.EINVAL
    assert list(tmp_path.rglob("*")) == [tmp_path / "in"]


@pytest.mark.parametrize(
    "root, location, expected",
    [
        (r"C:\app", "./.yarn/cache/", "C:/app/.yarn/cache"),
        (r"D:\app", "../../C:/Users/me/cache/", "C:/Users/me/cache"),
        (r"D:\app", "./.yarn/__virtual__/a-virtual-01/3/C:/cache/", "C:/cache"),
        (r"\\host\share\app", "../cache/", "//host/share/cache"),
        (r"\\host\share\app", "../../../../C:/cache/", "C:/cache"),
    ],
)
def test_a_manifest_can_name_another_drive(root, location, expected):
    assert absolute_location(Path(root), location) == expected


def test_a_path_in_the_view():
    path = r"C:\app\.yarn\view\.packages\__virtual__\a-virtual-01\0\a\node_modules\a"
    assert tree_path(path, r"C:\app\.yarn\view") == b"a.zip/node_modules/a"


def test_paths_in_messages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert near(r"Q:\app") == r"Q:\app"
    assert quoted(tmp_path / "a" / "b") == r"a\b"
    assert quoted(tmp_path / "a b") == '"a b"'


def test_a_junction_is_laid_out_as_documented():
    data = links.junction_data("C:/é")
    tag, size, _, real_at, real_size, shown_at, shown_size = struct.unpack_from("<I6H", data)
    assert (tag, size) == (0xA0000003, len(data) - 8)
    assert data[16 + real_at :][: real_size + 2].decode("utf-16-le") == "\\??\\C:\\é\0"
    assert data[16 + shown_at :][: shown_size + 2].decode("utf-16-le") == "C:\\é\0"


def test_a_junction_is_made_whole_or_not_at_all(tmp_path):
    link = system.encode_path(tmp_path / "link")
    try:
        system.create_folder_link(link, b"later/target")
    except PermissionError:
        assert os.listdir(tmp_path) == []
        pytest.skip("this disk has no junctions, and none was left half made")
    (tmp_path / "later" / "target" / "inside").mkdir(parents=True)
    assert system.is_link(link)
    assert system.link_target(link) == b"later/target"
    assert system.link_destination(str(tmp_path / "link")) == str(tmp_path / "later" / "target")
    assert system.list_folder(link) == [b"inside"]
    system.remove_file(link)
    assert (tmp_path / "later" / "target" / "inside").is_dir()
