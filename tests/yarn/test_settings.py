"""Settings are resolved as real Yarn resolves them."""

import json
import sys
from pathlib import Path

import pytest

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.settings import RESOLVED_VARIABLE, patch_folder, read_linker

RC, ENV = ".yarnrc.yml", ".env.yarn"
DOTENV = """\
# A=comment
export A = two words  # why
B='single # ${A}'
C="dou\\"ble" # why
D=`tick`
\xa0E: "co"lon"
F=
not an assignment
G=${UNSET:-${A}}é
H="two
lines"
I='unclosed
SET=from the file
"""
ALL_VARIABLES = "patchFolder: '${A}_${B}_${C}_${D}_${E}_${F}_${G}_${H}_${I}_${SET}'"

# The project's files, and variables beside SET and EMPTY.
CASES = {
    "defaults": (
        {RC: "patchFolder: '${U:-${V:-a}}_${SET:-${U}}_${EMPTY-b}_${EMPTY:-c}_${U-${SET}}}'"},
        {},
    ),
    "escapes": ({RC: r"patchFolder: '\${SET}_${U:-a\}b}_$SET_${SET:-\}}'"}, {}),
    "dotenv": ({RC: ALL_VARIABLES, ENV: DOTENV}, {}),
    "dotenv from Windows": (
        {RC: ALL_VARIABLES, ENV: "\ufeffZ=1\n" + DOTENV.replace("\n", "\r\n")},
        {},
    ),
    "lists are joined": (
        {
            f"../{RC}": "injectEnvironmentFiles: [outer]\npatchFolder: '${A}_${B}_${C-none}'",
            RC: "injectEnvironmentFiles: ['absent?', '${U:-inner}']",
            "../outer": "A=1\nB=2",
            "inner": "B=${A}3",
            ENV: "C=4",
        },
        {},
    ),
    "variables in a file's name": (
        {RC: "injectEnvironmentFiles: ['${SET:-x}']\npatchFolder: ${A}", "x": "A=1", "set": "A=2"},
        {},
    ),
    "a file resets": ({f"../{RC}": "patchFolder: outer", RC: "onConflict: reset"}, {}),
    "a value resets": (
        {
            f"../{RC}": "injectEnvironmentFiles: [absent]",
            RC: "injectEnvironmentFiles: {onConflict: reset, value: [a]}\n"
            "patchFolder: {onConflict: reset, value: '${A}'}",
            "a": "A=1",
        },
        {},
    ),
    "home": ({f"../home/{RC}": "patchFolder: ${A}", ENV: "A=1"}, {"YARN_RC_FILENAME": "other"}),
    "variables": (
        {RC: "patchFolder: loses", "a": "A=1", "b": "B=2"},
        {"yarn_patch_folder": "${A}${B}", "YARN_INJECT_ENVIRONMENT_FILES": "a,b"},
    ),
}


@pytest.fixture
def project(make_project, monkeypatch):
    project = make_project({}, install=False)
    monkeypatch.setenv("HOME", project.env["HOME"])
    monkeypatch.chdir(project.root)
    return project


@pytest.mark.parametrize("case", CASES)
def test_the_patch_folder_is_yarns(project, monkeypatch, case):
    files, variables = CASES[case]
    project.write(files)
    variables = {"SET": "set", "EMPTY": "", **variables}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    answer = project.yarn("config", "get", "--json", "patchFolder", env=variables).stdout
    assert patch_folder(project.root) == Path(json.loads(answer))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({RC: "patchFolder: ${UNSET}"}, r"patchFolder in .*yarnrc.yml needs \$UNSET"),
        ({RC: "patchFolder: ${A:-${B:-c}"}, "never closed"),
        ({RC: "patchFolder: ${A:+b}"}, "starts no variable"),
        ({RC: "patchFolder: [a]"}, "not a name or a path"),
        ({RC: "patchFolder: ${A}", ENV: "A=${UNSET}"}, r"A in .*env.yarn needs \$UNSET"),
        ({RC: "patchFolder: ${A-a}\ninjectEnvironmentFiles: [absent]"}, "cannot read .*absent"),
    ],
)
def test_what_yarn_refuses_is_refused(project, files, message):
    project.write(files)
    assert project.yarn("config", "get", "patchFolder", check=False).returncode
    with pytest.raises(ZipOverlayError, match=message):
        patch_folder(project.root)


def test_a_path_is_utf8_in_any_locale(project):
    project.write({RC: "patchFolder: café"})
    script = "import pathlib, zipoverlay.yarn.settings as f; f.patch_folder(pathlib.Path()).mkdir()"
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    project.run(sys.executable, "-c", script, env=ascii_only)
    assert (project.root / "café").is_dir()


def test_the_linker_is_expanded_too(project):
    project.write({RC: "nodeLinker: ${LINKER:-pnp}"})
    assert read_linker(project.root) == "pnp"
    project.write({ENV: "LINKER=pnpm"})
    assert read_linker(project.root) == "pnpm"


def test_yarns_own_values_win_in_their_project_only(project, monkeypatch, tmp_path):
    project.write({RC: "patchFolder: own"})
    (link := tmp_path / "link").symlink_to(project.root)

    def folder(resolved):
        monkeypatch.setenv(RESOLVED_VARIABLE, json.dumps(resolved))
        return patch_folder(project.root)

    given = tmp_path / "${not expanded}"
    assert folder({"root": str(link), "patchFolder": str(given)}) == given
    for useless in ({"root": str(tmp_path), "patchFolder": "/a"}, {"root": str(link)}, [], None):
        assert folder(useless) == project.root / "own"
