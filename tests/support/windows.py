"""Runs the tests that were written for Linux on Windows, and skips those that cannot, with why.

A test is skipped when its own code reaches for a call or a program that Windows lacks, or for a
symlink where there are none. The others are named in `_NOT_ON_WINDOWS`.
"""

import fnmatch
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

_TESTS = str(Path(__file__).parents[1])

#: Patterns of test ids, by the reason.
_NOT_ON_WINDOWS = {
    "needs a POSIX shell; tests/windows has its like": [
        "copy/test_changes.py::test_a_change_reaches_the_overlay",
        "copy/test_changes.py::test_a_change_and_its_reset",
        "copy/test_changes.py::test_a_file_that_was_written_and_then_lost",
    ],
    "needs modes": [
        "copy/test_changes.py::test_a_mode_from_one_side",
        "copy/test_changes.py::test_a_read_only_copy",
    ],
    "under Wine an open zip keeps its name when it is deleted": [
        "library/test_changes.py::test_without_the_zip",
    ],
    "is about POSIX's own calls": [
        "system/test_pythons.py",
        "copy/test_damage.py::test_a_change_is_synced_before",
        "copy/test_faults.py::test_the_pass_does_what_a_failed_helper",
    ],
    "needs a name that Windows forbids": ["library/test_path.py::test_glob_starts_anywhere"],
    "renames over a file that is being read, which `os.replace` cannot": ["copy/test_races.py"],
    "needs Linux's Yarn; tests/wine has its like": ["copy/test_commands.py"],
}


@functools.cache
def has_symlinks(symlink=os.symlink):
    """Wine says that it has made one, and has not."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            symlink("target", f"{folder}/link")
        except OSError:
            return False
        return bool(os.listdir(folder))


@pytest.fixture(autouse=True, scope="session")
def _only_what_windows_has():
    start, symlink = subprocess.Popen.__init__, os.symlink

    def start_or_skip(self, words, *arguments, **options):
        if not isinstance(words, str) and not os.path.splitext(words[0])[1]:
            self._child_created = False
            pytest.skip(f"needs Linux's {words[0]}")
        start(self, words, *arguments, **options)

    def symlink_or_skip(*arguments, **options):
        callers = [sys._getframe(depth).f_globals["__name__"] for depth in (1, 2)]
        is_optional = any(name.startswith(("zipoverlay.", "_pytest.pathlib")) for name in callers)
        if not is_optional and not has_symlinks():
            pytest.skip("needs symlinks")
        symlink(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess.Popen, "__init__", start_or_skip)
        patch.setattr(Path, "rename", Path.replace)
        patch.delattr("_winapi.CopyFile2", raising=False)  # Wine 8 lacks it, and `shutil` can too.
        patch.setattr(os, "symlink", symlink_or_skip)
        yield


def pytest_collection_modifyitems(items):
    for item in items:
        for reason, patterns in _NOT_ON_WINDOWS.items():
            if any(fnmatch.fnmatchcase(item.nodeid, f"tests/{each}*") for each in patterns):
                item.add_marker(pytest.mark.skip(reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skipping_what_lacks())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skipping_what_lacks())


def _skipping_what_lacks():
    try:
        return (yield)
    except AttributeError as error:
        place = pytest.ExceptionInfo.from_exception(error).traceback[-1].path
        if getattr(error.obj, "__name__", "") in ("os", "signal") and str(place).startswith(_TESTS):
            pytest.skip(f"needs {error.obj.__name__}.{error.name}")
        raise
    except PermissionError as error:
        if "Symlinks need" in str(error):
            pytest.skip("needs symlinks")
        raise
