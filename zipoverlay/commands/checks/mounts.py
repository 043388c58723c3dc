"""Whether the servers of a project, and the mounts in it, are in working order."""

import os
from collections.abc import Generator
from functools import partial
from pathlib import Path

from zipoverlay.commands.checks import Finding
from zipoverlay.commands.project import describe_promptly
from zipoverlay.commands.wording import near, quoted
from zipoverlay.project import recovery
from zipoverlay.server import client, mounts
from zipoverlay.server.control import NoAnswerError
from zipoverlay.yarn.project import real_view


def check(folder: Path) -> Generator[Finding, None, bool]:
    """Returns whether the folder's files can be read."""
    view = str(real_view(folder))
    try:
        # A server's first mount stands for all of its mounts.
        dead = {mount.source: mount.path for mount in reversed(_dead(folder))}
        for path in dead.values():
            text, cure = (
                f"the server of {near(path)} has died",
                f"zipoverlay unmount {quoted(path)}",
            )
            yield Finding("problem", "mounts", text, cure, partial(recovery.recover, folder))
        if dead and _dead(folder):
            return False
        describe_promptly(folder)
    except NoAnswerError as error:
        yield Finding("problem", "mounts", str(error))
        return False
    if not dead and mounts.at(os.path.join(os.path.dirname(view), "cache")) is not None:
        text = "a plain mount covers the cache, which breaks `yarn install`, Vite and Rspack"
        yield Finding("warning", "mounts", text, "zipoverlay unmount && zipoverlay mount")
    elif not dead:
        yield Finding("ok", "mounts", "none is dead")
    return True


def _dead(folder: Path) -> list[mounts.Mount]:
    return [
        mount
        for mount in recovery.mounts_in(folder)
        if mounts.has_died(mount.source, within=client.PROMPT_SECONDS)
    ]
