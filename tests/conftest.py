import os

import pytest

pytest_plugins = [f"tests.support.{name}" for name in ("needs", "folding", "mounts", "yarn")]
if os.name == "nt":
    pytest_plugins.append("tests.support.windows")

# scripts/wine runs these.
collect_ignore = ["wine"] if os.name == "nt" else ["wine", "windows"]


@pytest.fixture(scope="session", autouse=True)
def shared_state_home(tmp_path_factory):
    """For fixtures of a wider scope. No test may write a history or a cache to the real home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def state_home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.getbasetemp() / "states" / os.urandom(8).hex()
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder
