"""The project under test, on a small disk, and running commands in it."""

import itertools
import json
import os
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.soak.ledger import PACKAGE, zipped_files
from tests.soak.writer import LOST
from tests.support.yarn import create_project

WRITERS = ("first", "second", "third")
#: No command needs nearly this long, on however busy a machine.
HANG_SECONDS = 150

_CHECKOUT = Path(__file__).resolve().parents[2]
_BUILD = """
import {createRequire} from 'node:module';
import fs from 'node:fs';
import path from 'node:path';
import modules from 'modules';
const require = createRequire(import.meta.url);
const lib = path.join(path.dirname(require.resolve('scripts')), 'lib');
const sum = fs.readdirSync(lib).reduce((sum, name) => sum + require(path.join(lib, name)), 0);
fs.writeFileSync('built.txt', `${modules} ${sum} ${require('written')}`);
"""
_FILES = 100


class Site:
    def __init__(self, folder, registry, backend, linker):
        self.folder, self.backend, self.has_tree = folder, backend, linker != "pnp"
        self.disk, self.ledgers, self.logs = folder / "disk", folder / "ledgers", folder / "logs"
        self.runtime = self.ledgers / "run"
        self.logs.mkdir()
        for place in (self.disk, self.ledgers):
            place.mkdir()
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "soak", place], check=True)
        self.problems = []
        self.outcomes = Counter()
        self.is_enabled = False
        self._numbers = itertools.count()
        self._started = time.monotonic()

        _publish(registry)
        project = create_project(
            self.disk / "project",
            self._package_json(extra=False),
            {"build.mjs": _BUILD},
            yarnrc={"enableScripts": True, "nodeLinker": linker},
            registry=registry,
        )
        self.root = project.root
        self.env = {
            **project.env,
            "PYTHONPATH": str(_CHECKOUT),
            "ZIPOVERLAY_BACKEND": backend,
            "ZIPOVERLAY_RUNTIME_DIR": str(self.runtime),
            "XDG_STATE_HOME": str(self.ledgers / "state"),
            "XDG_CACHE_HOME": str(self.disk / "cache"),
            **{f"GIT_{who}_NAME": "Soak" for who in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{who}_EMAIL": "soak@example.invalid" for who in ("AUTHOR", "COMMITTER")},
        }

    def note(self, text):
        with open(self.folder / "events", "a") as events:
            print(f"{time.monotonic() - self._started:8.2f} {text}", file=events)

    def fail(self, problem):
        self.note(f"PROBLEM {problem}")
        self.problems.append(problem)

    def run(self, job, *command, must=False, seconds=0, on_start=lambda pid: None):
        """Returns the output if it succeeded. `seconds` is how long it means to take."""
        log = self.logs / f"{next(self._numbers)}-{job}"
        self.note(f"start {log.name}: {' '.join(map(str, command))}")
        with open(log, "w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(
                command, cwd=self.root, env=self.env, start_new_session=True, **streams
            )
        on_start(process.pid)
        deadline = time.monotonic() + seconds + HANG_SECONDS
        while process.poll() is None and not self.problems:
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            if time.monotonic() > deadline:
                self.fail(f"{log.name} hangs\n{describe_processes()}")
        text = log.read_text(errors="replace")
        self.note(f"end {log.name}: {process.returncode} {text.strip()[-200:]!r}")
        self.outcomes[job, process.returncode == 0] += 1
        if must and process.returncode:
            self.fail(f"{log.name} failed with no fault present\n{text}")
        return text if process.returncode == 0 else None

    def read_logs(self):
        """Of the commands, whose writers may outlive them, and of the servers."""
        for log in (*self.logs.iterdir(), *self.ledgers.glob("run*/*.log")):
            with suppress(FileNotFoundError):
                text = log.read_text(errors="replace")
                vanished = log.name.endswith(("-gc", "-inspect")) and "[Errno 2]" in text
                if vanished or LOST in text or "Traceback (most recent" in text:
                    self.fail(f"{log.name}\n{text[-4000:]}")

    def ask_for(self, *, extra):
        """Replace `package.json`, in one step so that a full disk leaves it whole."""
        draft = self.disk / "package.json"
        draft.write_text(json.dumps(self._package_json(extra), indent=2) + "\n")
        os.replace(draft, self.root / "package.json")

    def built_well(self):
        total = sum(range(_FILES))
        return (self.root / "built.txt").read_text() == f"{total} {total} peer@1.0.0"

    def _package_json(self, extra):
        names = [*(["extra"] if extra else []), "modules", "peer", "scripts", PACKAGE]
        return {
            "name": "soak",
            "scripts": {"build": "node build.mjs"},
            "dependencies": dict.fromkeys(names, "1.0.0"),
        }


def processes():
    """The command lines of all that the soak has started, by id. It has the namespace to itself."""
    found = {}
    for pid in {int(name) for name in os.listdir("/proc") if name.isdigit()} - {1, os.getpid()}:
        with suppress(OSError):
            if line := Path(f"/proc/{pid}/cmdline").read_bytes():
                found[pid] = os.fsdecode(line.replace(b"\0", b" "))
    return found


def describe_processes():
    lines = []
    for pid, command in sorted(processes().items()):
        with suppress(OSError):
            waits = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/wchan")]
            lines.append(f"  {pid} {command[-120:]}: {' '.join(waits)}")
    return "\n".join(lines)


def _publish(registry):
    numbers = range(_FILES)
    registry.publish("peer")
    registry.publish("extra", scripts={"postinstall": "node -e \"require('./index.js')\""})
    scripts = {f"lib/{n}.js": f"module.exports = {n};" for n in numbers}
    registry.publish("scripts", files={"index.js": "", **scripts})
    modules = {f"{n}.js": f"export default {n};" for n in numbers}
    index = "".join(f"import n{n} from './{n}.js';\n" for n in numbers)
    index += f"export default {' + '.join(f'n{n}' for n in numbers)};"
    registry.publish("modules", files={"index.js": index, **modules}, type="module")
    written = {name: data for each in WRITERS for name, data in zipped_files(each).items()}
    written["index.js"] = "module.exports = require('peer');"
    registry.publish(PACKAGE, files=written, peerDependencies={"peer": "*"})
