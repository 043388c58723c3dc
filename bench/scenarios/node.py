"""Real tools, through the mount and through Yarn's own zip reader."""

from collections import defaultdict

from bench import mounts, workspace
from bench.processes import timed
from bench.results import OURS, YARN, BenchError, Evidence, Row, Target, beside, digest, turns

_NODE = ["node", "-r", "./.pnp.cjs", "-r", "./loaded.js"]
_LIMITS = {"fresh": 1.05, "warm": 0.95}


def load(settings):
    return _compare(settings, "`node load.js`", lambda out: ["load.js"])


def tsc(settings):
    arguments = ["bin.js", "typescript/bin/tsc", "srcs/a.ts", "--target", "es2020", "--listFiles"]
    arguments += ["--module", "commonjs"]
    return _compare(settings, "`tsc`", lambda out: [*arguments, "--outDir", out])


def webpack(settings):
    arguments = ["bin.js", "webpack-cli/bin/cli.js", "./srcs/i.js", "--mode", "production"]
    arguments += ["--stats", "errors-only"]
    return _compare(settings, "`webpack`", lambda out: [*arguments, "--output-path", out])


def _compare(settings, work, arguments):
    evidence, requests = Evidence(), {}
    samples = defaultdict(lambda: defaultdict(list))

    def once(key, states, mount=None):
        with workspace.scratch() as out:
            command, root = [*_NODE, *arguments(out)], workspace.project(key[1])
            run, asked = mount.timed(command, root) if mount else (timed(command, root), {})
            if (b"/.yarn/view/" in run.output) != (mount is not None):
                raise BenchError(f"{key[0]} read its packages from the wrong place")
            evidence.add(key[0], _files_read(run.output) + _files_written(out))
        for state in states:
            samples[state][key].append(run.seconds)
            requests[state, key] = asked

    for zips in settings.zips:
        workspace.archives(zips)
    # Not counted: it brings Node itself into the page cache.
    once((YARN, settings.zips[0]), [])
    contenders = [(name, zips) for zips in settings.zips for name in (OURS, YARN)]
    for key in turns(contenders, settings.rounds):
        if key[0] == YARN:
            once(key, _LIMITS)  # It keeps nothing between runs, so fresh and warm are the same.
            continue
        with mounts.zipoverlay(workspace.project(key[1])) as mount:
            for state in _LIMITS:
                once(key, [state], mount)

    for zips in settings.zips:
        for state, limit in _LIMITS.items():
            times, asked = beside(samples[state], zips), requests[state, (OURS, zips)]
            yield Row(f"{work}, {state}, {zips}", times, [Target(limit, YARN)], "s", asked)


def _files_read(output):
    lines = output.decode().splitlines()
    return [line.partition("/node_modules/")[2] for line in lines if "/node_modules/" in line]


def _files_written(folder):
    return [f"{path.name} {digest(path.read_bytes())}" for path in folder.iterdir()]
