"""Installs the sample projects in a scratch folder, and runs their checks there."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

PROJECTS = Path(__file__).parent / "projects"
TIMEOUT_SECONDS = 600
QUIET = {
    **{f"{tool}_TELEMETRY_DISABLED": "1" for tool in ("ASTRO", "NEXT", "NUXT", "SLS", "TURBO")},
    "ASTRO_DISABLE_UPDATE_CHECK": "true",
    "DO_NOT_TRACK": "1",
    "NG_CLI_ANALYTICS": "false",
    "NO_COLOR": "1",
    "STORYBOOK_DISABLE_TELEMETRY": "1",
    "TURBO_NO_UPDATE_NOTIFIER": "1",
    "YARN_ENABLE_IMMUTABLE_INSTALLS": "0",
    "YARN_ENABLE_TELEMETRY": "0",
}


class Workshop:
    """Keeps each project, and the log of each run, in `scratch`."""

    def __init__(self, scratch):
        self.scratch = scratch

    def installed(self, project, linker="pnp"):
        """Both linkers get the same lockfile. A project with no check is never built."""
        root = self.scratch / f"{project}-{linker}"
        if not (done := root.with_name(f"{root.name}.installed")).exists():
            shutil.copytree(PROJECTS / project, root, dirs_exist_ok=True)
            (root / "yarn.lock").touch()
            if linker != "pnp":
                shutil.copy(self.installed(project) / "yarn.lock", root)
            (root / ".yarnrc.yml").write_text(f"nodeLinker: {linker}\n")
            mode = [] if (root / "check.sh").exists() else ["--mode=skip-build"]
            with open(root.with_name(f"{root.name}.log"), "w") as log:
                command = ["yarn", "install", *mode]
                subprocess.run(command, cwd=root, env=os.environ | QUIET, check=True, stdout=log)
            done.touch()
        return root

    def on_stock_yarn(self, check, linker):
        """Like `under_zipoverlay`. This output does not depend on zipoverlay, so it is kept."""
        kept = self.scratch / f"{check.name}.{linker}.json"
        if not kept.exists():
            output = self._run(self.installed(check.project, linker), check, linker)
            kept.write_text(json.dumps(output))
        return json.loads(kept.read_text())

    def under_zipoverlay(self, check, backend, layout):
        """The check's output, or None if it fails."""
        options = [f"--backend={backend}", *([f"--node-modules={layout}"] if layout else [])]
        prefix = "zipoverlay", "run", *options, "--"
        root = self.installed(check.project)
        if backend == "copy" and not layout and check.argument:
            # Its other checks use a layout, and each change of layout would unpack it all again.
            root, original = root.with_name(f"{root.name}-again"), root
            if not root.exists():
                shutil.copytree(original, root, ignore=shutil.ignore_patterns("view", ".next"))
        return self._run(root, check, f"{backend}-{layout}", *prefix)

    def _run(self, root, check, label, *prefix):
        with open(self.scratch / f"{check.name}.{label}.log", "w") as log:
            process = subprocess.Popen(
                [*prefix, "sh", "check.sh", check.argument],
                cwd=root,
                env=os.environ | QUIET,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                process_group=0,
            )
            try:
                output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output, _ = process.communicate()
            print(output, file=log)
        return output if process.returncode == 0 else None
