"""The advice on which layout a project's tools need."""

import pytest

from tests.support.graphs import graph_of
from zipoverlay.cli.mounting import LAYOUTS
from zipoverlay.layouts.known_tools import KNOWN_TOOLS, advice, tools_in
from zipoverlay.yarn.locator import Locator


@pytest.mark.parametrize(
    ("row", "layout", "best"),
    [
        ("ms@2", None, None),
        ("typescript@5", None, None),
        ("typescript@7", None, "npm"),
        ("ts=typescript@7 typescript@5", None, "npm"),
        ("typescript@7", "isolated", None),
        ("expo@59", "isolated", "npm"),
        ("expo@59 serverless@3", None, "hoisted"),
        ("wrapper@1", None, None),
    ],
)
def test_the_layout_that_suits_a_workspaces_tools(row, layout, best):
    graph = graph_of({"app@workspace:.": "", "w@workspace:w": row, "wrapper@1": "expo@59"})
    assert (advice(tools_in(graph), layout) or (None, None))[1] == best


def test_the_table_names_real_layouts():
    assert all(tool.layouts and set(tool.layouts) <= set(LAYOUTS) for tool in KNOWN_TOOLS)


def test_doctor_and_a_failed_run_name_the_layout(make_project, registry):
    registry.publish("expo", "59.0.0")
    fields = {"dependencies": {"expo": "59.0.0"}}
    project = make_project(fields)

    def said(*arguments):
        done = project.run("zipoverlay", *arguments, check=False)
        return "zipoverlay enable --node-modules=npm" in done.stdout + done.stderr

    assert said("doctor") and said("run", "false") and not said("run", "true")
    project.write({"package.json": {**fields, "zipoverlay": {"nodeModules": "hoisted"}}})
    assert not said("doctor") and not said("run", "false")


def test_doctor_names_the_line_that_lets_vite_serve_the_view(make_project, registry):
    registry.publish("vite", "7.0.0")
    files = {"web/package.json": {"devDependencies": {"vite": "7.0.0"}}}
    project = make_project({"workspaces": ["web"]}, files)

    def advised(server):
        text = f"\ufeff// café\r\nexport default {{\r\n  server: {server},\r\n}};\r\n"
        project.write({"web/vite.config.mts": text})
        return '`"../.yarn/view",`' in project.run("zipoverlay", "doctor", check=False).stdout

    assert advised("{ fs: {\r\n allow: ['src'] } }")
    assert not advised("{ fs: { allow: ['src', '../.yarn/view'] } }")
    assert not advised("{ port: 80 }")


def test_a_version_that_is_no_number_gives_no_advice():
    patched = Locator("expo", "patch:expo@file%3Aexpo#./fix.patch::version=dev&hash=0a1b2c")
    graph = graph_of({"app@workspace:.": ""})
    graph.top_level.dependencies["expo"] = patched
    assert tools_in(graph) == []
