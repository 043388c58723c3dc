"""A small project: `a` has a peer, `b` has a command and an older `c`, and `native` has a build."""

import json

from tests.linkers.checkouts import NOTE_BUILD

DEPENDENCIES = {"a": "1.0.0", "b": "1.0.0", "c": "2.0.0", "native": "1.0.0"}


def index_of(name, version="1.0.0"):
    """Long enough for a change at its end to merge with one at its start."""
    return f"module.exports = '{name}@{version}';\n" + "// line\n" * 10


def publish(registry):
    build = {"postinstall": f"{NOTE_BUILD} && echo built > built.txt"}
    fields = {"b": {"bin": "cli.js", "dependencies": {"c": "1.0.0"}}, "native": {"scripts": build}}
    fields["a"] = {"peerDependencies": {"c": "*"}}
    for name in DEPENDENCIES:
        for version in ("1.0.0", "2.0.0"):
            files = {"index.js": index_of(name, version), "lib/x.js": "x\n"}
            files["cli.js"] = "#!/usr/bin/env node\nconsole.log(require('c'));\n"
            registry.publish(name, version, files, **fields.get(name, {}))


def make_small(checkouts, linker, backend=None, *, install=True, scripts=None, **options):
    top = {"name": "top", "dependencies": DEPENDENCIES, **({"scripts": scripts} if scripts else {})}
    yarnrc = {"enableScripts": True, **options.pop("yarnrc", {})}
    checkout = checkouts.make(top, linker=linker, backend=backend, yarnrc=yarnrc, **options)
    if install:
        checkout.yarn("install")
    return checkout


def edit(checkout, name="a", text="// edited\n"):
    """Append to a package's index.js, and save it by a rename, as editors do."""
    file = checkout.root / "node_modules" / name / "index.js"
    draft = file.with_name(".index.js.draft")
    draft.write_text(file.read_text() + text)
    draft.replace(file)


def is_edited(checkout, name="a"):
    return checkout.read(f"node_modules/{name}/index.js").endswith("// edited\n")


def changed(checkout):
    """The names of the packages that `status` lists."""
    listed = json.loads(checkout.zipoverlay("status", "--json").stdout)["packages"]
    return sorted(each["label"] for each in listed)
