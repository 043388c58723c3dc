"""An enabled Plug'n'Play project: a script on each back end, and a Node that starts the view."""

from collections import defaultdict

from bench import mounts
from bench.checkouts import COPY, FUSE, LINKER, checkouts
from bench.processes import timed
from bench.results import OURS, YARN, BenchError, Row, Target, turns

_WHERE = ["-p", "require.resolve('lodash')"]
# A run is short, so it takes more of them to get a steady median.
_REPEATS = 3


def run(settings):
    scripts, added = defaultdict(list), []
    with checkouts() as made:
        names = {COPY: COPY, FUSE: FUSE, YARN: LINKER}
        roots = {name: made.installed(kind, linker="pnp").root for name, kind in names.items()}

        def resolve(name, *node):
            done = timed([*node, *_WHERE], roots[name])
            if (b"/.yarn/view/" in done.output) != (name != YARN):
                raise BenchError(f"{name} reads its packages from {done.output.decode()}")
            return done.seconds

        for name in turns(roots, settings.rounds * _REPEATS):
            scripts[name].append(resolve(name, "yarn", "node"))
        for _ in range(settings.rounds * _REPEATS):
            mounts.end_server(roots[FUSE])
            cold, warm = (resolve(FUSE, "node", "-r", "./.pnp.cjs") for _ in range(2))
            added.append(cold - warm)
    yield Row("a Yarn script", dict(scripts), [Target(1, FUSE)])
    yield Row("what a cold start adds to a bare Node, after `unmount`", {OURS: added}, [Target(1)])
