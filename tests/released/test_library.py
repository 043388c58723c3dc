"""The library's names and signatures, and the fsspec entry point."""

import inspect
import subprocess
import sys
from importlib.metadata import entry_points

import fsspec
import pytest

import zipoverlay
from zipoverlay import FileChange, OverlayFS, PackageChanges, PackagePath, ZipOverlayError

TEXT = "encoding=None, errors=None, newline=None"
FOLLOW = "*, follow_symlinks=True"
REMOTE = "remote=None, allow_unverified=None"

#: Each member's parameters, or None for an attribute.
MEMBERS = {
    OverlayFS: {
        "__init__": "cache, overlay=None, *, read_only=False",
        "__enter__": "",
        "for_project": f"path='.', *, overlay=None, read_only=False, {REMOTE}",
        "close": "",
        "package": "name",
        "changes": "",
        "open": f"file, mode='r', buffering=-1, {TEXT}",
        "read_bytes": "path",
        "read_text": f"path, {TEXT}",
        "write_bytes": "path, data",
        "write_text": f"path, data, {TEXT}",
        "stat": f"path, {FOLLOW}",
        "lstat": "path",
        "exists": f"path, {FOLLOW}",
        "listdir": "path='.'",
        "scandir": "path='.'",
        "walk": "top='.', topdown=True, onerror=None, followlinks=False",
        "mkdir": "path, mode=0o777",
        "makedirs": "name, mode=0o777, exist_ok=False",
        "unlink": "path, missing_ok=False",
        "remove": "path, missing_ok=False",
        "rmdir": "path",
        "rename": "src, dst",
        "replace": "src, dst",
        "link": "src, dst, *, follow_symlinks=False",
        "symlink": "src, dst, target_is_directory=False",
        "readlink": "path",
        "chmod": f"path, mode, {FOLLOW}",
        "utime": "path, times=None, *, ns=None, follow_symlinks=True",
        "truncate": "path, length",
    },
    PackagePath: {
        **dict.fromkeys(["anchor", "info", "name", "parent", "parents", "parts"]),
        **dict.fromkeys(["stem", "suffix", "suffixes", "__truediv__"]),
        **dict.fromkeys(["as_posix", "is_absolute", "is_block_device", "is_char_device"], ""),
        **dict.fromkeys(["is_fifo", "is_socket", "is_symlink", "iterdir", "lstat"], ""),
        **dict.fromkeys(["read_bytes", "readlink", "rmdir"], ""),
        **dict.fromkeys(["exists", "is_dir", "is_file", "stat"], FOLLOW),
        **dict.fromkeys(["glob", "rglob"], "pattern, *, recurse_symlinks=False"),
        **dict.fromkeys(["match", "full_match"], "pattern"),
        **dict.fromkeys(["hardlink_to", "rename", "replace"], "target"),
        **dict.fromkeys(["is_relative_to", "samefile"], "other"),
        "__init__": "*segments, fs",
        "chmod": f"mode, {FOLLOW}",
        "copy": f"target, {FOLLOW}",
        "copy_into": f"target_dir, {FOLLOW}",
        "joinpath": "*pathsegments",
        "mkdir": "mode=0o777, parents=False, exist_ok=False",
        "open": f"mode='r', buffering=-1, {TEXT}",
        "read_text": TEXT,
        "relative_to": "other, *, walk_up=False",
        "symlink_to": "target, target_is_directory=False",
        "touch": "mode=0o666, exist_ok=True",
        "unlink": "missing_ok=False",
        "walk": "top_down=True, on_error=None, follow_symlinks=False",
        "with_name": "name",
        "with_stem": "stem",
        "with_suffix": "suffix",
        "write_bytes": "data",
        "write_text": f"data, {TEXT}",
    },
    FileChange: {
        **dict.fromkeys(["path", "kind", "type", "size", "old_mode", "new_mode"]),
        **dict.fromkeys(["content_changed", "tree"]),
    },
    PackageChanges: {
        **dict.fromkeys(["name", "version", "label", "archive", "path", "location", "files"]),
        **dict.fromkeys(["reason", "explanation", "applies", "size"]),
    },
}


def assert_accepts(function, released):
    """Every call that the parameters `released` allowed still means the same."""
    old = list(inspect.signature(eval(f"lambda {released}: 0")).parameters.values())
    new = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    positional = [each for each in old if each.kind < each.KEYWORD_ONLY]
    assert new[: len(positional)] == positional, function
    assert [each for each in old if each not in new] == [], function
    added = [each for each in new if each not in old and each.kind != each.VAR_KEYWORD]
    assert [each for each in added if each.default is each.empty] == [], function


def test_public_names():
    classes = ["FileChange", "OverlayFS", "PackageChanges", "PackagePath", "ZipOverlayError"]
    assert set(zipoverlay.__all__) >= {*classes, "__version__"}
    assert [getattr(zipoverlay, name).__name__ for name in classes] == classes


@pytest.mark.parametrize("cls", MEMBERS, ids=lambda cls: cls.__name__)
def test_signatures(cls):
    for name, released in MEMBERS[cls].items():
        member = getattr(cls, name)
        if released is not None:
            assert_accepts(member, released)


def test_errors(clean):
    assert issubclass(ZipOverlayError, Exception)
    with pytest.raises(ZipOverlayError):
        OverlayFS.for_project(clean.root.parent)
    clean.zip_of("edited").write_bytes(b"damaged")
    with OverlayFS.for_project(clean.root, read_only=True) as fs:
        with pytest.raises(LookupError) as unknown:
            fs.package("unknown")
        with pytest.raises(OSError) as damaged:
            fs.listdir(clean.zip_of("edited").name)
        with pytest.raises(FileNotFoundError):
            fs.stat("/outside")
        with pytest.raises(OSError, match="Read-only"):
            (fs.package("plain") / "new").touch()
    assert isinstance(unknown.value, ZipOverlayError) and isinstance(damaged.value, ZipOverlayError)
    with pytest.raises(ValueError):
        fs.listdir()


def test_the_fsspec_entry_point(project):
    (entry,) = entry_points(group="fsspec.specs", name="zipoverlay")
    assert_accepts(
        entry.load().__init__, "*, cache=None, overlay=None, project=None, read_only=False"
    )
    zips = fsspec.filesystem("zipoverlay", project=project.root)
    try:
        assert isinstance(zips, entry.load())
        url = f"zipoverlay://{zips.package('edited')}/index.js"
        with fsspec.open(url, "r", project=project.root) as file:
            assert file.read() == "module.exports = 'changed';\n"
    finally:
        zips.close()


def test_the_package_runs_as_a_module():
    printed = subprocess.check_output([sys.executable, "-m", "zipoverlay", "--version"], text=True)
    assert printed == f"zipoverlay {zipoverlay.__version__}\n"
