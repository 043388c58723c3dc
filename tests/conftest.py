pytest_plugins = ["tests.support.mounts", "tests.support.yarn"]
