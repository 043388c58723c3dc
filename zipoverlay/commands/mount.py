"""`mount` and `run`: planning a mount, joining its server, and warning of its limits."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import NoReturn, TypeAlias

from zipoverlay import node, system
from zipoverlay.commands.notices import has_edits, unapplied_warning
from zipoverlay.commands.project import find_project
from zipoverlay.commands.wording import near, some_of
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.packages.catalog import find_remote
from zipoverlay.server import client, lease, recovery
from zipoverlay.server.choice import BACKENDS
from zipoverlay.server.control import SERVER
from zipoverlay.server.plan import Options, Plan, plain_plan, project_plan
from zipoverlay.yarn.preferences import CHOICES, LAYOUT_KEY
from zipoverlay.yarn.project import Project, locate

__all__ = ["BACKENDS", "LAYOUTS", "Options", "Plan"]

LAYOUTS = CHOICES[LAYOUT_KEY]
#: Downloads the zips that a plan's project lacks. A copy needs them all before it starts.
Fetch: TypeAlias = Callable[[Plan], None]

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


def run(plan: Plan, words: Sequence[str], fetch: Fetch) -> NoReturn:
    """Run a command on the view, and end this process as that ends."""
    attached = client.attach(plan, "lease", partial(_prepare, fetch))
    with _holding(attached) as held:
        _warn(plan, attached)
        if attached.plan.options.read_only and not plan.options.read_only:
            warn("warning: the project is mounted read-only already, so writes will fail")
        status = _run_command(words, _environment(attached))
    if 0 < status < CANNOT_EXECUTE and plan.project is not None and not (held and held.is_stuck):
        from zipoverlay.commands.tools import layout_hint

        if hint := layout_hint(plan.project, attached.plan.options.node_modules):
            warn(hint)
    system.exit_like(status)


def mount(plan: Plan, fetch: Fetch) -> Plan:
    """Mount until `unmount`. Returns the plan with the options of the server."""
    attached = client.attach(plan, "keep", partial(_prepare, fetch))
    assert attached.channel is not None
    with attached.channel:
        _warn(plan, attached)
    return attached.plan


def serve_here(plan: Plan, fetch: Fetch, on_ready: Callable[[], None]) -> None:
    """Be the server, until a signal or `unmount`."""
    _warn_of_unapplied(plan)  # Not later: a server must not read its own manifest.
    _warn_of_unplugged(plan)
    place = near(plan.mountpoint)

    def ready(served: Plan) -> None:
        _warn_of_backend(served, place)
        on_ready()

    client.serve_here(plan, partial(_prepare, fetch), ready)


@contextmanager
def lingering(plan: Plan, fetch: Fetch) -> Iterator[str | None]:
    """Start a server for the Yarn plugin, unless there is one. Yields where that listens.

    None stands for a server that is out of reach. Its mount is kept up until the block ends.
    It also stands for a project that cannot be written to, where Yarn goes on with no server.
    """
    project = plan.project
    assert project is not None
    if not (_may_write(project) or client.is_in_use(project)):
        if has_edits(plan.overlay):
            warn(
                f"the project is read-only, so this runs WITHOUT the edits in {near(plan.overlay)}"
            )
        yield None
        return
    attached = client.attach(plan, "linger", partial(_prepare, fetch))
    with attached.channel or _holding(attached):
        if attached.started:
            _warn(plan, attached)
        yield attached.endpoint


def _may_write(project: Project) -> bool:
    return os.access(project.view.parent, os.W_OK) and os.access(project.root, os.W_OK)


def _prepare(fetch: Fetch, plan: Plan) -> None:
    if plan.backend.name == "copy" and plan.remote is not None:
        fetch(plan)


@contextmanager
def _holding(attached: client.Attached) -> Iterator[lease.Lease | None]:
    project = attached.plan.project
    assert project is not None
    if attached.channel is None:
        with lease.borrow(project):
            yield None
        return
    held = lease.Lease(attached.channel)
    is_copy = attached.plan.backend.name == "copy"
    with lease.keep_copy(project) if is_copy else nullcontext(), held:
        yield held
    if held.was_lost:  # Its guardian may have died with it.
        with suppress(ZipOverlayError, OSError):
            recovery.recover(project.root)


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
    if cache is None or os.path.normpath(cache) == os.path.join(".yarn", "cache"):
        return find_project()
    owner, usual, rest = f"{os.path.abspath(cache)}/".replace(os.sep, "/").rpartition(
        "/.yarn/cache/"
    )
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


def _run_command(words: Sequence[str], environment: dict[str, str]) -> int:
    try:
        return system.run_foreground(words, environment)
    except (FileNotFoundError, ValueError):
        warn(f"{words[0]}: command not found")
        return NOT_FOUND
    except OSError as error:
        warn(f"{words[0]}: {error.strerror}")
        return CANNOT_EXECUTE


def _warn(asked: Plan, attached: client.Attached) -> None:
    shared = attached.plan
    if attached.started:
        _warn_of_backend(shared, near(shared.mountpoint))
        _warn_of_unplugged(shared)
    if shared.options.allow_unverified and not asked.options.allow_unverified:
        warn("warning: the project is mounted already, with --allow-unverified")
    _warn_of_unapplied(shared)


def _warn_of_unapplied(plan: Plan) -> None:
    # A mount that covers the zips hides them.
    cache = None if plan.cache == plan.mountpoint else plan.cache
    if warning := unapplied_warning(plan.overlay, plan.project, cache):
        warn(warning)


def _warn_of_backend(plan: Plan, place: str) -> None:
    if plan.backend.name == "copy" and plan.options.backend == "auto":
        warn(f"using the copy back end, with real files in {place}, because {plan.backend.reason}")
    if plan.cache == plan.mountpoint:
        warn(
            "warning: while the cache itself is covered, `yarn install`, Vite and Rspack fail and "
            "`yarn cache clean` deletes your changes; a bare `zipoverlay mount` has no such limits"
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
