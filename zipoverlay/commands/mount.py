"""`mount` and `run`: planning a mount, joining its server, and warning of its limits."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TypeAlias

from zipoverlay import node, system
from zipoverlay.commands.notices import warn_if_edited, warn_of_unapplied
from zipoverlay.commands.project import find_project
from zipoverlay.commands.wording import near, some_of
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.packages.catalog import find_remote
from zipoverlay.project import locks, recovery, redirect
from zipoverlay.server import client, mounts
from zipoverlay.server.choice import Choice
from zipoverlay.server.control import SERVER
from zipoverlay.server.plan import MountPlan, Options, plain_plan, project_plan
from zipoverlay.yarn.project import Project, locate
from zipoverlay.yarn.redirection import LENT_READY, READY

if TYPE_CHECKING:
    from zipoverlay.server.service import Service

#: Downloads the zips that a plan's project lacks. A copy needs them all before it starts.
Fetch: TypeAlias = Callable[[MountPlan], None]

#: A shell's exit codes for a command that did not start.
CANNOT_EXECUTE = 126
NOT_FOUND = 127

# With one of these options, the server of a `run` does not stay for an enabled project.
_FOR_ONE_COMMAND = ("overlay", "read_only", "allow_other", "allow_unverified", "backend")
# A server that found no borrower just before we locked its mount has ended after this long.
_SETTLE_SECONDS = 0.3


def make_plan(
    options: Options, cache: str | None = None, mountpoint: str | None = None
) -> MountPlan:
    """A plain mount if there is a `mountpoint`, and otherwise a project's."""
    if cache is not None and mountpoint is not None:
        return plain_plan(cache, mountpoint, options)
    project = _project_of(cache)
    remote = find_remote(options.remote, options.allow_unverified or None)
    return project_plan(project, options, remote)


def run(plan: MountPlan, words: Sequence[str], fetch: Fetch) -> NoReturn:
    """Run a command on the view, and end this process as that ends."""
    attached, project = _attach(plan, "lease", fetch), plan.project
    assert project is not None
    with _holding(attached) as held:
        _warn(plan, attached)
        if attached.plan.options.read_only and not plan.options.read_only:
            warn("warning: the project is mounted read-only already, so writes will fail")
        redirect.refresh_hook_index(project)
        status = _run_command(words, _environment(attached))
    if not (held and held.is_stuck):
        redirect.refresh_hook_index(project)
        if 0 < status < CANNOT_EXECUTE and not project.has_tree:
            from zipoverlay.layouts.known_tools import layout_hint

            if hint := layout_hint(project, attached.plan.options.node_modules):
                warn(hint)
    system.exit_like(status)


def mount(plan: MountPlan, fetch: Fetch) -> MountPlan:
    """Mount until `unmount`. Returns the plan with the options of the server."""
    attached = _attach(plan, "mount", fetch)
    if attached.channel is None and mounts.serving(plan.mountpoint):
        raise _out_of_reach(plan)
    with attached.channel or nullcontext():
        _warn(plan, attached)
    return attached.plan


def serve_here(plan: MountPlan, fetch: Fetch, on_ready: Callable[[], None]) -> None:
    """Be the server, until a signal or `unmount`."""
    if plan.project is not None and plan.project.has_tree:
        plan = plan._replace(backend=Choice("fuse", "only a mount needs a server here"))
    warn_of_unapplied(plan)
    _warn_of_unplugged(plan)
    place = near(plan.mountpoint)

    def ready(served: MountPlan) -> None:
        _warn_of_backend(served, place)
        on_ready()

    client.serve_here(plan, partial(_prepare, fetch), ready)


def start(fetch: Fetch) -> str | None:
    """For the plugin and the manifest's code: bring up the packages of an enabled project.

    Returns where its server listens. None if it needs none, or has one that is out of reach.
    """
    project = find_project(installed=False)
    if not project.is_enabled():
        client.ask(str(project.view), "sync")  # A `run` may have yet to follow a new manifest.
        return None
    if project.has_tree and (project.is_linking() or not project.manifest_path.exists()):
        return None
    plan = project_plan(project, Options(node_modules=""), find_remote(None, None))
    may_write = os.access(project.view.parent, os.W_OK) and os.access(project.root, os.W_OK)
    if not (may_write or locks.is_served(project)):
        if not _node_sees_edits(project):
            warn_if_edited(plan.overlay, "the project is read-only")
        return None
    attached = _attach(plan, "start", fetch)
    with attached.channel or nullcontext():
        if attached.started:
            _warn(plan, attached)
            redirect.refresh_hook_index(project)
        elif attached.channel is None and not _node_sees_edits(project):
            warn_if_edited(plan.overlay, "another user or container has mounted the project")
        return attached.endpoint


def _attach(plan: MountPlan, request: str, fetch: Fetch) -> client.Attached:
    project = plan.project
    if project is not None and project.has_tree:
        from zipoverlay.project.trees import bring_up

        return bring_up(plan, request) or client.Attached(None, False, plan)
    is_usual = not plan.options.node_modules and plan.explicit.isdisjoint(_FOR_ONE_COMMAND)
    stay = project is not None and project.is_enabled() and (is_usual or request == "start")
    return client.attach(plan, request, partial(_prepare, fetch), stay=stay)


def _prepare(fetch: Fetch, plan: MountPlan) -> type[Service]:
    """Gives the service for a server that is about to start. Only that needs these imports."""
    if plan.project is None:
        from zipoverlay.server.service import Service

        return Service
    if plan.backend.name == "copy" and plan.remote is not None:
        fetch(plan)
    if plan.project.has_tree:
        from zipoverlay.project.trees import TreeService

        return TreeService
    if plan.options.node_modules:
        from zipoverlay.project.lent import LentTreeService

        return LentTreeService
    from zipoverlay.project.pnp import ViewService

    return ViewService


@contextmanager
def _holding(attached: client.Attached) -> Iterator[client.Lease | None]:
    """Keep the packages available. Afterwards, sync what was written to them to the overlay."""
    plan, project = attached.plan, attached.plan.project
    assert project is not None
    held = client.Lease(attached.channel) if attached.channel else None
    with held or _borrowing(plan), _lock_copy(project) or nullcontext():
        yield held
    try:
        if held and held.was_lost:  # Its guardian may have died with it.
            recovery.recover(project.root)
        if held is None or held.was_lost or held.stays:
            projects.sync_to_overlay(project)
    except (ZipOverlayError, OSError) as error:
        warn(str(error))


def _lock_copy(project: Project) -> system.Lock | None:
    """Stop `gc` from deleting the copy during a command, also one that outlives its server."""
    with suppress(OSError):
        if projects.view_store(view := str(project.view)):
            return system.lock(view, shared=True)
    return None


@contextmanager
def _borrowing(plan: MountPlan) -> Iterator[None]:
    """Keep up a mount whose server is out of reach, such as a host's in its container."""
    if (mount := mounts.serving(plan.mountpoint)) is None:
        yield
        return
    from zipoverlay.fuse.borrowing import borrowing

    assert plan.project is not None
    if plan.explicit or not _node_sees_edits(plan.project):
        raise _out_of_reach(plan)
    with borrowing(mount):
        time.sleep(_SETTLE_SECONDS)
        if not _node_sees_edits(plan.project):
            raise ZipOverlayError(f"the mount on {mount.path} has just ended: try again")
        yield


def _node_sees_edits(project: Project) -> bool:
    """Whether a Node that this process starts would get the packages with their edits."""
    if project.has_tree:
        return os.access(project.root / "node_modules", os.X_OK)
    seals = project.view / READY, project.root / LENT_READY
    return redirect.is_applied(project) and any(map(os.path.exists, seals))


def _out_of_reach(plan: MountPlan) -> ZipOverlayError:
    return ZipOverlayError(
        f"{plan.mountpoint} is mounted by another user or in another container: "
        "run `zipoverlay unmount` as the user who mounted it"
    )


def _environment(attached: client.Attached) -> dict[str, str]:
    """The user's environment, in which Yarn loads the plugin and that finds the server."""
    environment = dict(os.environ)
    if attached.endpoint is not None:
        others = [each for each in environment.get("YARN_PLUGINS", "").split(";") if each]
        plugins = dict.fromkeys([*others, str(node.PLUGIN)])
        environment |= {"YARN_PLUGINS": ";".join(plugins), SERVER: attached.endpoint}
    return environment


def _project_of(cache: str | None) -> Project:
    """The project whose cache this is. `.yarn/cache` stands for it wherever it really lies."""
    if cache is None or Path(cache) == Path(".yarn/cache"):
        return find_project()
    if (whole := Path(os.path.abspath(cache))).match(".yarn/cache") and whole.parents[1].is_dir():
        return find_project(str(whole.parents[1]))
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


def _run_command(words: Sequence[str], environment: dict[str, str]) -> int:
    try:
        return system.run_foreground(words, environment)
    except (FileNotFoundError, ValueError):
        warn(f"{words[0]}: command not found")
        return NOT_FOUND
    except OSError as error:
        warn(f"{words[0]}: {error.strerror}")
        return CANNOT_EXECUTE


def _warn(asked: MountPlan, attached: client.Attached) -> None:
    shared = attached.plan
    if attached.started:
        _warn_of_backend(shared, near(shared.mountpoint))
        _warn_of_unplugged(shared)
    if shared.options.allow_unverified and not asked.options.allow_unverified:
        warn("warning: the project is mounted already, with --allow-unverified")
    warn_of_unapplied(shared)


def _warn_of_backend(plan: MountPlan, place: str) -> None:
    if plan.backend.name == "copy" and plan.options.backend != "copy":
        warn(f"using the copy back end, with real files in {place}, because {plan.backend.reason}")
    if plan.cache == plan.mountpoint:
        warn(
            "warning: while the cache itself is covered, `yarn install`, Vite and Rspack fail and "
            "`yarn cache clean` deletes your changes; a bare `zipoverlay mount` has no such limits"
        )


def _warn_of_unplugged(plan: MountPlan) -> None:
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
