"""A process that gives a project back to stock Yarn when its server dies.

It is a shell that waits on a pipe, which costs next to no time or memory. Only if the pipe closes
without a word does it become Python, and run this module.
"""

import os
import sys

from zipoverlay.server import mounts

# The details travel in the environment, so that `pkill -f zipoverlay` spares the guardian.
_SCRIPT = 'cd /; read -r done || exec "$GUARD_PYTHON" -P -m "$GUARD_MODULE"'


class Guardian:
    def __init__(self, source: str, claim: mounts.Claim) -> None:
        package_home = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
        search = filter(None, (package_home, os.environ.get("PYTHONPATH")))
        environment = os.environ | {
            "GUARD_PYTHON": sys.executable,
            "GUARD_MODULE": __name__,
            "GUARD_SOURCE": source,
            "PYTHONPATH": os.pathsep.join(search),
        }
        listening, self._pipe = os.pipe()
        os.set_inheritable(claim.fd, True)
        try:
            self._pid = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", _SCRIPT],
                environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, listening, 0)],
                setsid=True,
            )
        finally:
            os.set_inheritable(claim.fd, False)
            os.close(listening)

    def dismiss(self) -> None:
        try:
            os.write(self._pipe, b"\n")
        except BrokenPipeError:
            pass
        finally:
            os.close(self._pipe)
        os.waitpid(self._pid, 0)


if __name__ == "__main__":
    mounts.remove(os.environ["GUARD_SOURCE"])
