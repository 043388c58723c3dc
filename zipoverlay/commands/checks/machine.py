"""Which back end this machine gives this user, and whether they can mount."""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress

from zipoverlay import system
from zipoverlay.commands.checks import Finding
from zipoverlay.commands.status import backend_in_effect
from zipoverlay.errors import ZipOverlayError
from zipoverlay.export.writers import load_libarchive
from zipoverlay.fuse import mounting
from zipoverlay.server import choice, client
from zipoverlay.yarn.preferences import Preferences, read_preferences
from zipoverlay.yarn.project import Project, locate

_ANSWER_SECONDS = 1
_DOCKER_FLAGS = "--device /dev/fuse --cap-add SYS_ADMIN --security-opt apparmor=unconfined"
# Each package manager's way to install, and its name for libarchive.
_INSTALLERS = {
    "apt": ("sudo apt install", "libarchive13"),
    "dnf": ("sudo dnf install", "libarchive"),
    "apk": ("sudo apk add", "libarchive"),
    "pacman": ("sudo pacman -S", "libarchive"),
    "zypper": ("sudo zypper install", "libarchive13"),
    "brew": ("brew install", "libarchive"),
}


def check() -> Iterator[Finding]:
    try:
        wanted, backend = _backends()
    except ZipOverlayError as error:
        yield Finding("problem", "back end", str(error))
        wanted = "auto"
    else:
        yield Finding("ok", "back end", f"{backend.name}, because {backend.reason}")
    if wanted != "copy":
        # Without FUSE, `auto` copies, so it is a problem only if `fuse` is asked for.
        for finding in _fuse():
            is_optional = finding.level == "problem" and wanted == "auto"
            yield finding._replace(level="warning") if is_optional else finding
    yield _runtime_folder()
    yield _libarchive()


def _backends() -> tuple[str, choice.Choice]:
    """The back end that is asked for in the current folder, and the one in effect."""
    project = state = None
    with suppress(ZipOverlayError):  # Other checks report a missing project, or a stuck server.
        project = Project(locate())
        state = client.describe(str(project.view), within=_ANSWER_SECONDS)
    defaults = read_preferences(project.root) if project else Preferences()
    return choice.wanted_backend(None, defaults).name, backend_in_effect(project, state)


def _fuse() -> list[Finding]:
    if sys.platform != "linux":
        return [Finding("skipped", "FUSE", "mounting needs Linux")]
    findings = [_device(), _helper()]
    return [*findings, _trial_mount(possible=all(each.level == "ok" for each in findings))]


def _device() -> Finding:
    device = mounting.DEVICE
    try:
        mounting.open_device()
    except OSError as error:
        cure = _container_cure() or "sudo modprobe fuse"
        if error.errno == errno.EACCES:
            cure = f"sudo chmod 666 {device}"
        return Finding("problem", "FUSE", f"{device} does not open ({error.strerror})", cure)
    return Finding("ok", "FUSE", f"{device} opens")


def _helper() -> Finding:
    topic, path = mounting.HELPER, shutil.which(mounting.HELPER)
    if system.current_user()[0] == 0:
        return Finding("ok", topic, path or "not installed, and root does not need it")
    if path is None:
        return Finding("problem", topic, "not installed", f"{_installer()[0]} fuse3")
    return Finding("ok", topic, path)


def _trial_mount(*, possible: bool) -> Finding:
    container = _container()
    where = f"in this {container} container" if container else "here"
    if not possible:
        return Finding("skipped", "mounting", f"not tried {where}")
    try:
        mounting.try_mounting()
    except ZipOverlayError as error:
        # The error's own remedy is a guess, and here we know better.
        cause = str(error).partition(" (")[2].rpartition("): ")[0] or str(error)
        return Finding("problem", "mounting", f"not allowed {where} ({cause})", _mount_cure())
    return Finding("ok", "mounting", f"works {where}")


def _mount_cure() -> str:
    helper = shutil.which(mounting.HELPER)
    if system.current_user()[0] != 0 and helper and not os.stat(helper).st_mode & stat.S_ISUID:
        return f"sudo chmod u+s {system.quote(helper)}"
    return _container_cure() or "unshare --map-root-user --mount zipoverlay run -- COMMAND"


def _container() -> str | None:
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return "Kubernetes"
    if os.path.exists("/run/.containerenv"):
        return "Podman"
    return "Docker" if os.path.exists("/.dockerenv") else None


def _container_cure() -> str | None:
    container = _container()
    if container == "Kubernetes":
        return "set `securityContext: {privileged: true}` on the pod's container"
    return container and f"{container.lower()} run {_DOCKER_FLAGS} ..."


def _runtime_folder() -> Finding:
    try:
        return Finding("ok", "runtime folder", system.runtime_folder())
    except ZipOverlayError as error:
        cure = "export ZIPOVERLAY_RUNTIME_DIR=~/.zipoverlay-runtime"
        return Finding("problem", "runtime folder", str(error), cure)


def _libarchive() -> Finding:
    try:
        libarchive = load_libarchive()
    except ZipOverlayError:
        text = "cannot be loaded. Only exported archives need it"
        return Finding("warning", "libarchive", text, " ".join(_installer()))
    number = libarchive.ffi.version_number()
    return Finding("ok", "libarchive", f"{number // 10**6}.{number // 1000 % 1000}.{number % 1000}")


def _installer() -> tuple[str, str]:
    return _INSTALLERS[next(filter(shutil.which, _INSTALLERS), "apt")]
