import hashlib

import pytest

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.lockfile import LockEntry, read_lockfile, zip_prefix, zip_prefixes
from zipoverlay.yarn.project import Project

LOCKFILE = """\
# generated

__metadata:
  version: 8
  cacheKey: 10c0

"@s/a@npm:^1.0.0, other@npm:@s/a@1":
  version: 1.10.0
  resolution: "@s/a@npm:1.10.0"
  dependencies:
    no: 1.10
  bin:
    a: cli.js
  checksum: 10c0/0123
  conditions: os=linux & cpu=x64
  languageName: node
  linkType: hard
"""


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "yarn.lock").write_bytes(text.encode())
        return read_lockfile(tmp_path / "yarn.lock")

    return read_text


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("checksum", ["10c0/0123", "0123"])
def test_fields(read, bom, line_end, checksum):
    assert read(bom + LOCKFILE.replace("\n", line_end).replace("10c0/0123", checksum)) == [
        LockEntry(
            resolution=Locator("@s/a", "npm:1.10.0"),
            version="1.10.0",
            checksum="0123",
            cache_key="10c0",
            conditions="os=linux & cpu=x64",
            dependencies={"no": "1.10"},
            bin={"a": "cli.js"},
            link_type="HARD",
        )
    ]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " # a comment\n"])
@pytest.mark.parametrize(
    ("version", "is_yarn_3"), [("6", True), ('"6"', True), ("8", False), ('"10"', False)]
)
def test_yarns_version_is_told_from_any_spelling(read, tmp_path, line_end, version, is_yarn_3):
    assert read(LOCKFILE.replace("version: 8", f"version: {version}").replace("\n", line_end))
    assert Project(tmp_path).is_yarn_3() == is_yarn_3


def test_an_empty_lockfile_has_no_entries(read):
    assert read("") == read("# nothing yet\n") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOCKFILE.replace("  version: 1", "<<<<<<< HEAD\n  version: 1"), "conflict at line 8"),
        ("# yarn lockfile v1\n", "Yarn 1"),
        (LOCKFILE[:-17], "entry '@s/a.* is damaged"),
        (LOCKFILE.replace('"@s/a@npm:1.10.0"', "nameless"), "is damaged"),
        (LOCKFILE + "\t[", "not valid YAML at line 18"),
        (LOCKFILE + "\0", "control character or invalid UTF-8 near line 18"),
        ("just words", "not a YAML mapping"),
        ("a: b", "not a Yarn lockfile"),
    ],
)
def test_bad_lockfiles(read, text, message):
    with pytest.raises(ZipOverlayError, match=message):
        read(text)


def test_a_missing_lockfile(tmp_path):
    with pytest.raises(ZipOverlayError, match="cannot read"):
        read_lockfile(tmp_path / "yarn.lock")


def test_each_zip_in_a_real_cache_finds_its_entry(sample):
    entries = zip_prefixes(read_lockfile(sample.root / "yarn.lock"))
    for path in sample.cache.glob("*.zip"):
        entry = entries.pop(zip_prefix(path.name.encode()))
        assert entry.checksum == hashlib.sha512(path.read_bytes()).hexdigest()
    assert [(e.resolution.name, e.conditions) for e in entries.values()] == [("foreign", "os=aix")]
