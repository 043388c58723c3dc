"""Nothing relies on what only some Pythons have. `scripts/test-versions` runs real ones."""

import ast
import errno
import os
import re
from pathlib import Path

import pytest

import zipoverlay
from zipoverlay import system

#: What conda-forge's 3.11 and 3.15 lack, being built for glibc 2.17, and what 3.15 has dropped.
ABSENT = re.compile(
    r"(RWF|MFD|F_SEAL|F_OFD)_\w+|F_(ADD|GET)_SEALS|MADV_FREE|EPOLLEXCLUSIVE|SO_INCOMING_CPU"
    r"|TCP_NOTSENT_LOWAT|P_PIDFD|pidfd_\w+|memfd_create|copy_file_range|statx|SetPointerType"
)
#: Arguments that raise `NotImplementedError` there.
REFUSED = {"posix_spawn": {"setsid"}, "posix_spawnp": {"setsid"}}
MODULES = {"os", "fcntl", "mmap", "select", "signal", "socket", "ctypes"}


def unportable(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in MODULES:
            yield from filter(ABSENT.fullmatch, [node.attr])
        elif isinstance(node, ast.ImportFrom) and node.module in MODULES:
            yield from filter(ABSENT.fullmatch, (each.name for each in node.names))
        elif isinstance(node, ast.Call):
            for function in (node.func, *node.args[:1]):  # The second is for `partial`.
                refused = REFUSED.get(getattr(function, "attr", None), set())
                yield from refused & {each.arg for each in node.keywords}


def test_the_package_names_nothing_that_a_usual_python_lacks():
    sample = "from os import pidfd_open; os.RWF_APPEND; partial(os.posix_spawn, setsid=True)"
    assert sorted(unportable(sample)) == ["RWF_APPEND", "pidfd_open", "setsid"]
    files = Path(zipoverlay.__file__).parent.rglob("*.py")
    assert [(path, name) for path in files for name in unportable(path.read_bytes())] == []


@pytest.mark.parametrize("lack", [None, "Python", "kernel"])
def test_append_leaves_the_descriptor_as_it_was(tmp_path, monkeypatch, lack):
    def refuse(*arguments):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    if lack == "Python":
        monkeypatch.delattr(os, "RWF_APPEND", raising=False)
    elif lack == "kernel":
        monkeypatch.setattr(os, "pwritev", refuse)
    path = tmp_path / "file"
    path.write_bytes(b"abc")
    with open(path, "r+b") as file, open(path, "rb") as reader:
        assert system.append(file.fileno(), memoryview(b"d\0f")) == 3
        system.write_at(file.fileno(), b"A", 0)
        with pytest.raises(OSError, match="Bad file descriptor"):
            system.append(reader.fileno(), b"g")
    assert path.read_bytes() == b"Abcd\0f"
