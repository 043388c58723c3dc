"""Whether an overlay's folders are sound, and whether their changes apply."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from zipoverlay.cli import output
from zipoverlay.cli.checks import Finding
from zipoverlay.commands.project import open_tree
from zipoverlay.commands.wording import counted, format_size, near, overlay_flag, quoted
from zipoverlay.errors import StorageError, ZipOverlayError
from zipoverlay.overlay import scratch, trash
from zipoverlay.overlay.layer import Layer
from zipoverlay.overlay.store import Store
from zipoverlay.packages.changes import Survey
from zipoverlay.vfs.catalog import is_archive_name
from zipoverlay.yarn.manifest import Manifest

_TOPIC = "overlay"
_TIMEOUT_SECONDS = 5


def check(overlay: str, given: str | None, manifest: Manifest | None) -> Iterator[Finding]:
    """`given` is the value of `--overlay`, which the cures have to repeat."""
    option = overlay_flag(given)
    sound = True
    for finding in _check(overlay, option, manifest):
        sound = False
        yield finding
    if sound:
        state = "is consistent" if os.path.isdir(overlay) else "is made by the first change"
        yield Finding("ok", _TOPIC, f"{near(overlay)} {state}")


def _check(overlay: str, option: str, manifest: Manifest | None) -> Iterator[Finding]:
    nearest = overlay
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest):
        yield _no_folder(nearest)
        return
    if not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        yield _not_ours(nearest, f"cannot write to {near(nearest)}", "")
        return
    if nearest != overlay:
        return

    for batch in trash.batches(overlay, trash.REMOVING):
        text = f"an interrupted deletion left {format_size(trash.size(batch))} behind"
        yield _leftover(text, option, partial(trash.erase, batch))
    store, readable = Store(overlay), []
    for name in sorted(filter(is_archive_name, os.listdir(os.fsencode(overlay)))):
        findings = _layer(Layer(store, name), store, option)
        yield from findings
        if all(each.level != "problem" for each in findings):
            readable.append(name)
    if manifest is not None:
        yield from _unapplied(manifest, overlay, readable, option)


def _layer(layer: Layer, store: Store, option: str) -> list[Finding]:
    folder, name = store.folder(layer.name), os.fsdecode(layer.name)
    if os.path.islink(folder) or not os.path.isdir(folder):
        return [_no_folder(folder)]
    if (foreign := _foreign_entry(folder)) is not None:
        return [_not_ours(folder, f"{near(foreign)} belongs to another user", "-R ")]
    try:
        if not layer.lock(timeout=_TIMEOUT_SECONDS):
            return [Finding("skipped", _TOPIC, f"{name} is being changed")]
        if (finding := _format(layer, store)) is not None:
            return [finding]
        layer.tombstones.refresh()
        leftovers = _leftovers(layer, store)
    except OSError as error:
        return [_not_ours(folder, f"cannot read {near(folder)} ({error.strerror})", "-R ")]
    finally:
        layer.unlock()
        store.forget()

    findings = []
    if damaged := layer.tombstones.damaged:
        text = (
            f"{name} has {counted(damaged, 'damaged record')} in its log of deletions, "
            "so deleted files may be back: delete them again first"
        )
        findings.append(Finding("problem", _TOPIC, text, f"zipoverlay gc{option}"))
    if leftovers:
        text = f"{name} has {counted(len(leftovers), 'temporary file')} left by a crash"
        findings.append(_leftover(text, option, partial(_remove_leftovers, layer, store)))
    return findings


def _format(layer: Layer, store: Store) -> Finding | None:
    try:
        layer.metadata.require_known_format()
    except StorageError as error:
        return Finding(
            "problem",
            _TOPIC,
            str(error),
            "git pull && pipx install --force .  # in zipoverlay's checkout",
        )
    try:
        layer.metadata.fingerprint()
    except StorageError as error:
        cure = f"rm {quoted(store.folder(layer.metadata.path))}/format"
        return Finding("problem", _TOPIC, str(error), cure)
    return None


def _leftovers(layer: Layer, store: Store) -> list[str]:
    """Call under the layer's lock."""
    metadata = layer.metadata
    with suppress(FileNotFoundError, NotADirectoryError):
        names = [n for n in store.scan(metadata.scratch) if not scratch.in_use(store, metadata, n)]
        return [store.folder(metadata.scratch + b"/" + name) for name in names]
    return []


def _remove_leftovers(layer: Layer, store: Store) -> None:
    try:
        for path in _leftovers(layer, store) if layer.lock() else ():
            trash.erase(path)
    finally:
        layer.unlock()
        store.forget()


def _foreign_entry(folder: str) -> str | None:
    """Something that a `sudo` left behind, and that this user cannot change."""
    for parent, folders, files in os.walk(folder) if os.geteuid() != 0 else ():
        for path in (parent, *(f"{parent}/{name}" for name in (*folders, *files))):
            with suppress(OSError):
                foreign = os.lstat(path).st_uid != os.geteuid()
                if foreign and not os.path.islink(path) and not os.access(path, os.W_OK):
                    return path
    return None


def _unapplied(
    manifest: Manifest, overlay: str, archives: list[bytes], option: str
) -> Iterator[Finding]:
    try:
        with open_tree(manifest, overlay, read_only=True) as tree:
            found = Survey(tree).of(archives, partial(output.progress, label="Comparing"))
    except ZipOverlayError as error:
        yield Finding("skipped", _TOPIC, f"its changes were not compared: {error}")
        return
    for each in found:
        text = f"the changes to {each.label} do not apply: {each.explanation}"
        zip_path = manifest.archives.get(os.fsencode(each.archive))
        if (
            each.reason == "unreadable"
            and zip_path
            and str(each.explanation).startswith(each.archive)
        ):
            yield Finding("problem", _TOPIC, text, f"rm {quoted(zip_path)} && yarn install")
        elif each.reason == "unreadable":
            yield Finding("problem", _TOPIC, text)
        elif each.reason == "missing":
            yield Finding("warning", _TOPIC, text, "yarn install")
        elif each.reason == "replaced" and zip_path:
            # `gc` keeps the changes to every zip that the manifest names.
            cure = f"zipoverlay reset {shlex.quote(each.label)}{option}"
            yield Finding("warning", _TOPIC, text, cure)
        elif not each.applies:
            yield Finding("warning", _TOPIC, text, f"zipoverlay gc{option}")


def _leftover(text: str, option: str, repair: partial[None]) -> Finding:
    return Finding("warning", _TOPIC, text, f"zipoverlay doctor --fix{option}", repair)


def _no_folder(path: str) -> Finding:
    cure = f"mv {quoted(path)} {quoted(f'{path}.old')}"
    return Finding("problem", _TOPIC, f"{near(path)} has to be a real folder", cure)


def _not_ours(path: str, text: str, deep: str) -> Finding:
    place = quoted(path)
    cure = f"sudo chown {deep}{os.geteuid()}:{os.getegid()} {place}"
    if not deep and os.lstat(path).st_uid == os.geteuid():
        cure = f"chmod u+rwx {place}"
    elif os.lstat(path).st_mode & 0o700 != 0o700:
        cure += f" && chmod u+rwx {place}"
    return Finding("problem", _TOPIC, text, cure)
