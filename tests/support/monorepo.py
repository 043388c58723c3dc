"""A Yarn workspace project with everything that makes a `node_modules` layout hard."""

from tests.support.yarn import create_project

#: What `node main.js` prints in the project's root, whichever way its packages are found.
OUTPUT = """\
core@2.0.0
core@1.0.0
old with core@1.0.0
plugin with core@2.0.0
self@2 with self@1.0.0
built
portal with core@1.0.0
link with core@2.0.0
lib with core@2.0.0
app with core@1.0.0, plugin with core@1.0.0, lib with core@1.0.0
bundler with bundled, core@1.0.0
"""

_MAIN = """\
const names = "core alias @scope/old plugin self native door linked @repo/lib app bundler";
for (const name of names.split(" ")) console.log(require(name));
"""


def _reporting(text, *names):
    """An index.js that exports `text` and what each of `names` exports."""
    parts = ", ".join(f"require('{name}')" for name in names)
    return f"module.exports = '{text} with ' + [{parts}].join(', ');\n"


def _publish(registry):
    def publish(name, version, text, needs, **fields):
        registry.publish(name, version, {"index.js": _reporting(text, *needs)}, **fields)

    old_core = {"core": "1.0.0"}
    registry.publish("core", "1.0.0")
    registry.publish("core", "2.0.0")
    registry.publish("self", "1.0.0")
    registry.publish("devtool")
    registry.publish("foreign", os=["aix"])
    publish("@scope/old", "1.0.0", "old", ["core"], dependencies=old_core)
    publish("plugin", "1.0.0", "plugin", ["core"], peerDependencies={"core": "*", "absent": "*"})
    publish("self", "2.0.0", "self@2", ["self"], dependencies={"self": "1.0.0"})
    registry.publish(
        "native",
        files={"index.js": "module.exports = require('./built.json');\n"},
        scripts={"install": "echo '\"built\"' > built.json"},
        dependencies=old_core,
    )
    registry.publish(
        "bundler",
        files={
            "index.js": _reporting("bundler", "./node_modules/inside", "core"),
            "node_modules/inside/index.js": "module.exports = 'bundled';\n",
        },
        dependencies=old_core,
    )
    registry.publish(
        "@scope/tool",
        files={"cli.js": "console.log('tool', require('core'), ...process.argv.slice(2));\n"},
        bin={"tool": "./cli.js"},
        dependencies=old_core,
    )


def create_monorepo(root, registry, **options):
    """Publish its packages and install it. `options` are those of `create_project`.

    The workspaces are ".", "packages/app", "packages/app/nested", "packages/lib" and "../outside".
    The first two and the last have the command `tool`. The root has a devDependency, `devtool`.
    """
    _publish(registry)
    workspace = "workspace:*"
    tool = {"@scope/tool": "1.0.0"}
    top = {
        "name": "top",
        "version": "1.0.0",
        "workspaces": ["packages/*", "packages/app/nested", "../outside"],
        "dependencies": {
            **dict.fromkeys(["@scope/old", "plugin", "native", "bundler"], "1.0.0"),
            **tool,
            "core": "2.0.0",
            "self": "2.0.0",
            "alias": "npm:core@1.0.0",
            "door": "portal:./vendor/door",
            "linked": "link:./vendor/linked",
            "@repo/lib": workspace,
            "app": workspace,
        },
        "devDependencies": {"devtool": "1.0.0"},
        "optionalDependencies": {"foreign": "1.0.0"},
        "dependenciesMeta": {"native": {"built": True}},
    }
    folders = {
        "packages/app": (
            {
                "name": "app",
                "dependencies": {"core": "1.0.0", "plugin": "1.0.0", "@repo/lib": workspace} | tool,
            },
            _reporting("app", "core", "plugin", "@repo/lib"),
        ),
        "packages/app/nested": (
            {"name": "nested", "dependencies": {"core": "2.0.0", "top": workspace}},
            _reporting("nested", "core"),
        ),
        "packages/lib": (
            {"name": "@repo/lib", "peerDependencies": {"core": "*"}},
            _reporting("lib", "core"),
        ),
        "../outside": (
            {"name": "outside", "dependencies": {"@scope/old": "1.0.0", "app": workspace} | tool},
            _reporting("outside", "@scope/old"),
        ),
        "vendor/door": (
            {"name": "door", "dependencies": {"core": "1.0.0"}},
            _reporting("portal", "core"),
        ),
    }
    files = {"main.js": _MAIN, "vendor/linked/index.js": _reporting("link", "core")}
    for folder, (manifest, code) in folders.items():
        files[f"{folder}/package.json"] = {"version": "1.0.0", **manifest}
        files[f"{folder}/index.js"] = code
    return create_project(root, top, files, registry=registry, **options)
