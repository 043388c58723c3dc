"""Whether an overlay's folders are sound, and whether their changes apply."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from zipoverlay import system, vfs
from zipoverlay.commands.checkout import Progress
from zipoverlay.commands.checks import Finding
from zipoverlay.commands.wording import counted, format_size, near, quoted
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.packages.changes import survey
from zipoverlay.packages.workset import read_workset
from zipoverlay.yarn.manifest import Manifest

_TOPIC = "overlay"
_FIX = "zipoverlay doctor --fix"
_LOOK_SECONDS = 0.25
_REPAIR_SECONDS = 5


def check(
    overlay: str, option: str, manifest: Manifest | None, progress: Progress
) -> Iterator[Finding]:
    """Yields only faults. `option` is the `--overlay` flag that cures must repeat, if any."""
    nearest = overlay
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest):
        yield _no_folder(nearest)
        return
    if not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        yield _no_access(nearest, f"cannot write to {near(nearest)}", "")
        return
    if nearest != overlay:
        return

    for folder, size in vfs.interrupted_deletions(overlay).items():
        text = f"an interrupted deletion left {format_size(size)} behind"
        yield Finding("warning", _TOPIC, text, _FIX + option, partial(vfs.erase, folder))
    readable, timeout = [], _LOOK_SECONDS
    for name in sorted(filter(vfs.is_archive_name, os.listdir(os.fsencode(overlay)))):
        findings = _layer(overlay, name, option, timeout)
        yield from findings
        if any(each.level == "skipped" for each in findings):
            timeout /= 2  # However many are locked, the total wait stays short.
        elif all(each.level != "problem" for each in findings):
            readable.append(name)
    if manifest is not None:
        yield from _unapplied(manifest, overlay, readable, option, progress)


def _layer(overlay: str, archive: bytes, option: str, timeout: float) -> list[Finding]:
    name = os.fsdecode(archive)
    folder = os.path.join(overlay, name)
    if os.path.islink(folder) or not os.path.isdir(folder):
        return [_no_folder(folder)] if os.path.lexists(folder) else []
    if (foreign := _foreign_entry(folder)) is not None:
        return [_no_access(folder, f"{near(foreign)} belongs to another user", "-R ")]
    try:
        health = vfs.StoredLayer(folder).check(timeout)
    except FileNotFoundError:  # Another command has just dropped it.
        return []
    except OSError as error:
        return [_no_access(folder, f"cannot read {near(folder)} ({error.strerror})", "-R ")]
    if health.state == "busy":
        text = f"{name} is being changed: if that process is stopped, resume it or end it"
        return [Finding("skipped", _TOPIC, text)]
    if health.state == "newer":
        cure = "git pull && pipx install --force .  # in zipoverlay's checkout"
        return [Finding("problem", _TOPIC, health.problem, cure)]
    if health.state == "damaged":
        return [Finding("problem", _TOPIC, health.problem, f"rm {quoted(health.format_file)}")]

    findings = []
    if damaged := health.damaged_records:
        text = (
            f"{name} has {counted(damaged, 'damaged record')} in its log of deletions, "
            "so deleted files may be back: delete them again first"
        )
        findings.append(Finding("problem", _TOPIC, text, f"zipoverlay gc{option}"))
    if health.leftovers:
        text = f"{name} has {counted(health.leftovers, 'temporary file')} left by a crash"
        repair = partial(vfs.StoredLayer(folder).remove_leftovers, _REPAIR_SECONDS)
        findings.append(Finding("warning", _TOPIC, text, _FIX + option, repair))
    return findings


def _foreign_entry(folder: str) -> str | None:
    """Something that a `sudo` left behind, and that this user cannot change."""
    for parent, folders, files in system.walk(folder) if system.current_user()[0] != 0 else ():
        for path in (parent, *(f"{parent}/{name}" for name in (*folders, *files))):
            with suppress(OSError):
                foreign = os.lstat(path).st_uid != system.current_user()[0]
                if foreign and not os.path.islink(path) and not os.access(path, os.W_OK):
                    return path
    return None


def _unapplied(
    manifest: Manifest, overlay: str, archives: list[bytes], option: str, progress: Progress
) -> Iterator[Finding]:
    try:
        with read_workset(ProjectCatalog(manifest), overlay) as workset:
            found = survey(workset, progress(workset.layers(archives), "Comparing")).values()
    except ZipOverlayError as error:
        yield Finding("skipped", _TOPIC, f"its changes were not compared: {error}")
        return
    cures = {"missing": "yarn install", "removed": f"zipoverlay gc{option}"}
    for each in found:
        text = f"the changes to {each.label} do not apply: {each.explanation}"
        if each.reason == "unreadable":
            zip_path = manifest.archives.get(os.fsencode(each.archive), "")
            is_of_zip = zip_path and str(each.explanation).startswith(each.archive)
            cure = f"rm {quoted(zip_path)} && yarn install" if is_of_zip else None
            yield Finding("problem", _TOPIC, text, cure)
        elif each.reason is not None:
            cure = cures.get(each.reason, f"zipoverlay reapply {system.quote(each.name)}{option}")
            yield Finding("warning", _TOPIC, text, cure)
        elif each.conflicts:
            text = f"{each.label} has {counted(len(each.conflicts), 'unresolved conflict')}"
            yield Finding("warning", _TOPIC, text, f"zipoverlay status{option}")


def _no_folder(path: str) -> Finding:
    cure = f"mv {quoted(path)} {quoted(f'{path}.old')}"
    return Finding("problem", _TOPIC, f"{near(path)} has to be a real folder", cure)


def _no_access(path: str, text: str, deep: str) -> Finding:
    place, (user, group) = quoted(path), system.current_user()
    cure = f"sudo chown {deep}{user}:{group} {place}"
    if not deep and os.lstat(path).st_uid == user:
        cure = f"chmod u+rwx {place}"
    elif os.lstat(path).st_mode & 0o700 != 0o700:
        cure += f" && chmod u+rwx {place}"
    return Finding("problem", _TOPIC, text, cure)
