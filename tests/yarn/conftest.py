import os

import pytest

from tests.support.registry import Registry, pack
from tests.support.yarn import create_project

PATCH = """\
diff --git a/index.js b/index.js
--- a/index.js
+++ b/index.js
@@ -1 +1 @@
-module.exports = 'patched@1.0.0';
+module.exports = 'patched indeed';
"""

# The cache folder's name has every character that needs escaping in a manifest, but for the
# backslash, which Yarn reads as a separator in a setting.
ODD_CACHE = """../it's "é" here.zip/cache"""

SETUPS = {
    "yarn4": {},
    "yarn4-global": {"cache": "global"},
    "yarn4-odd-paths": {"yarnrc": {"cacheFolder": ODD_CACHE}},
    "yarn4-data-file": {"yarnrc": {"cacheFolder": ODD_CACHE, "pnpEnableInlining": False}},
    "yarn3": {"yarn": 3},
}


@pytest.fixture(autouse=True)
def no_user_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in [name for name in os.environ if name.startswith(("YARN_", "GIT_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session", params=SETUPS)
def sample(request, tmp_path_factory):
    """An installed project with one of each kind of dependency. Tests only read it."""
    with Registry() as registry:
        registry.publish("plain", "1.0.0")
        registry.publish("plain", "2.0.0-rc.1")
        registry.publish("@scope/tool", bin={"tool": "index.js"})
        registry.publish("patched")
        registry.publish("named.zip")
        registry.publish("unplugged", preferUnplugged=True)
        registry.publish("foreign", os=["aix"])
        registry.publish(
            "plugin",
            files={"index.js": "module.exports = 'plugin with ' + require('plain');"},
            peerDependencies={"plain": "*", "absent": "*"},
        )
        return create_project(
            tmp_path_factory.mktemp("sample").resolve() / "above.zip" / "my project",
            {
                "name": "top",
                "workspaces": ["member.zip"],
                "dependencies": {
                    "plain": "1.0.0",
                    "alias": "npm:plain@2.0.0-rc.1",
                    "@scope/tool": "^1.0.0",
                    "patched": "patch:patched@npm%3A1.0.0#./fix.patch",
                    "named.zip": "1.0.0",
                    "unplugged": "1.0.0",
                    "plugin": "1.0.0",
                    "packed": "file:./packed.tgz",
                    "linked": "link:./linked",
                },
                "optionalDependencies": {"foreign": "1.0.0"},
            },
            {
                "member.zip/package.json": {
                    "name": "member",
                    "dependencies": {"plain": "2.0.0-rc.1", "plugin": "1.0.0"},
                },
                "fix.patch": PATCH,
                "packed.tgz": pack({"package.json": '{"name": "packed", "version": "3.0.0"}'}),
                "linked/index.js": "",
            },
            registry=registry,
            **SETUPS[request.param],
        )
