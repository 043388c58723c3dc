"""The advice on which layout a project's tools need."""

import pytest

from tests.support.graphs import graph_of
from zipoverlay.commands.tools import advice, tools_in
from zipoverlay.layouts import NAMES
from zipoverlay.layouts.known_tools import KNOWN_TOOLS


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
    assert all(tool.layouts and set(tool.layouts) <= set(NAMES) for tool in KNOWN_TOOLS)
