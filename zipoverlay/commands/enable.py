"""`enable` and `disable`: putting the Yarn plugin into a project, and taking it out."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from zipoverlay.commands.project import find_project
from zipoverlay.commands.wording import quoted
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.git import ignore
from zipoverlay.git.repository import find_top, is_ignored
from zipoverlay.node.installed import PATH, Changes, InstalledPlugin
from zipoverlay.patching.saving import clear_staged, replace_files
from zipoverlay.project import recovery, trees
from zipoverlay.server import client
from zipoverlay.yarn.packagejson import PackageJson
from zipoverlay.yarn.preferences import BACKEND_KEY, FIELD, LAYOUT_KEY, parse_preferences
from zipoverlay.yarn.project import Project, locate, real_view
from zipoverlay.yarn.rcfile import RcFile
from zipoverlay.yarn.settings import settings_file

_LINKERS = {"npm": "node-modules", "hoisted": "node-modules", "isolated": "pnpm", "pnpm": "pnpm"}


def enable(node_modules: str | None = None, backend: str | None = None) -> list[Path]:
    """Returns the files that it changed. A setting that is not given stays as it is."""
    project = find_project(installed=False)
    root = project.root
    project.check_yarn_version()
    if project.is_yarn_6():
        raise ZipOverlayError(
            f"{root} uses Yarn 6, which has no plugins; use `zipoverlay run` or `zipoverlay mount`"
        )
    rc, package = RcFile(settings_file(root)), PackageJson(root / "package.json")
    old = InstalledPlugin.read(root)
    changes = old.changes if old else Changes()
    if not rc.has(PATH):
        changes = changes._replace(made_file=not rc.path.exists(), made_list=not rc.had_list)
    rc.add(PATH)
    changes = _set_backend(package, backend, changes)
    old_layout = parse_preferences(package.get(FIELD), str(package.path)).node_modules
    if layout := node_modules or (None if project.has_tree else old_layout):
        rc.set("nodeLinker", _LINKERS[layout])
    if LAYOUT_KEY in package.section(FIELD):
        changes = _drop_layout(package, changes)
    gitignore, changes = _with_rules(root, changes)

    keeps_code = old is not None and (old.is_current or old.is_newer)
    plugin = old._replace(changes=changes) if old and keeps_code else InstalledPlugin.new(changes)
    # The record comes before what it describes, and the plugin before the entry that names it.
    files = {root / PATH: plugin.encode()} if plugin != old else {}
    files |= {package.path: package.encode(), rc.path: rc.encode(), **gitignore}
    changed = _write(root, files)
    if Project(root).linker != project.linker:
        _end_server(root)
    if is_ignored(root / PATH):
        warn(
            "warning: git ignores the plugin, and Yarn fails in a clone without it: "
            f"run `git add -f {quoted(root / PATH)}`"
        )
    return changed


def disable() -> list[Path]:
    """Returns the files that it changed or deleted. The overlay stays."""
    root = locate()  # Also where `find_project` would refuse, as after a change of linker.
    clear_staged(root)
    plugin = InstalledPlugin.read(root)
    changes = plugin.changes if plugin else Changes()
    rc, package = RcFile(settings_file(root)), PackageJson(root / "package.json")
    was_listed = rc.has(PATH)
    rc.remove(PATH, and_list=changes.made_list)
    _unset(package, changes)

    files: dict[Path, bytes | None] = {}
    if was_listed:
        files[rc.path] = None if changes.made_file and not rc.encode().strip() else rc.encode()
    files |= {package.path: package.encode(), **_without_rules(root, changes), root / PATH: None}
    if plugin is not None and (project := Project(root)).has_tree:
        recovery.recover(root)
        trees.leave(project)
    changed = _write(root, files)
    if plugin is not None:
        _end_server(root)
        recovery.remove_state(Project(root))
        with suppress(OSError):
            (root / PATH).parent.rmdir()
            (root / ".yarn").rmdir()
    return changed


def _end_server(root: Path) -> None:
    """End the server once its running commands have. One that `mount` has started stays."""
    if (state := client.describe(view := str(real_view(root)))) and not state["kept"]:
        client.unmount(view, force=False)
    recovery.recover(root, after_end=state is not None)


def _drop_layout(package: PackageJson, changes: Changes) -> Changes:
    """Remove `nodeModules` from package.json, since Yarn's own `nodeLinker` replaces it."""
    is_alone = len(package.section(FIELD)) == 1
    package.remove(FIELD) if is_alone else package.remove(FIELD, LAYOUT_KEY)
    settings = {key: value for key, value in changes.settings.items() if key != LAYOUT_KEY}
    return changes._replace(settings=settings, made_field=changes.made_field and not is_alone)


def _set_backend(package: PackageJson, backend: str | None, changes: Changes) -> Changes:
    """Check the project's settings, and record the earlier value for `disable`."""
    field, present = package.get(FIELD), package.section(FIELD)
    if backend and isinstance(field, dict):
        field = field | {BACKEND_KEY: backend}
    parse_preferences(field, str(package.path))
    if not backend or present.get(BACKEND_KEY) == backend:
        return changes
    package.set(FIELD, BACKEND_KEY, backend)
    before = [present[BACKEND_KEY]] if BACKEND_KEY in present else []
    # A value that is no longer the one we wrote is the user's own.
    if before and (recorded := changes.settings.get(BACKEND_KEY, []))[:1] == before:
        before = recorded[1:]
    settings = {**changes.settings, BACKEND_KEY: [backend, *before]}
    return changes._replace(made_field=changes.made_field or field is None, settings=settings)


def _unset(package: PackageJson, changes: Changes) -> None:
    remaining = dict(package.section(FIELD))
    for key, (value, *before) in changes.settings.items():
        if remaining.get(key) != value:
            continue
        if before:
            package.set(FIELD, key, before[0])
        else:
            package.remove(FIELD, key)
            del remaining[key]
    if changes.made_field and not remaining:
        package.remove(FIELD)


def _with_rules(root: Path, changes: Changes) -> tuple[dict[Path, bytes], Changes]:
    """The overlay and the view also ignore themselves, so a failure here is only a warning."""
    try:
        if find_top(root) and (rules := ignore.missing_rules(root, with_state=True)):
            path = ignore.ignore_file(root)
            added, is_new = ignore.addition(path, rules), not path.exists()
            old, ours = b"" if is_new else path.read_bytes(), changes.ignore_rules
            if not (ours and old.replace(b"\r\n", b"\n").endswith(ours.encode())):
                changes, ours = changes._replace(made_gitignore=is_new), ""
            ours += added.decode().replace("\r\n", "\n")
            return {path: old + added}, changes._replace(ignore_rules=ours)
    except ZipOverlayError as error:
        warn(f"warning: {error}, then run `zipoverlay gitignore`")
    return {}, changes


def _without_rules(root: Path, changes: Changes) -> dict[Path, bytes | None]:
    """Remove the rules that `enable` added, unless edited since. Git may have changed line ends."""
    if not changes.ignore_rules or not (path := ignore.ignore_file(root)).is_file():
        return {}
    for newline in (b"\n", b"\r\n"):
        added = changes.ignore_rules.encode().replace(b"\n", newline)
        before, found, after = path.read_bytes().partition(added)
        if found:
            if after and added.startswith(newline) and not before.endswith(b"\n"):
                before += newline  # Rules were added after ours, and need a line of their own.
            return {path: before + after or (None if changes.made_gitignore else b"")}
    return {}


def _write(root: Path, files: Mapping[Path, bytes | None]) -> list[Path]:
    """None deletes a file. Returns the files that changed."""
    changed = [p for p, data in files.items() if (p.read_bytes() if p.exists() else None) != data]
    replace_files(root, {path: data for path in changed if (data := files[path]) is not None})
    for path in changed:
        if files[path] is None:
            path.unlink()
    return changed
