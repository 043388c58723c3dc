"""Seeded random workspaces, with every kind of package that a linker treats in its own way."""

from random import Random

from tests.linkers.checkouts import NOTE_BUILD
from tests.support.zips import Symlink

MEMBERS = {"one": "one", "two": "one/two", "three": "packages/three"}
VERSIONS = ("1.0.0", "1.1.0", "2.0.0")

PATCH = """\
diff --git a/index.js b/index.js
--- a/index.js
+++ b/index.js
@@ -1 +1 @@
-module.exports = 'patched@1.0.0';
+module.exports = 'mended';
"""

#: The files and the package.json fields of each kind of package.
_KINDS = {
    "plain": ({"lib/deep/a b.js": "deep", "lib/é.txt": "accent", ".dotfile": ""}, {}),
    "command": ({"bin/run.js": "#!/usr/bin/env node\n"}, {"bin": "bin/run.js"}),
    "no-x-bit": ({"cli.js": "0"}, {"bin": {"shared": "./cli.js", "absent": "absent.js"}}),
    "bundler": ({"node_modules/in/index.js": "", "test/node_modules/fixture/index.js": ""}, {}),
    "built": (
        {"node_modules/in/index.js": "", "cli.js": "0"},
        {"bin": "cli.js", "scripts": {"postinstall": f"{NOTE_BUILD} && echo built > built.txt"}},
    ),
}


class RandomWorkspace:
    """Publishes its packages. `top`, `files` and `yarnrc` are for `Checkouts.make`."""

    def __init__(self, registry, seed, linker):
        self._random = random = Random(seed)
        kinds = [*_KINDS, *random.choices(list(_KINDS), k=4)]
        self.names = [f"{random.choice(['', '', '@s/'])}{k}-{n}" for n, k in enumerate(kinds)]
        for name, kind in zip(self.names, kinds, strict=True):
            files, fields = _KINDS[kind]
            for version in VERSIONS:
                own = {"index.js": f"// {name}@{version}\n", f"only-{version}/file": version}
                registry.publish(name, version, files | own, **fields, **self._needs(name, 3))
        registry.publish("patched")
        # In one place only: Yarn's clone of a package follows its links, and fails on some.
        registry.publish("linky", files={"lib/a.js": "", "a.js": Symlink("lib/a.js")})
        for system in ("aix", "irix", "sunos"):
            registry.publish(f"on-{system}", os=[system])

        members = {name: self._member(name, 5) for name in MEMBERS}
        self.top = self._member("top", 6) | {
            "workspaces": [*MEMBERS.values()],
            "optionalDependencies": {"on-aix": "1.0.0", "on-sunos": "1.0.0"},
            "scripts": {"postinstall": NOTE_BUILD},
        }
        self.top["dependencies"] |= {
            "patched": "patch:patched@npm%3A1.0.0#./fix.patch",
            "door": "portal:./vendor/door",
            "linked": "link:./vendor/linked",
        }
        self.files = {f"{MEMBERS[name]}/package.json": each for name, each in members.items()}
        self.files |= {
            "fix.patch": PATCH,
            "vendor/door/package.json": {"name": "door", "dependencies": {"on-irix": "1.0.0"}},
            "vendor/linked/index.js": "",
        }
        self.yarnrc = {"supportedArchitectures": {"os": ["current", "aix"]}} if seed % 4 < 2 else {}
        self.yarnrc["enableScripts"] = True
        if linker == "node-modules":
            # Yarn's other linker gives a link's target, and every equal file, the mode 777.
            self.top["dependencies"]["linky"] = "1.0.0"
            self.yarnrc |= self.linker_settings()

    def linker_settings(self):
        choose = self._random.choice
        return {
            "nmHoistingLimits": choose(["none", "none", "workspaces", "dependencies"]),
            "nmSelfReferences": choose([True, False]),
            "nmMode": choose(["classic", "classic", "hardlinks-local", "hardlinks-global"]),
        }

    def steps(self):
        """Yarn commands, each with the folder to run it in."""
        random = self._random
        added, upgraded, other = random.sample(self.names, 3)
        member = random.choice([*MEMBERS.values()])
        steps = [
            [(member, "add", f"{added}@1.1.0"), (member, "remove", added)],
            [(".", "add", f"{upgraded}@1.0.0", f"{other}@^1.0.0"), (".", "up", f"{upgraded}@2")],
            [(".", "dedupe")],
            [(".", "rebuild")],
            [(member, "workspaces", "focus"), (".", "install")],
        ]
        random.shuffle(steps)
        return [step for group in steps for step in group]

    def _member(self, name, most):
        member = {"name": name, "version": "1.0.0", **self._needs(name, most)}
        if (other := self._random.choice(list(MEMBERS))) != name:
            member["dependencies"][other] = "workspace:*"
        return member

    def _needs(self, own, most):
        """A package needs only those before it, since Yarn cannot order builds in a cycle."""
        random = self._random
        names = self.names[: self.names.index(own)] if own in self.names else self.names
        chosen = random.sample(names, min(len(names), random.randint(1, most)))
        peers = [name for name in chosen if random.random() < 0.25]
        ranges = ["1.0.0", "1.0.0", "^1.0.0", "2.0.0"]
        wanted = {name: random.choice(ranges) for name in chosen if name not in peers}
        if names and random.random() < 0.2:
            wanted["alias"] = f"npm:{random.choice(names)}@{random.choice(VERSIONS)}"
        return {"dependencies": wanted, "peerDependencies": dict.fromkeys(peers, "*")}
