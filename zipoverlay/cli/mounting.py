"""`run`, `mount` and `unmount`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import overlay_option, remote_options
from zipoverlay.commands import mount as mounting
from zipoverlay.commands.mount import Options, Plan
from zipoverlay.commands.wording import counted, near
from zipoverlay.errors import ZipOverlayError

F = TypeVar("F", bound=Callable[..., Any])

_PATH = click.Path(readable=False)
_LAYOUTS = ("isolated", "hoisted", "npm")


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
    plan = mounting.make_plan(Options(**options))
    mounting.run(plan, words, partial(_unpack_instead, plan, overwrite))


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
    plan = mounting.make_plan(Options(**options), cache, mountpoint)
    instead = partial(_unpack_instead, plan, overwrite)
    if foreground:
        try:
            # Worded now, because a server leaves the current folder.
            mounting.serve_here(plan, partial(_announce, _whereabouts(plan)))
        except ZipOverlayError as error:
            instead(error)
    elif shared := mounting.mount(plan, instead):
        _announce(_whereabouts(shared))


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
    from zipoverlay.commands.unmount import unmount

    done = unmount(mountpoint, force=force)
    if not done.was_live:
        output.notice(f"{near(done.path)} is {'unmounted' if done.was_dead else 'not mounted'}")
    elif done.runs:
        output.notice(
            f"{near(done.path)} stays until {counted(done.runs, 'running command')} "
            f"{'ends' if done.runs == 1 else 'end'}: pass --force to unmount now"
        )


def _unpack_instead(plan: Plan, overwrite: bool, error: ZipOverlayError) -> None:
    mounting.unpack_instead(
        plan, error, overwrite=overwrite, fetch=_fetch_first, progress=output.progress
    )


def _fetch_first(plan: Plan) -> None:
    if plan.project is not None and plan.remote is not None:
        from zipoverlay.cli.fetch import log_progress, report_problems
        from zipoverlay.commands.fetch import fetch_all

        fetched = fetch_all(plan.project, plan.remote, output.progress, log_progress)
        report_problems(fetched)
        if fetched.failed:
            raise SystemExit(output.FAILED)


def _announce(lines: list[str]) -> None:
    for line in lines:
        output.result(line)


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
