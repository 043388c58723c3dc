import os

pytest_plugins = [f"tests.support.{name}" for name in ("needs", "folding", "mounts", "yarn")]
if os.name == "nt":
    pytest_plugins.append("tests.support.windows")

# scripts/wine runs these.
collect_ignore = ["wine"] if os.name == "nt" else ["wine", "windows"]
