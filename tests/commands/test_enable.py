import json
import subprocess

import pytest
import yaml

from tests.support.mounts import zipoverlay
from zipoverlay.commands.checks.project import plugin
from zipoverlay.commands.enable import disable, enable
from zipoverlay.errors import ZipOverlayError
from zipoverlay.git import ignore
from zipoverlay.git.ignore import missing_rules
from zipoverlay.node.installed import PATH
from zipoverlay.yarn.packagejson import PackageJson
from zipoverlay.yarn.project import Project

SETTINGS_FILES = [
    None,
    "",
    "\n",
    "# Only a comment: é\n",
    "enableTelemetry: false\n",
    "enableTelemetry: false  # no final newline",
    "---\n  indented: 1\n...\n",
    "# team\nnodeLinker: pnp\nhttpTimeout: 60000\n",
    "# team\nnodeLinker: pnp\nplugins:",
    "text: |\n  plugins:\n",
    "{}\n",
    '{"enableTelemetry": false}\n',
    "plugins:\nlast: 1\n",
    "plugins: # none yet",
    "plugins: []\n",
    "plugins: [ a.cjs, {path: b.cjs} ]\n",
    "plugins:\n- a.cjs\n",
    "é: 😀\n\n'plugins':\n    # - old.cjs\n    - path: a-b.cjs\n      spec: x\n\nlast: 1\n",
]
PACKAGE_FILES = [
    "{}",
    '{\n\t"name": "é"\n}\n',
    '{"zipoverlay": {}, "name": "x"}',
    pytest.param('{\n"x": ' + "[\n" * 2000 + "]" * 2000 + "\n}", id="deep"),
    pytest.param('{\n"x": ' + "9" * 5000 + "\n}", id="long number"),
    '{\n  "zipoverlay": {\n    "backend": "fuse"\n  }\n}',
]
SAVED_AS = {
    "LF": lambda text: text.encode(),
    "CRLF with a BOM": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CRLF, then LF": lambda text: text.replace("\n", "\r\n", 1).encode(),
    "LF, then CRLF": lambda text: text.replace("\n", "\r\n").replace("\r\n", "\n", 1).encode(),
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "package.json").write_text("{}")
    (tmp_path / "yarn.lock").touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def snapshot(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def findings(root):
    return [(finding.level, finding.text) for finding in plugin(root)]


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("text", SETTINGS_FILES)
def test_the_settings_file_gains_one_entry_and_loses_it_again(root, text, saved_as):
    file = root / ".yarnrc.yml"
    if text is not None:
        file.write_bytes(SAVED_AS[saved_as](text))
    before, settings = snapshot(root), yaml.safe_load(text or "") or {}

    assert enable() == [root / PATH, file]
    plugins = [{"path": PATH}, *(settings.get("plugins") or [])]
    assert yaml.safe_load(file.read_bytes()) == {**settings, "plugins": plugins}
    if saved_as == "CRLF with a BOM" and "\n" in (text or ""):
        assert b"\n" not in file.read_bytes().replace(b"\r\n", b"")
    assert enable() == []

    assert disable() == [file, root / PATH]
    assert snapshot(root) == before
    assert disable() == []


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("text", [*SETTINGS_FILES, "nodeLinker: 'pnp' # why\n"])
def test_a_layout_sets_yarns_linker_which_disable_leaves(root, text, saved_as):
    file = root / ".yarnrc.yml"
    if text is not None:
        file.write_bytes(SAVED_AS[saved_as](text))
    settings = {"plugins": None, **(yaml.safe_load(text or "") or {})}

    assert enable("isolated") == [root / PATH, file]
    assert yaml.safe_load(file.read_bytes())["nodeLinker"] == "pnpm"
    assert enable("npm") == [file]
    assert enable("hoisted") == enable() == []
    if saved_as == "CRLF with a BOM" and "\n" in (text or ""):
        assert b"\n" not in file.read_bytes().replace(b"\r\n", b"")
    assert file.read_bytes().count(b"#") == (text or "").count("#")

    disable()
    left = {"plugins": None, **yaml.safe_load(file.read_bytes())}
    assert left == {**settings, "nodeLinker": "node-modules"}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(
    ("value", "linker"), [('"hoisted"', "node-modules"), ("true", "pnpm"), ("false", None)]
)
@pytest.mark.parametrize("rest", ["", '\n    "backend": "copy",'])
def test_the_layout_in_package_json_becomes_the_linker(root, value, linker, rest, saved_as):
    text = f'{{\n  "name": "é",\n  "zipoverlay": {{{rest}\n    "nodeModules": {value}\n  }}\n}}\n'
    (root / "package.json").write_bytes(SAVED_AS[saved_as](text))
    enable()
    assert yaml.safe_load((root / ".yarnrc.yml").read_bytes()).get("nodeLinker") == linker
    left = {"zipoverlay": {"backend": "copy"}} if rest else {}
    assert json.loads((root / "package.json").read_bytes()) == {"name": "é", **left}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("text", PACKAGE_FILES)
def test_options_are_saved_and_taken_back(root, text, saved_as):
    (root / "package.json").write_bytes(SAVED_AS[saved_as](text))
    before = snapshot(root)
    enable(backend="copy")
    assert enable(backend="copy") == enable() == []
    assert PackageJson(root / "package.json").get("zipoverlay") == {"backend": "copy"}
    disable()
    assert snapshot(root) == before


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("text", [None, "", "é\n", "a\nb", "a\r", "a\n\n", ".yarn/view\n"])
def test_a_repository_gains_the_ignore_rules_and_loses_them_again(root, text, saved_as):
    (root / ".git").mkdir()
    if text is not None:
        (root / ".gitignore").write_bytes(SAVED_AS[saved_as](text))
    before = snapshot(root)
    assert root / ".gitignore" in enable()
    assert missing_rules(root) == enable() == []
    disable()
    assert snapshot(root) == before


def test_disable_takes_back_the_rules_of_an_upgrade_too(root, monkeypatch):
    (root / ".git").mkdir()
    with monkeypatch.context() as as_before:
        as_before.setattr(ignore, "missing_rules", lambda root, **_: missing_rules(root))
        enable()
    enable()
    assert (root / ".gitignore").read_text().endswith("\n/.yarn/zipoverlay\n")
    disable()
    assert not (root / ".gitignore").exists()


def test_disable_finds_its_rules_among_later_ones_and_other_line_ends(root):
    (root / ".git").mkdir()
    (file := root / ".gitignore").write_bytes(b"first")
    enable()
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n") + b"last\r\n")
    disable()
    assert file.read_bytes() == b"first\r\nlast\r\n"


def test_disable_keeps_what_others_have_added_since(root):
    enable(backend="copy")
    (root / ".yarnrc.yml").write_text(f"a: 1\n\nplugins:\n  - x.cjs\n  - path: {PATH}\n\nz: 2\n")
    (root / "package.json").write_text('{"zipoverlay": {"backend": "fuse"}}')
    disable()
    assert (root / ".yarnrc.yml").read_text() == "a: 1\n\nplugins:\n  - x.cjs\n\nz: 2\n"
    assert json.loads((root / "package.json").read_text()) == {"zipoverlay": {"backend": "fuse"}}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (".yarnrc.yml", b"a: [", "not valid YAML"),
        (".yarnrc.yml", b"plugins: a.cjs", "not a list"),
        (".yarnrc.yml", "a: 1".encode("utf-16"), "UTF-8"),
        (".yarnrc.yml", b"a: &list [a.cjs]\nplugins: *list\n", "cannot edit"),
        ("package.json", b"{", "not valid JSON"),
        ("package.json", b'{"zipoverlay": true}', "make it an object"),
        ("package.json", b'{"zipoverlay": {"layout": "npm"}}', "unknown setting"),
        ("package.json", b'{"zipoverlay": {"backend": "zfs"}}', "set it to one of"),
        ("yarn.lock", b'{"__metadata": {"version": 9}}', "Yarn 6"),
    ],
)
def test_a_file_that_cannot_be_edited_stops_it_before_any_change(root, name, content, message):
    (root / name).write_bytes(content)
    before = snapshot(root)
    with pytest.raises(ZipOverlayError, match=message):
        enable("npm")
    assert snapshot(root) == before


def test_doctor_notices_an_outdated_plugin_and_enable_updates_it(root):
    before = snapshot(root)
    enable()
    file, current = root / PATH, (root / PATH).read_bytes()
    file.write_bytes(current.replace(b"\n", b"\r\n"))
    assert findings(root) == [("ok", "enabled, and up to date")]
    file.write_bytes(b"// Other code.\n" + current)
    assert findings(root) == [("warning", f"{PATH} is out of date")]
    assert enable() == [file]
    assert file.read_bytes() == current
    disable()
    assert snapshot(root) == before


def test_a_plugin_from_a_later_release_stays(root):
    enable()
    (root / PATH).write_text('const VERSION = "99.0.0";\n')
    assert enable() == []
    assert "from zipoverlay 99.0.0" in findings(root)[0][1]
    (root / PATH).unlink()
    assert findings(root) == [("problem", f"{PATH} is missing, so Yarn fails")]


def test_a_plugin_that_git_ignores_is_pointed_out(root):
    subprocess.run(["git", "init", "-q"], check=True)
    (root / ".gitignore").write_text(".yarn/\n")
    done = zipoverlay("enable", "--node-modules")
    assert done.stdout == f"Enabled. Commit {PATH}, .yarnrc.yml\n"
    assert f"git add -f {PATH}" in done.stderr
    assert findings(root)[-1][0] == "problem"
    subprocess.run(["git", "add", "-f", PATH], check=True)
    assert findings(root) == [("ok", "enabled, and up to date")]


def test_a_plugin_that_is_commented_out_does_not_count(root):
    enable(None, None)
    assert Project(root).is_enabled()
    settings = root / ".yarnrc.yml"
    settings.write_text("".join(f"# {line}\n" for line in settings.read_text().splitlines()))
    assert not Project(root).is_enabled()
