"""The commands that put the packages in place: `enable`, `run` and `mount`, and their reverses."""

from contextlib import suppress
from functools import partial
from typing import Any

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import PATH, F, overlay_option, remote_options
from zipoverlay.commands import mount as mounting
from zipoverlay.commands.wording import Line, near
from zipoverlay.server.choice import BACKENDS
from zipoverlay.server.plan import MountPlan, Options
from zipoverlay.yarn.preferences import CHOICES, LAYOUT_KEY

LAYOUTS = CHOICES[LAYOUT_KEY]
_WITH_VALUE = ("--overlay", "--remote", "--backend")
_layout_option = partial(
    click.option, "--node-modules", type=click.Choice(LAYOUTS), is_flag=False, flag_value=LAYOUTS[0]
)


class _MountCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Keep a bare `--node-modules` from taking the CACHE or the COMMAND for its layout."""
        with suppress(ValueError):
            at = args.index("--node-modules")
            before, after = args[:at], args[at + 1 :]
            values = {i + 1 for i, word in enumerate(before) if word in _WITH_VALUE}
            in_command = self.name == "run" and any(
                word == "--" or not (word.startswith("-") or i in values)
                for i, word in enumerate(before)
            )
            if not in_command and not self._starts_with_layout(after):
                args = [*before, f"--node-modules={LAYOUTS[0]}", *after]
        return super().parse_args(ctx, args)

    def _starts_with_layout(self, words: list[str]) -> bool:
        """In `run --node-modules npm test`, npm is the command."""
        first, second, *_ = *words, "", ""
        if first in ("npm", "pnpm") and self.name == "run":
            own = {"--", *(name for option in self.params for name in option.opts)}
            return second.partition("=")[0] in own
        return first in LAYOUTS


def _mount_options(function: F) -> F:
    for option in (
        click.option("--allow-other", is_flag=True, help="Let other users into the mount."),
        click.option("--read-only", is_flag=True, help="Show the changes, but allow no new ones."),
        click.option(
            "--backend",
            type=click.Choice(BACKENDS),
            help="A FUSE mount, or real files. `auto` mounts where that works.  "
            "[default: $ZIPOVERLAY_BACKEND, package.json, or auto]",
        ),
        click.option(
            "--no-node-modules", is_flag=True, help="Stay on Plug'n'Play, despite package.json."
        ),
        _layout_option(
            help="Provide node_modules in place of Plug'n'Play. On its own it means `isolated`."
        ),
        remote_options,
        overlay_option,
    ):
        function = option(function)
    return function


@click.command()
@_layout_option(
    help="Also set nodeLinker: node-modules for npm and hoisted, pnpm for isolated and pnpm. "
    "With no value: isolated.",
)
@click.option("--backend", type=click.Choice(BACKENDS), help="How to show the packages.")
def enable(node_modules: str | None, backend: str | None) -> None:
    """Have `yarn install` install writable packages, on any linker.

    Installs a Yarn plugin in the project, or updates it, and has git ignore the overlay. Commit
    the files that this names. Whoever has no zipoverlay gets stock Yarn.

    \b
    Examples:
      zipoverlay enable
      zipoverlay enable --node-modules=npm
    """
    from zipoverlay.commands.enable import enable

    if changed := enable(node_modules, backend):
        output.result(f"Enabled. Commit {', '.join(map(near, changed))}")
    else:
        output.notice("already enabled")


@click.command()
def disable() -> None:
    """Undo `enable`.

    Your edits stay in the overlay, where `run` and `mount` still show them.

    \b
    Examples:
      zipoverlay disable
    """
    from zipoverlay.commands.enable import disable

    if changed := disable():
        output.result(f"Disabled. Commit {', '.join(map(near, changed))}")
    else:
        output.notice("not enabled")


@click.command(cls=_MountCommand, context_settings={"allow_interspersed_args": False})
@_mount_options
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def run(words: tuple[str, ...], **options: Any) -> None:
    """Mount, run COMMAND, and unmount.

    The exit status, the signals and the terminal are COMMAND's. Commands that run at the same time
    share one mount, which ends with the last of them.

    \b
    Examples:
      zipoverlay run -- yarn build
      zipoverlay run --node-modules -- node app.js
      zipoverlay run --remote https://cache.example.com/yarn -- yarn test
      zipoverlay run --backend copy -- bash
    """
    mounting.run(mounting.make_plan(_options(**options)), words, fetch_first)


@click.command(cls=_MountCommand)
@_mount_options
@click.option("--foreground", is_flag=True, help="Be the server, until a signal or `unmount`.")
@click.argument("cache", required=False, type=PATH)
@click.argument("mountpoint", required=False, type=PATH)
def mount(cache: str | None, mountpoint: str | None, foreground: bool, **options: Any) -> None:
    """Mount the project's packages, or any folder of zips.

    Without MOUNTPOINT, Yarn and Node use the mount until `zipoverlay unmount`. With it, each
    CACHE/X.zip is a folder MOUNTPOINT/X.zip, and no Yarn project is needed.

    \b
    Examples:
      zipoverlay mount
      zipoverlay mount --node-modules=hoisted
      zipoverlay mount ~/zips ~/mnt --overlay ~/changes
    """
    plan = mounting.make_plan(_options(**options), cache, mountpoint)
    if foreground:
        # Worded now, because a server leaves the current folder.
        mounting.serve_here(plan, fetch_first, partial(output.report, _whereabouts(plan)))
    else:
        output.report(_whereabouts(mounting.mount(plan, fetch_first)))


@click.command()
@click.option("--force", is_flag=True, help="Do not wait for `run` commands that use the mount.")
@click.argument("mountpoint", required=False, type=PATH)
def unmount(mountpoint: str | None, force: bool) -> None:
    """End the project's mount, or the one on MOUNTPOINT.

    \b
    Examples:
      zipoverlay unmount
      zipoverlay unmount ~/mnt
    """
    from zipoverlay.commands.unmount import unmount

    if remark := unmount(mountpoint, force=force):
        output.notice(remark)


def _options(no_node_modules: bool, **options: Any) -> Options:
    if no_node_modules and options["node_modules"]:
        raise click.UsageError("--node-modules and --no-node-modules exclude each other")
    chosen = Options(**options)
    return chosen._replace(node_modules="") if no_node_modules else chosen


def fetch_first(plan: MountPlan) -> None:
    from zipoverlay.commands.fetch import fetch_all

    output.report(fetch_all(plan, output.logged_progress))


def _whereabouts(plan: MountPlan) -> list[Line]:
    place = near(plan.mountpoint)
    if plan.project is None:
        lines = [f"Mounted: each zip is a folder in {place}"]
    elif plan.site.in_place:
        layout = plan.options.node_modules or plan.project.linker
        lines = [f"Each workspace has its node_modules ({layout})"]
    else:
        lines = [
            f"Mounted: the packages are in {place}/.packages",
            f"By name: {place}/node_modules",
        ]
    if plan.options.remote:
        lines.append(f"Missing zips come from {plan.options.remote}")
    changes = f"Changes go to {near(plan.overlay)}"
    lines.append("Read-only: no changes can be made" if plan.options.read_only else changes)
    return list(map(Line, lines))
