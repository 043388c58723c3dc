"""What to mount, checked before anything is."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Literal, NamedTuple

from zipoverlay.errors import ZipOverlayError
from zipoverlay.overlay.metadata import Metadata
from zipoverlay.overlay.store import Store
from zipoverlay.system import runtime_path
from zipoverlay.vfs.catalog import is_archive_name, require_apart
from zipoverlay.yarn.project import Project

if TYPE_CHECKING:
    from zipoverlay.remote.address import Remote


class Options(NamedTuple):
    """What the user asked for. A running server is shared unless it differs in these."""

    overlay: str | None = None
    read_only: bool = False
    allow_other: bool = False
    node_modules: Literal["isolated", "hoisted"] | None = None
    #: Without its secrets, because a server tells its options to whoever asks.
    remote: str | None = None
    allow_unverified: bool = False


class Plan(NamedTuple):
    """Every path is absolute, with no symlink in it."""

    mountpoint: str
    overlay: str
    options: Options
    #: The folder of zips, for a plain mount.
    cache: str | None = None
    project: Project | None = None
    remote: Remote | None = None


def project_plan(project: Project, options: Options, remote: Remote | None = None) -> Plan:
    overlay = options.overlay or str(project.overlay)
    options = options._replace(
        remote=str(remote) if remote else None,
        allow_unverified=remote is not None and remote.allow_unverified,
    )
    return Plan(str(project.view), overlay, options, project=project, remote=remote)


def plain_plan(cache: str, mountpoint: str, options: Options) -> Plan:
    if options.node_modules:
        raise ZipOverlayError("--node-modules needs a Yarn project: leave out the MOUNTPOINT")
    if options.remote or options.allow_unverified:
        flag = "--remote" if options.remote else "--allow-unverified"
        raise ZipOverlayError(f"{flag} needs a Yarn project: leave out the MOUNTPOINT")
    sibling = os.path.join(os.path.dirname(os.path.abspath(cache)), "overlay")
    overlay = options.overlay or os.path.realpath(sibling)
    return Plan(os.path.realpath(mountpoint), overlay, options, cache=os.path.realpath(cache))


def check(plan: Plan) -> None:
    """Raise for whatever would make the mount useless, or make its server wait for itself."""
    mountpoint, cache = plan.mountpoint, plan.cache
    if is_within(plan.overlay, mountpoint) or is_within(mountpoint, plan.overlay):
        raise ZipOverlayError(
            f"the overlay {plan.overlay} and the mount point {mountpoint} overlap: "
            "name another overlay with --overlay"
        )
    runtime = os.path.dirname(runtime_path(mountpoint))
    if is_within(runtime, mountpoint):
        raise ZipOverlayError(f"a mount on {mountpoint} would hide {runtime}: mount elsewhere")
    if cache is not None:
        if not os.path.isdir(cache):
            raise ZipOverlayError(f"{cache} is not a folder: name the folder that holds the zips")
        if not os.access(cache, os.R_OK | os.X_OK):
            raise ZipOverlayError(f"cannot read {cache}: give yourself access to it")
        if cache != mountpoint and is_within(cache, mountpoint):
            raise ZipOverlayError(f"{mountpoint} holds the zips' folder: mount somewhere else")
        require_apart(cache, plan.overlay)
    if os.path.lexists(mountpoint) and (
        os.path.islink(mountpoint) or not os.path.isdir(mountpoint)
    ):
        raise ZipOverlayError(f"cannot mount on {mountpoint}, which is no folder: move it away")
    if not plan.options.read_only:
        _require_writable(plan.overlay)
    _require_known_format(plan.overlay)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _require_writable(overlay: str) -> None:
    nearest = overlay
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):
        raise ZipOverlayError(
            f"cannot write to the overlay {overlay}: make {nearest} a folder that you can write "
            "to, or pass --overlay DIR or --read-only"
        )


def _require_known_format(overlay: str) -> None:
    store = Store(overlay)
    try:
        for name in os.listdir(os.fsencode(overlay)) if os.path.isdir(overlay) else ():
            if is_archive_name(name):
                Metadata(store, name).require_known_format()
    except PermissionError:
        raise ZipOverlayError(f"cannot read {overlay}: give yourself access to it") from None
    finally:
        store.forget()
