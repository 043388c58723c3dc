"""`run`, `mount` and `unmount`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from zipoverlay.cli import context, output
from zipoverlay.errors import ZipOverlayError
from zipoverlay.server import client, command, mounts
from zipoverlay.server.plan import Options, Plan, plain_plan, project_plan
from zipoverlay.yarn.git import is_tracked
from zipoverlay.yarn.project import Project, locate

F = TypeVar("F", bound=Callable[..., Any])

_PATH = click.Path(readable=False)


def _mount_options(function: F) -> F:
    for option in (
        click.option("--allow-other", is_flag=True, help="Let other users into the mount."),
        click.option("--read-only", is_flag=True, help="Show the changes, but allow no new ones."),
        context.overlay_option,
    ):
        function = option(function)
    return function


@click.command(context_settings={"allow_interspersed_args": False})
@_mount_options
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def run(words: tuple[str, ...], **options: Any) -> None:
    """Mount, run COMMAND, and unmount.

    The exit status, the signals and the terminal are COMMAND's. Commands that run at the same time
    share one mount, which ends with the last of them.

    \b
    Examples:
      zipoverlay run -- yarn build
      zipoverlay run -- bash
    """
    plan = project_plan(context.find_project(), Options(**options))
    attached = client.attach(plan, "lease")
    with command.Lease(attached.channel, output.notice):
        if attached.started:
            _warn(plan)
        status = _run_command(words)
    command.exit_like(status)


@click.command()
@_mount_options
@click.option("--foreground", is_flag=True, help="Be the server, until a signal or `unmount`.")
@click.argument("cache", required=False, type=_PATH)
@click.argument("mountpoint", required=False, type=_PATH)
def mount(cache: str | None, mountpoint: str | None, foreground: bool, **options: Any) -> None:
    """Mount the project's packages, or any folder of zips.

    Without MOUNTPOINT, Yarn and Node use the mount until `zipoverlay unmount`. With it, each
    CACHE/X.zip is a folder MOUNTPOINT/X.zip, and no Yarn project is needed.

    \b
    Examples:
      zipoverlay mount
      zipoverlay mount ~/zips ~/mnt --overlay ~/changes
    """
    if cache is not None and mountpoint is not None:
        plan = plain_plan(cache, mountpoint, Options(**options))
    else:
        plan = project_plan(_project_of(cache), Options(**options))

    def announce() -> None:
        _warn(plan)
        _say_where(plan)

    if foreground:
        client.serve_here(plan, announce)
    else:
        client.attach(plan, "keep").channel.close()
        announce()


@click.command()
@click.option("--force", is_flag=True, help="Do not wait for `run` commands that use the mount.")
@click.argument("mountpoint", required=False, type=_PATH)
def unmount(mountpoint: str | None, force: bool) -> None:
    """End the project's mount, or the one on MOUNTPOINT.

    \b
    Examples:
      zipoverlay unmount
      zipoverlay unmount ~/mnt
    """
    path, cleared = _mounted_path(mountpoint)
    if mounts.at(path) is None:
        output.notice(f"{output.near(path)} is {'unmounted' if cleared else 'not mounted'}")
    elif runs := client.unmount(path, force=force):
        output.notice(
            f"{output.near(path)} stays until {output.counted(runs, 'running command')} "
            f"{'ends' if runs == 1 else 'end'}: pass --force to unmount now"
        )


def _run_command(words: tuple[str, ...]) -> int:
    try:
        return command.run(words)
    except (OSError, ValueError) as error:
        if isinstance(error, FileNotFoundError | ValueError):
            output.notice(f"{words[0]}: command not found")
            return output.NOT_FOUND
        output.notice(f"{words[0]}: {error.strerror}")
        return output.CANNOT_EXECUTE


def _project_of(cache: str | None) -> Project:
    """The project whose cache this is. `.yarn/cache` stands for it wherever it really lies."""
    if cache is None or os.path.normpath(cache) == ".yarn/cache":
        return context.find_project()
    real, usual = os.path.realpath(cache), os.path.abspath(cache).endswith("/.yarn/cache")
    project = context.find_project(os.path.abspath(f"{cache}/../..") if usual else ".")
    if not usual and str(project.cache_folder()) != real:
        raise ZipOverlayError(
            f"{cache} is not the cache of {project.root}: leave it out, or add a MOUNTPOINT"
        )
    return project


def _mounted_path(given: str | None) -> tuple[str, bool]:
    """The mount point that `unmount` means, and whether a dead mount was cleared from it."""
    if given is not None:
        real = os.path.realpath(given)
        if mounts.at(real) is not None:
            source = mounts.at(real)
            first = next(m.path for m in mounts.listed() if source and m.source == source.source)
            return first, bool(mounts.clear_dead(real))
        if not os.path.lexists(real) and not real.endswith(("/.yarn/view", "/.yarn/cache")):
            raise ZipOverlayError(f"{given} does not exist: name the folder that is mounted")
        if not (real.endswith(("/.yarn/view", "/.yarn/cache")) or os.path.isdir(f"{real}/.yarn")):
            return real, False
    start = given or "."
    cleared = bool(context.clear_dead_mounts(start))
    folder = os.path.realpath(locate(start) / ".yarn")
    # A plain mount on the project's own cache is the only other one that it can mean.
    if mounts.at(f"{folder}/view") is None and mounts.at(f"{folder}/cache") is not None:
        return f"{folder}/cache", cleared
    return f"{folder}/view", cleared


def _warn(plan: Plan) -> None:
    if plan.cache == plan.mountpoint:
        output.notice(
            "warning: while the cache itself is covered, `yarn install`, Vite and Rspack fail and "
            "`yarn cache clean` deletes your changes; a bare `zipoverlay mount` has no such limits"
        )
    if plan.project is not None and is_tracked(plan.project.manifest_path):
        output.notice(
            f"warning: git tracks {plan.project.manifest_path.name}, and a checkout cannot replace "
            "it while it is mounted: unmount before you switch branches or pull"
        )


def _say_where(plan: Plan) -> None:
    place = output.near(plan.mountpoint)
    if plan.project is None:
        output.result(f"Mounted: each zip is a folder in {place}")
    else:
        output.result(f"Mounted: the packages are in {place}/.packages")
        output.result(f"By name: {place}/node_modules")
    if not plan.options.read_only:
        output.result(f"Changes go to {output.near(plan.overlay)}")
