pytest_plugins = ["tests.support.yarn"]
