pytest_plugins = [f"tests.support.{name}" for name in ("needs", "folding", "mounts", "yarn")]
