"""`run`, `mount` and `unmount`."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import overlay_option, remote_options
from zipoverlay.commands.notices import unapplied_warning
from zipoverlay.commands.project import clear_dead_mounts, find_project
from zipoverlay.commands.wording import counted, near, some_of
from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse.mounting import NoFuseError
from zipoverlay.git.repository import is_tracked
from zipoverlay.packages.catalog import find_remote
from zipoverlay.server import client, command, mounts
from zipoverlay.server.plan import Options, Plan, is_within, plain_plan, project_plan
from zipoverlay.yarn.project import Project, locate, real_path

F = TypeVar("F", bound=Callable[..., Any])

_PATH = click.Path(readable=False)
_LAYOUTS = ("isolated", "hoisted")


class _MountCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Keep a bare `--node-modules` from taking the CACHE or the COMMAND for its layout."""
        with suppress(ValueError):
            at = args.index("--node-modules")
            before = args[:at]
            values = {i + 1 for i, word in enumerate(before) if word in ("--overlay", "--remote")}
            in_command = self.name == "run" and any(
                word == "--" or not (word.startswith("-") or i in values)
                for i, word in enumerate(before)
            )
            if not in_command and args[at + 1 : at + 2] not in [[name] for name in _LAYOUTS]:
                args = [*before, f"--node-modules={_LAYOUTS[0]}", *args[at + 1 :]]
        return super().parse_args(ctx, args)


def _mount_options(function: F) -> F:
    for option in (
        click.option("--allow-other", is_flag=True, help="Let other users into the mount."),
        click.option("--read-only", is_flag=True, help="Show the changes, but allow no new ones."),
        click.option(
            "--overwrite",
            is_flag=True,
            help="Where node_modules is unpacked: replace packages that were written to.",
        ),
        click.option(
            "--node-modules",
            type=click.Choice(_LAYOUTS),
            is_flag=False,
            flag_value=_LAYOUTS[0],
            help="Also provide node_modules, `isolated` (the default) or `hoisted`. "
            "Without FUSE it is unpacked.",
        ),
        remote_options,
        overlay_option,
    ):
        function = option(function)
    return function


@click.command(cls=_MountCommand, context_settings={"allow_interspersed_args": False})
@_mount_options
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def run(words: tuple[str, ...], overwrite: bool, **options: Any) -> None:
    """Mount, run COMMAND, and unmount.

    The exit status, the signals and the terminal are COMMAND's. Commands that run at the same time
    share one mount, which ends with the last of them.

    \b
    Examples:
      zipoverlay run -- yarn build
      zipoverlay run --node-modules -- node app.js
      zipoverlay run --remote https://cache.example.com/yarn -- yarn test
      zipoverlay run -- bash
    """
    plan = _project_plan(find_project(), options)
    try:
        attached = client.attach(plan, "lease")
    except ZipOverlayError as error:
        _unpack_instead(plan, error, overwrite)
        warn_of_unapplied(plan)
        raise SystemExit(_run_command(command.become, words)) from None
    with command.Lease(attached.channel, output.notice):
        if attached.started:
            _warn(plan)
            _warn_of_unplugged(plan)
        elif attached.plan.options.read_only and not plan.options.read_only:
            output.notice("warning: the project is mounted read-only already, so writes will fail")
        _warn_of_unverified(plan, attached.plan)
        warn_of_unapplied(attached.plan)
        status = _run_command(command.run, words)
    command.exit_like(status)


@click.command(cls=_MountCommand)
@_mount_options
@click.option("--foreground", is_flag=True, help="Be the server, until a signal or `unmount`.")
@click.argument("cache", required=False, type=_PATH)
@click.argument("mountpoint", required=False, type=_PATH)
def mount(
    cache: str | None, mountpoint: str | None, foreground: bool, overwrite: bool, **options: Any
) -> None:
    """Mount the project's packages, or any folder of zips.

    Without MOUNTPOINT, Yarn and Node use the mount until `zipoverlay unmount`. With it, each
    CACHE/X.zip is a folder MOUNTPOINT/X.zip, and no Yarn project is needed.

    \b
    Examples:
      zipoverlay mount
      zipoverlay mount --node-modules=hoisted
      zipoverlay mount ~/zips ~/mnt --overlay ~/changes
    """
    if cache is not None and mountpoint is not None:
        plan = plain_plan(cache, mountpoint, Options(**options))
    else:
        plan = _project_plan(_project_of(cache), options)

    try:
        if foreground:
            warn_of_unapplied(plan)  # Not later: a server must not read its own manifest.
            _warn_of_unplugged(plan)
            # Worded now, because a server leaves the current folder.
            client.serve_here(plan, partial(_announce, plan, _whereabouts(plan)))
        else:
            attached = client.attach(plan, "keep")
            attached.channel.close()
            _warn_of_unverified(plan, attached.plan)
            _warn_of_unplugged(plan)
            warn_of_unapplied(attached.plan)
            _announce(plan, _whereabouts(attached.plan))
    except ZipOverlayError as error:
        _unpack_instead(plan, error, overwrite)
        if not foreground:
            warn_of_unapplied(plan)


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
        output.notice(f"{near(path)} is {'unmounted' if cleared else 'not mounted'}")
    elif runs := client.unmount(path, force=force):
        output.notice(
            f"{near(path)} stays until {counted(runs, 'running command')} "
            f"{'ends' if runs == 1 else 'end'}: pass --force to unmount now"
        )


def _project_plan(project: Project, options: dict[str, Any]) -> Plan:
    remote = find_remote(options["remote"], options["allow_unverified"] or None)
    return project_plan(project, Options(**options), remote)


def warn_of_unapplied(plan: Plan) -> None:
    if warning := unapplied_warning(plan.overlay, plan.project, _plain_cache(plan)):
        output.notice(warning)


def _plain_cache(plan: Plan) -> str | None:
    """None where the mount covers the zips, which then cannot be looked at."""
    return None if plan.cache == plan.mountpoint else plan.cache


def _lack_of_fuse(plan: Plan, error: ZipOverlayError) -> NoFuseError | None:
    """A server refuses a real `node_modules` before it has learnt whether it may mount at all."""
    if isinstance(error, NoFuseError):
        return error
    if mounts.at(plan.mountpoint) is None:
        from zipoverlay.cli.trial import try_mounting

        with suppress(ZipOverlayError, OSError):
            try:
                try_mounting()
            except NoFuseError as refusal:
                return refusal
    return None


def _unpack_instead(plan: Plan, error: ZipOverlayError, overwrite: bool) -> None:
    """Raises `error`, unless `node_modules` is wanted on a machine that cannot mount."""
    if plan.options.node_modules is None or (reason := _lack_of_fuse(plan, error)) is None:
        raise error
    from zipoverlay.cli.unpacking import unpack_instead

    if plan.project is not None and plan.remote is not None:
        from zipoverlay.cli.fetch import fetch_all

        # Unpacking reads every zip, and would fetch them one at a time.
        manifest = plan.project.read_manifest()
        if fetch_all(plan.remote, manifest, manifest.archives.values()).failed:
            raise SystemExit(output.FAILED)
        _warn_of_unplugged(plan)
    unpack_instead(plan, reason, overwrite=overwrite)


def _run_command(start: Callable[[tuple[str, ...]], int], words: tuple[str, ...]) -> int:
    try:
        return start(words)
    except (OSError, ValueError) as error:
        if isinstance(error, FileNotFoundError | ValueError):
            output.notice(f"{words[0]}: command not found")
            return output.NOT_FOUND
        output.notice(f"{words[0]}: {error.strerror}")
        return output.CANNOT_EXECUTE


def _project_of(cache: str | None) -> Project:
    """The project whose cache this is. `.yarn/cache` stands for it wherever it really lies."""
    if cache is None or os.path.normpath(cache) == ".yarn/cache":
        return find_project()
    owner, usual, rest = f"{os.path.abspath(cache)}/".rpartition("/.yarn/cache/")
    if usual and not rest and os.path.isdir(owner):
        return find_project(owner)
    try:
        locate()
    except ZipOverlayError:
        raise ZipOverlayError(
            f"there is no Yarn project here to use {cache}: change to one, or add a MOUNTPOINT"
        ) from None
    project = find_project()
    if str(project.cache_folder()) != os.path.realpath(cache):
        raise ZipOverlayError(
            f"{cache} is not the cache of {project.root}: leave it out, or add a MOUNTPOINT"
        )
    return project


def _mounted_path(given: str | None) -> tuple[str, bool]:
    """The mount point that `unmount` means, and whether a dead mount was cleared from it."""
    start = given or "."
    real, listed = str(real_path(start)), mounts.listed()
    for mount in reversed(listed):
        if is_within(real, mount.path):
            first = next(each.path for each in listed if each.source == mount.source)
            return first, bool(mounts.clear_dead(first))
    if given is not None and not real.endswith(("/.yarn/view", "/.yarn/cache")):
        if not os.path.lexists(real):
            raise ZipOverlayError(f"{given} does not exist: name the folder that is mounted")
        if _is_cache_of_this_project(real):
            start = "."
        elif not os.path.isdir(f"{real}/.yarn"):
            return real, False
    cleared = bool(clear_dead_mounts(start))
    folder = os.path.realpath(locate(start) / ".yarn")
    # A plain mount on the project's own cache is the only other one that it can mean.
    if mounts.at(f"{folder}/view") is None and mounts.at(f"{folder}/cache") is not None:
        return f"{folder}/cache", cleared
    return f"{folder}/view", cleared


def _is_cache_of_this_project(folder: str) -> bool:
    with suppress(ZipOverlayError):
        return str(find_project().cache_folder()) == folder
    return False


def _announce(plan: Plan, lines: list[str]) -> None:
    _warn(plan)
    for line in lines:
        output.result(line)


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


def _warn_of_unplugged(plan: Plan) -> None:
    """Only with a remote: the check is slow, and any other project has had its own install."""
    if plan.project is None or plan.remote is None:
        return
    from zipoverlay.remote.unzipped import missing_unplugged

    with suppress(ZipOverlayError):  # A damaged file is reported by whatever needs it.
        if names := missing_unplugged(plan.project.read_manifest()):
            output.notice(
                f"warning: unplugged packages are missing ({some_of(names)}), and no "
                "remote has those: copy .yarn/unplugged along with the manifest, or run "
                "`zipoverlay fetch && yarn install`"
            )


def _warn_of_unverified(asked: Plan, shared: Plan) -> None:
    if shared.options.allow_unverified and not asked.options.allow_unverified:
        output.notice("warning: the project is mounted already, with --allow-unverified")


def _whereabouts(plan: Plan) -> list[str]:
    place = near(plan.mountpoint)
    if plan.project is None:
        lines = [f"Mounted: each zip is a folder in {place}"]
    else:
        lines = [
            f"Mounted: the packages are in {place}/.packages",
            f"By name: {place}/node_modules",
        ]
        if layout := plan.options.node_modules:
            lines[1] = f"Each workspace has its node_modules ({layout})"
    if plan.options.remote:
        lines.append(f"Missing zips come from {plan.options.remote}")
    if plan.options.read_only:
        return [*lines, "Read-only: no changes can be made"]
    return [*lines, f"Changes go to {near(plan.overlay)}"]
