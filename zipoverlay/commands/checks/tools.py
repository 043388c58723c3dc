"""Whether the project's tools get the layout that they are known to need."""

from collections.abc import Iterator

from zipoverlay.commands.checks import Finding
from zipoverlay.commands.tools import advice, setting, tools_in
from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.preferences import read_preferences


def check(manifest: Manifest) -> Iterator[Finding]:
    tools = tools_in(read_graph(manifest))
    if not tools:
        return
    try:
        layout = read_preferences(manifest.root).node_modules
    except ZipOverlayError as error:
        yield Finding("problem", "tools", str(error))
        return
    if found := advice(tools, layout):
        reasons, best = found
        text = f"{reasons}: pass --node-modules={best}, or put {setting(best)} in package.json"
        yield Finding("warning", "tools", text)
    else:
        names = ", ".join(tool.package for tool in tools)
        yield Finding("ok", "tools", f"the {layout} layout suits {names}")
