"""A fresh clone's first result: fetching zips on first use, or downloading them all before."""

import shutil
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from bench import workspace
from bench.processes import timed
from bench.results import OURS, BenchError, Evidence, Row, Target, turns

EVERYTHING = "download everything"

_DELAY_SECONDS = 0.03
_WORK = {
    "`yarn tsc --version`": ["yarn", "tsc", "--version"],
    "`node load.js`": ["node", "-r", "./.pnp.cjs", "-r", "./loaded.js", "load.js"],
}


def run(settings):
    for zips in settings.zips:
        workspace.archives(zips)
        with _serving(workspace.cache(zips)) as (url, sent):
            for work, command in _WORK.items():
                seconds, sizes, evidence = defaultdict(list), defaultdict(list), Evidence()
                for name in turns((OURS, EVERYTHING), settings.rounds):
                    sent.clear()
                    runs = _first_result(name, workspace.project(zips), url, command)
                    if len(sent) != len(set(sent)):
                        raise BenchError(f"{name} fetched a zip twice")
                    lines = runs[-1].output.decode().splitlines()
                    evidence.add(name, [_without_place(line) for line in lines])
                    seconds[name].append(sum(each.seconds for each in runs))
                    sizes[name].append(sum(path.stat().st_size for path in sent))
                targets = [Target(1, EVERYTHING)]
                yield Row(f"{work}, empty cache, {zips}", dict(seconds), targets)
                yield Row(f"{work}, bytes fetched, {zips}", dict(sizes), targets, "B")


def _first_result(name, installed, url, command):
    with workspace.scratch() as scratch:
        root = scratch / "clone"
        shutil.copytree(installed, root, ignore=shutil.ignore_patterns("cache", "overlay", "view"))
        if name == OURS:
            return [timed([workspace.ZIPOVERLAY, "run", "--remote", url, "--", *command], root)]
        return [timed([workspace.ZIPOVERLAY, "fetch", "--remote", url], root), timed(command, root)]


def _without_place(line):
    """A module's path within its package, or any other line as it is."""
    return line.partition("/node_modules/")[2] or line.rpartition("/")[2]


@contextmanager
def _serving(folder):
    """Yields the URL, and the list of files asked for."""
    sent = []

    class Handler(SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        # Or a small reply would wait 40 ms for the acknowledgement of its header.
        disable_nagle_algorithm = True

        def do_GET(self):
            time.sleep(_DELAY_SECONDS)
            if (path := folder / self.translate_path(self.path)).exists():
                sent.append(path)
            super().do_GET()

        def log_message(self, *_):
            """Keep requests out of the report."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):
            """A run that ends hangs up on what it was fetching ahead."""

    with Server(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", sent
        finally:
            server.shutdown()
