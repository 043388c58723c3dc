"""What `zipoverlay run` adds to a command, from nothing mounted to unmounted."""

from bench import mounts, workspace
from bench.processes import timed
from bench.results import OURS, YARN, BenchError, Row, Target, turns
from zipoverlay.fuse import table

# A run is short, so it takes more of them to get a steady median.
_REPEATS = 5


def run(settings):
    root = workspace.project("stored")
    commands = {
        OURS: [workspace.ZIPOVERLAY, "run", "--", "true"],
        YARN: ["yarn", "node", "-e", "0"],
    }
    for command in commands.values():
        timed(command, root)
    samples = {name: [] for name in commands}
    for name in turns(commands, settings.rounds * _REPEATS):
        samples[name].append(timed(commands[name], root).seconds)
        if table.at(mounts.view_of(root)):
            raise BenchError(f"{root} is still mounted after {name}")
    yield Row("`zipoverlay run -- true` and `yarn node -e 0`", samples, [Target(1, YARN)])
