"""`mount` and `run`: planning a mount, joining its server, and warning of its limits."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from zipoverlay.commands.notices import unapplied_warning
from zipoverlay.commands.project import Progress, find_project, open_tree
from zipoverlay.commands.wording import counted, some_of
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.fuse.mounting import NoFuseError, try_mounting
from zipoverlay.git.repository import is_tracked
from zipoverlay.packages.catalog import find_remote
from zipoverlay.server import client, mounts
from zipoverlay.server.lease import Lease
from zipoverlay.server.plan import Options, Plan, plain_plan, project_plan
from zipoverlay.system.posix import foreground
from zipoverlay.yarn.project import Project, locate

__all__ = ["Options", "Plan"]

#: A shell's exit codes for a command that did not start.
CANNOT_EXECUTE = 126
NOT_FOUND = 127


def make_plan(options: Options, cache: str | None = None, mountpoint: str | None = None) -> Plan:
    """A plain mount if there is a `mountpoint`, and otherwise a project's."""
    if cache is not None and mountpoint is not None:
        return plain_plan(cache, mountpoint, options)
    project = _project_of(cache)
    remote = find_remote(options.remote, options.allow_unverified or None)
    return project_plan(project, options, remote)


def run(plan: Plan, words: Sequence[str], instead: Callable[[ZipOverlayError], None]) -> NoReturn:
    """Run a command on the mount, and end this process as that ends."""
    try:
        attached = client.attach(plan, "lease")
    except ZipOverlayError as error:
        instead(error)
        _warn_of_unapplied(plan)
        raise SystemExit(_run_command(foreground.become, words)) from None
    with Lease(attached.channel, warn):
        if attached.started:
            _warn_of_limits(plan)
            _warn_of_unplugged(plan)
        elif attached.plan.options.read_only and not plan.options.read_only:
            warn("warning: the project is mounted read-only already, so writes will fail")
        _warn_of_unverified(plan, attached.plan)
        _warn_of_unapplied(attached.plan)
        status = _run_command(foreground.run, words)
    foreground.exit_like(status)


def mount(plan: Plan, instead: Callable[[ZipOverlayError], None]) -> Plan | None:
    """Mount until `unmount`. Returns the plan with the options of the server, if there is one."""
    try:
        attached = client.attach(plan, "keep")
    except ZipOverlayError as error:
        instead(error)
        _warn_of_unapplied(plan)
        return None
    attached.channel.close()
    _warn_of_unverified(plan, attached.plan)
    _warn_of_unplugged(plan)
    _warn_of_unapplied(attached.plan)
    _warn_of_limits(plan)
    return attached.plan


def serve_here(plan: Plan, on_ready: Callable[[], None]) -> None:
    """Be the server, until a signal or `unmount`."""
    _warn_of_unapplied(plan)  # Not later: a server must not read its own manifest.
    _warn_of_unplugged(plan)

    def ready() -> None:
        _warn_of_limits(plan)
        on_ready()

    client.serve_here(plan, ready)


def unpack_instead(
    plan: Plan,
    error: ZipOverlayError,
    *,
    overwrite: bool,
    fetch: Callable[[Plan], None],
    progress: Progress,
) -> None:
    """Raises `error`, unless `node_modules` is wanted on a machine that cannot mount."""
    project, layout = plan.project, plan.options.node_modules
    if project is None or layout is None or (reason := _lack_of_fuse(plan, error)) is None:
        raise error
    from zipoverlay.copy.unpack import unpack
    from zipoverlay.layouts.duplicates import describe_duplicates

    fetch(plan)  # Unpacking reads every zip, and would fetch them one at a time.
    _warn_of_unplugged(plan)
    warn(f"unpacking node_modules, because it cannot be mounted ({reason})")
    manifest = project.read_manifest()
    with open_tree(manifest, plan.overlay, read_only=True, remote=plan.remote) as tree:
        unpacked = unpack(
            project, tree, layout, force=overwrite, progress=lambda *a: iter(progress(*a))
        )
    if unpacked.duplicates:
        warn(describe_duplicates(unpacked.duplicates))
    if unpacked.unignored:
        warn("warning: git does not ignore the copy: add `node_modules` to .gitignore")
    warn(
        f"{counted(unpacked.written, 'package')} written and {unpacked.kept:,} kept; "
        "later writes stay in that copy, and reach neither the overlay nor Yarn"
    )


def _lack_of_fuse(plan: Plan, error: ZipOverlayError) -> NoFuseError | None:
    """A server refuses a real `node_modules` before it has learnt whether it may mount at all."""
    if isinstance(error, NoFuseError):
        return error
    if mounts.at(plan.mountpoint) is None:
        with suppress(ZipOverlayError, OSError):
            try:
                try_mounting()
            except NoFuseError as refusal:
                return refusal
    return None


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


def _run_command(start: Callable[[Sequence[str]], int], words: Sequence[str]) -> int:
    try:
        return start(words)
    except (FileNotFoundError, ValueError):
        warn(f"{words[0]}: command not found")
        return NOT_FOUND
    except OSError as error:
        warn(f"{words[0]}: {error.strerror}")
        return CANNOT_EXECUTE


def _warn_of_unapplied(plan: Plan) -> None:
    # A mount that covers the zips hides them.
    cache = None if plan.cache == plan.mountpoint else plan.cache
    if warning := unapplied_warning(plan.overlay, plan.project, cache):
        warn(warning)


def _warn_of_limits(plan: Plan) -> None:
    if plan.cache == plan.mountpoint:
        warn(
            "warning: while the cache itself is covered, `yarn install`, Vite and Rspack fail and "
            "`yarn cache clean` deletes your changes; a bare `zipoverlay mount` has no such limits"
        )
    if plan.project is not None and is_tracked(plan.project.manifest_path):
        warn(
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
            warn(
                f"warning: unplugged packages are missing ({some_of(names)}), and no "
                "remote has those: copy .yarn/unplugged along with the manifest, or run "
                "`zipoverlay fetch && yarn install`"
            )


def _warn_of_unverified(asked: Plan, shared: Plan) -> None:
    if shared.options.allow_unverified and not asked.options.allow_unverified:
        warn("warning: the project is mounted already, with --allow-unverified")
