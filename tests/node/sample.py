"""A project for comparing resolvers: a seeded random graph, and programs that lean on Node."""

import json
import random

from tests.support.registry import Registry
from tests.support.yarn import create_project

_NAMES = ["a", "b", "c", "@s/d", "@s/e", "f.js", "g", "h", "i", "events"]
_LIBRARIES = ["classic", "dual", "loader", "modern"]
_FILES = [
    *("index.js", "index.json", "index.mjs", "main.js", "main.cjs", "lib.js", "lib.json", "bare"),
    *("lib/index.js", "lib/a.js", "lib/a.json", "lib/a/index.js", "lib/b c.js", "lib/é#%.js"),
]
_FIELDS = {
    "type": ["module", "commonjs"],
    "main": ["main", "./main.cjs", "lib", "lib/", "lib/a", ".", "missing", "../outside", ""],
    "exports": [
        "./main.js",
        None,
        {"import": "./index.mjs", "require": "./main.cjs"},
        {"module-sync": "./index.mjs", "node-addons": "./lib.js", "default": "./main.js"},
        {".": [{"worker": "./lib.js"}, "./index.js"], "./*": "./lib/*.js", "./lib": None},
        {".": "./main", "./package.json": "./package.json", "./bad": "../a"},
    ],
    "imports": [
        {"#a": "./lib/a.js", "#dep": "a", "#fs": "fs", "#gone": "./gone.js", "#loop": "#a"},
        {"#*": {"import": "./lib/*.json", "default": "./lib/*.js"}},
    ],
}

_HOOKS = """
import { name } from "modern";
export const resolve = (specifier, context, next) =>
  next(specifier === "made-up" ? name : specifier, context);
"""
_HOOKED = 'import { name } from "made-up"; import old from "classic"; console.log(name, old.name);'

PROGRAMS = {
    "features.mjs": """
        import { execFileSync, fork } from "node:child_process";
        import { once } from "node:events";
        import { createRequire, register } from "node:module";
        import { Worker } from "node:worker_threads";
        import classic, { named } from "classic";
        import data from "classic/data.json" with { type: "json" };
        import * as modern from "modern";
        import { peer } from "member";

        const require = createRequire(import.meta.url);
        const failure = (specifier) => import(specifier).catch((e) => e.code ?? e.name);
        const hooked = { execArgv: ["--no-warnings", "--loader", "./hooks.mjs"] };
        const found = {
          classic: [classic.name, named, classic === require("classic"), data],
          modern: { ...modern },
          peer,
          query: (await import("./hooks.mjs?1")) === (await import("./hooks.mjs?2")),
          api: [require("pnpapi").VERSIONS.std, process.versions.pnp],
          required: await (async () => require("modern/name").name)().catch((e) => e.code),
          failures: await Promise.all(["undeclared", "modern/hidden", "./no.js"].map(failure)),
          worker: await once(new Worker("./leaf.mjs"), "message"),
          hookedWorker: await once(new Worker("./leaf.mjs", hooked), "message"),
          hookedFork: (await once(fork("leaf.mjs", hooked), "message"))[0],
          child: execFileSync(process.execPath, ["leaf.mjs"], { encoding: "utf8" }),
        };
        register("./hooks.mjs", import.meta.url);
        found.hooked = (await import("made-up")).name;
        console.log(JSON.stringify(found));
    """,
    # Once any hook is registered, Node sends each `require` through it, as a URL.
    "requires.cjs": """
        const fs = require("fs"), Module = require("module"), path = require("path");
        const { _resolveFilename } = Module;
        Module._resolveFilename = function (request, ...rest) {
          return request === "mocked" ? "mocked" : _resolveFilename.call(this, request, ...rest);
        };
        require.cache.mocked = { exports: "mock", loaded: true };
        require.extensions[".txt"] = (module) => (module.exports = "text");
        const fake = Object.assign(new Module("fake"), { filename: "relative.js", paths: [] });
        const attempts = {
          package: () => require("classic").name,
          json: () => require("classic/data"),
          conditions: () => path.basename(require.resolve("dual")) + require("dual"),
          builtins: () => ["node:test", "node:fs", "fs/promises"].map((n) => typeof require(n)),
          builtinNames: () => ["node:test", "node:fs", "fs"].map((n) => require.resolve(n)),
          mocked: () => [require("mocked"), require.resolve("mocked")],
          extension: () => require("./odd/note"),
          oddName: () => require("./odd/a#b?c%20 é.cjs"),
          noParent: () => Module._load("classic", null).name,
          fakeParent: () => fake.require("classic").name,
          paths: () => path.basename(require.resolve("./note", { paths: [`${__dirname}/odd`] })),
          missing: () => require("undeclared"),
          imported: async () => (await import("./odd/requires.cjs")).default,
          importedDual: async () => (await import("dual")).default,
        };
        (async () => {
          for (const [name, attempt] of Object.entries(attempts)) {
            console.log(name, await (async () => attempt())().catch((e) => e.code ?? e.message));
          }
        })();
    """,
    "odd/note.txt": "",
    "odd/a#b?c%20 é.cjs": "module.exports = require('path').basename(__filename);",
    "odd/requires.cjs": "module.exports = [require('dual'), typeof require.cache];",
    "descriptor.cjs": 'console.log(require("fs").readFileSync(3, "utf8"));',
    "leaf.mjs": """
        import { parentPort } from "node:worker_threads";
        import { name } from "modern";
        if (parentPort) parentPort.postMessage(name);
        else if (process.send) process.send(name, () => process.disconnect());
        else console.log(name);
    """,
    "hooks.mjs": _HOOKS,
    "hooked.mjs": _HOOKED,
    "register.mjs": 'import m from "node:module"; m.register("./hooks.mjs", import.meta.url);',
    "sync-hooks.cjs": """
        require("module").registerHooks({
          resolve: (name, context, next) => next(name === "made-up" ? "modern" : name, context),
        });
    """,
    "no-extension": 'import("modern").then((m) => console.log(m.name, require("classic").name));',
    "member/package.json": {
        "name": "member",
        "type": "module",
        "peerDependencies": {"modern": "*"},
    },
    "member/index.js": 'export { name as peer } from "modern";',
}


def install(root, yarn, seed):
    with Registry() as registry:
        graph = _publish_graph(registry, random.Random(seed))
        _publish_libraries(registry)
        dependencies = {**graph, **dict.fromkeys(_LIBRARIES, "1"), "member": "workspace:*"}
        fields = {"name": "top", "workspaces": ["member"], "dependencies": dependencies}
        return create_project(root, fields, PROGRAMS, yarn=yarn, registry=registry)


def _publish_graph(registry, chance):
    """Returns the project's own dependencies."""

    def some(most, but=None):
        names = chance.sample([name for name in _NAMES if name != but], chance.randint(0, most))
        return {name: chance.choice("12") for name in names}

    for name in _NAMES:
        for version in ("1.0.0", "2.0.0"):
            fields = {key: chance.choice(_FIELDS[key]) for key in _FIELDS if chance.random() < 0.5}
            files = dict.fromkeys(chance.sample(_FILES, chance.randint(6, len(_FILES))), "{}")
            if chance.random() < 0.4:
                files["lib/package.json"] = json.dumps({"main": chance.choice(_FIELDS["main"])})
            registry.publish(
                name,
                version,
                files,
                dependencies=some(2, but=name) | {"alias": "npm:a@2"} if name != "a" else {},
                peerDependencies=dict.fromkeys(some(1, but=name), "*"),
                preferUnplugged=chance.random() < 0.1,
                **fields,
            )
    return {name: chance.choice("12") for name in chance.sample(_NAMES, 7)}


def _publish_libraries(registry):
    registry.publish(
        "classic",
        files={"index.js": "exports.name = 'classic'; exports.named = 1;", "data.json": "[2]"},
    )
    registry.publish(
        "dual",
        exports={"module-sync": "./sync.cjs", "import": "./import.cjs", "require": "./require.cjs"},
        files={f"{n}.cjs": f"module.exports = '{n}';" for n in ("sync", "import", "require")},
    )
    registry.publish(
        "loader", exports="./hooks.mjs", files={"hooks.mjs": _HOOKS}, dependencies={"modern": "1"}
    )
    many = {f"many/{number}.js": "export {};" for number in range(50)}
    registry.publish(
        "modern",
        type="module",
        dependencies={"classic": "1"},
        exports={".": "./index.js", "./name": "./name.js", "./many": "./many.js"},
        imports={"#name": "./name.js", "#classic": "classic"},
        files={
            "index.js": """
                export { name } from "#name";
                export { name as self } from "modern/name";
                export { named } from "#classic";
            """,
            "name.js": "export const name = 'modern';",
            "many.js": "".join(f'import "./{name}";' for name in many),
            **many,
        },
    )
