pytest_plugins = ["tests.support.folding", "tests.support.mounts", "tests.support.yarn"]
