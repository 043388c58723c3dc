"""Real tools, as a user types them: on stock Yarn, under zipoverlay and on `node_modules`."""

import re
from collections import defaultdict
from contextlib import ExitStack

from bench import mounts, workspace
from bench.processes import timed
from bench.results import YARN, BenchError, Evidence, Row, Target, turns

FRESH, WARM, COPY = "`run`, fresh mount", "enabled, warm", "`run`, copy in place"
PLAIN = "plain `node_modules`"

_PREFIXES = {
    YARN: [],
    FRESH: [workspace.ZIPOVERLAY, "run", "--backend=fuse", "--"],
    WARM: ["env", "ZIPOVERLAY_BACKEND=fuse"],
    COPY: [workspace.ZIPOVERLAY, "run", "--backend=copy", "--"],
    PLAIN: [],
}
_CLONES = {WARM: "enabled", COPY: "copy", PLAIN: "plain"}
_TOOL_LIMITS = (1.1, 0.95, 1.2)
_OUT = "{out}"

_checked = set()


def load(settings):
    command = "node -r ./loaded.js load.js"
    return _compare(settings, "`load.js`, by `require`", "stored", command, (1.1, 0.85, 1.1))


def imports(settings):
    work = "lodash-es and d3, by `import`"
    return _compare(settings, work, "esm", "node import.js", (0.9, 0.65, 1.0), "names from")


def tsc(settings):
    return _compare(settings, "tsc", "stored", f"tsc -p srcs --listFiles --outDir {_OUT}")


def webpack(settings):
    command = f"webpack ./srcs/i.js --mode production --stats errors-only --output-path {_OUT}"
    return _compare(settings, "webpack", "stored", command)


def eslint(settings):
    return _compare(settings, "ESLint", "stored", "eslint load.js srcs/i.js", proof="quotes")


def vite(settings):
    command = f"vite build --outDir {_OUT}"
    return _compare(settings, "a Vite build", "esm", command, proof="modules transformed")


def vitest(settings):
    return _compare(settings, "a Vitest run", "esm", "vitest run --no-cache", proof="passed")


def _compare(settings, work, project, command, limits=_TOOL_LIMITS, proof=None):
    """All must read the same packages' files, write the same names, and print the same `proof`."""
    evidence, samples, files_read = Evidence(), defaultdict(list), {}

    def once(name):
        with workspace.scratch() as out:
            words = [word.format(out=out) for word in command.split()]
            run = timed([*_PREFIXES[name], "yarn", *words], roots[name])
            lines = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", run.output.decode()).splitlines()
            read = {line.rpartition("/node_modules/")[2] for line in lines if "_modules/" in line}
            if name == PLAIN:  # There a package also finds optional ones that it does not declare.
                read &= files_read[WARM]
            files_read[name] = read
            printed = [line for line in lines if proof and proof in line]
            evidence.add(name, [*read, *printed, *(path.name for path in out.iterdir())])
        return run.seconds

    with ExitStack() as stack:
        stack.callback(mounts.end_server, workspace.clone(project, _CLONES[WARM]))
        roots = {name: _root(project, name) for name in _PREFIXES}
        for name in (WARM, PLAIN):  # Not counted: it warms the server, and the page cache.
            once(name)
        for name in turns(_PREFIXES, settings.rounds):
            samples[name].append(once(name))
    targets = [
        Target(limit, YARN, name) for name, limit in zip((FRESH, WARM, COPY), limits, strict=True)
    ]
    yield Row(work, {name: samples[name] for name in _PREFIXES}, targets)


def _root(project, name):
    """A clone for each way that leaves something in the project, checked to use that way."""
    root = (
        workspace.clone(project, _CLONES[name]) if name in _CLONES else workspace.project(project)
    )
    if (root, name) not in _checked:
        mounts.end_server(root)  # What a killed run has left.
        if name == WARM:
            timed([workspace.ZIPOVERLAY, "enable"], root)
        elif name == PLAIN:
            timed(["yarn", "config", "set", "nodeLinker", "node-modules"], root)
            timed(["yarn", "install"], root)
        package = "d3" if project == "esm" else "lodash"
        script = f"require.resolve('{package}')"
        found = timed([*_PREFIXES[name], "yarn", "node", "-p", script], root).output
        if (b"/.yarn/view/" in found) != (name not in (YARN, PLAIN)):
            raise BenchError(f"{name} reads its packages from {found.decode()}")
        _checked.add((root, name))
    return root
