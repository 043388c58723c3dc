"""What all commands have in common."""

import os
import re
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from tests.server.sample import cli
from tests.support.inspecting import change, changed, copied_project, on_terminal, report  # noqa: F401
from tests.support.mounts import ZIPOVERLAY, zipoverlay
from tests.support.users import CHECKOUT
from zipoverlay import __version__
from zipoverlay.cli import zipoverlay as group

CONTEXT = click.Context(group)


@pytest.mark.parametrize("name", group.list_commands(CONTEXT))
def test_each_command_has_examples_and_is_in_the_reference(name):
    text = CliRunner().invoke(group, [name, "--help"]).output
    assert f"zipoverlay {name}" in text.partition("Examples:")[2]
    reference = (CHECKOUT / "docs/commands.md").read_text()
    section = reference.partition(f"\n## {name}\n")[2].partition("\n## ")[0]
    options = [each for param in group.get_command(CONTEXT, name).params for each in param.opts]
    assert section and [o for o in options if o.startswith("--") and o not in section] == []


def test_the_reference_has_every_field_of_the_json(project):
    change(project, "plain", {"index.js": "edited"})
    cli(project, "mount")
    found = report(project)
    fields = {*found, *found["server"], *found["packages"][0], *found["packages"][0]["files"][0]}
    assert fields <= set(re.findall(r"`(\w+)`", (CHECKOUT / "docs/commands.md").read_text()))


def test_version_and_a_misspelt_command():
    assert zipoverlay("--version").stdout == f"zipoverlay {__version__}\n"
    done = zipoverlay("stauts", check=False)
    assert (done.returncode, done.stdout) == (2, "") and "Did you mean 'status'?" in done.stderr


def test_bash_completes_commands_and_packages(project):
    script = """
        eval "$(zipoverlay completion bash)"
        try() {
            COMP_WORDS=(zipoverlay "$@") COMP_CWORD=$# COMPREPLY=()
            _zipoverlay_completion zipoverlay; echo "${COMPREPLY[*]}"
        }
        try sta; try reset ho; try path @; cd /; try path ''
    """
    done = project.run("bash", "-c", script, cwd="app")
    assert done.stdout.splitlines() == ["status", "host host@2.0.0", "@scope/modern", ""]


def test_colour_only_on_a_terminal_that_wants_it(project):
    change(project, "plain", {"new.js": ""})
    assert "\x1b[32m  added" in on_terminal(project, "status")[1]
    assert "\x1b" not in on_terminal(project, "status", env={"NO_COLOR": "1"})[1]


def test_names_are_text(project):
    names = ["\x1b[31mred", "[bold]é", "line\nbreak", os.fsdecode(b"\xff")]
    change(project, "plain", dict.fromkeys(names, ""))
    screen = on_terminal(project, "status", env={"NO_COLOR": "1"})[1]
    assert re.findall(r"added +(\S+)  ", screen) == [
        r"\x1b[31mred",
        "[bold]é",
        r"line\nbreak",
        r"\xff",
    ]
    assert [file["path"] for file in report(project)["packages"][0]["files"]] == names
    assert "\x1b" not in on_terminal(project, "status", names[0])[1]


@pytest.mark.parametrize("arguments", [("status",), ("reset", "--all")])
def test_a_closed_pipe_ends_quietly_with_the_work_done(project, arguments):
    for spec in ("plain", "host"):
        change(project, spec, {"new.js": ""})
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"stdin": subprocess.DEVNULL, "stdout": writer, "stderr": subprocess.PIPE}
    done = subprocess.run([ZIPOVERLAY, *arguments], cwd=project.root, timeout=60, **streams)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
    assert len(changed(project)) == (0 if "reset" in arguments else 2)


def test_long_work_gets_a_bar_only_on_a_terminal(project):
    code = (
        "from zipoverlay.cli import output; output._PROGRESS_DELAY_SECONDS = {};"
        "print(sum(output.progress(range(4), 'Working')))"
    )
    _, screen = on_terminal(project, "-c", code.format(0), program=sys.executable)
    assert re.search(r"Working +\[#+-+\] +50%", screen) and screen.endswith("\x1b[K6\r\n")
    assert on_terminal(project, "-c", code.format(3600), program=sys.executable)[1] == "6\r\n"
    assert project.run(sys.executable, "-c", code.format(0)).stderr == ""
