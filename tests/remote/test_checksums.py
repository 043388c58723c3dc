import pytest

from tests.remote import serving
from tests.remote.clones import PLAIN, cached, edit_checksums, move_cache, read, zip_name
from tests.server import sample
from zipoverlay import OverlayFS


@pytest.mark.parametrize("line", [r"  checksum: \1\n", r"  checksum: 10c0/\1\r\n"])
def test_a_checksum_with_or_without_its_prefix(project, served, line):
    edit_checksums(project, line)
    assert read(project, served) == PLAIN


def test_no_checksum_needs_permission(project, server, monkeypatch):
    edit_checksums(project, "")
    with pytest.raises(OSError, match=r"plain@1.0.0 .* no checksum .* --allow-unverified"):
        read(project, server.url)
    monkeypatch.setenv("ZIPOVERLAY_ALLOW_UNVERIFIED", "1")
    with pytest.raises(OSError, match="no checksum"):
        read(project, server.url, allow_unverified=False)
    assert server.requests == []

    server.script = [serving.altered]
    with pytest.raises(OSError, match="does not match the checksum in its name"):
        read(project, server.url)
    assert read(project, server.url) == PLAIN


def test_permission_excuses_no_mismatch(project, served):
    edit_checksums(project, lambda found: f"  checksum: 10c0/{found[1][:64]}{'0' * 64}\n")
    with pytest.raises(OSError, match=r"does not match the checksum in yarn\.lock"):
        read(project, served, allow_unverified=True)
    assert cached(project) == []


def test_each_download_goes_by_the_lockfile_as_it_is_then(project, server):
    lockfile = project.root / "yarn.lock"
    sound = lockfile.read_text()
    other = sound.replace("10c0/", "10c0/0")
    with OverlayFS.for_project(project.root, remote=server.url) as fs:
        file = fs.package("plain") / "index.js"
        for text, cause in [
            ("<<<<<<< ours\n" + sound, "merge conflict"),
            ("", "does not list it"),
            (other, "another checksum for it than the manifest"),
        ]:
            lockfile.write_text(text)
            with pytest.raises(OSError, match=cause):
                file.read_bytes()
        assert server.requests == []
        lockfile.write_text(sound)
        assert file.read_bytes() == PLAIN


def test_a_copy_of_a_global_cache_serves_a_local_one(project, server, served):
    names = sorted(zip_name(served, package) for package in ("plain", "plugin"))
    for path in list(served.glob("*.zip")):
        path.rename(served / f"{path.name.rpartition('-')[0]}-10c0.zip")
    with OverlayFS.for_project(project.root, remote=server.url) as fs:
        assert all((fs.package(name) / "index.js").exists() for name in ("plain", "plugin"))
    assert cached(project) == names
    assert len(server.requests) == 3, "the second zip is asked for by the name that worked"


def test_the_global_cache_and_a_checksum_for_another_key(tmp_path, registry):
    project = sample.install(tmp_path / "project", registry, cache="global")
    served = move_cache(project)
    assert read(project, served) == PLAIN
    assert [path.name for path in project.cache.iterdir()] == [zip_name(served)], "no .gitignore"

    edit_checksums(project, r"  checksum: 8/\1\n")
    assert b"host" in read(project, served, "host"), "a match is a match, under any key"
    edit_checksums(project, f"  checksum: 8/{'0' * 128}\n")
    with pytest.raises(OSError, match="is for the cache key 8, not 10c0"):
        read(project, served, "plugin")
    assert b"require" in read(project, served, "plugin", allow_unverified=True)
