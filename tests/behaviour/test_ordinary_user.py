import sys
from pathlib import Path

from tests.support.users import as_ordinary_user

HERE = Path(__file__).parent


def test_the_suite_passes_without_root(tmp_path):
    files = [HERE / name for name in ("permissions.py", "test_content.py", "test_kernel.py")]
    options = [
        "-q",
        "-p",
        "no:cacheprovider",
        "-k",
        "not many and not -tree",
        f"--basetemp={tmp_path}/base",
    ]
    command = [sys.executable, "-B", "-m", "pytest", *options, *map(str, files)]
    done = as_ordinary_user(command, cwd=tmp_path, owns=[tmp_path], timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
