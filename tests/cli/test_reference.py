"""`docs/commands.md` has every command, and every option under its command."""

import re
from pathlib import Path

import click

from zipoverlay import cli


def test_the_reference_is_whole():
    text = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## )", text, re.MULTILINE | re.DOTALL))
    sections["run"] += sections["mount"]
    context, missing = click.Context(cli.zipoverlay), []
    for name in cli.zipoverlay.list_commands(context):
        command = cli.zipoverlay.get_command(context, name)
        if not command.hidden:
            options = [each for each in command.params if isinstance(each, click.Option)]
            flags = [flag for each in options for flag in each.opts]
            missing += [
                (name, flag)
                for flag in flags
                if not re.search(rf"(?<![\w-]){flag}\b", sections[name])
            ]
    assert missing == []
