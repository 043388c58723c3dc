"""Which layout a project's tools need, for `doctor` and for `run` after its command has failed."""

from contextlib import suppress

from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.known_tools import KNOWN_TOOLS, KnownTool
from zipoverlay.yarn.graph import Graph, read_graph
from zipoverlay.yarn.project import Project


def tools_in(graph: Graph) -> list[KnownTool]:
    """The known tools that a workspace depends on directly, also under an alias."""
    majors: dict[str, int] = {}
    for workspace in graph.workspaces:
        for target in filter(None, graph.packages[workspace].dependencies.values()):
            if target.version is not None:
                major = int(target.version.partition(".")[0])
                majors[target.name] = max(major, majors.get(target.name, 0))
    return [tool for tool in KNOWN_TOOLS if majors.get(tool.package, -1) >= tool.since]


def advice(tools: list[KnownTool], layout: str | None) -> tuple[str, str] | None:
    """Why `layout` does not suit `tools`, and the one that suits most of them."""
    unserved = [tool for tool in tools if layout not in tool.layouts]
    if not unserved:
        return None
    best = max(unserved[0].layouts, key=lambda name: sum(name in tool.layouts for tool in tools))
    return "; ".join(f"{tool.package} {tool.reason}" for tool in unserved), best


def enable_command(layout: str) -> str:
    return f"zipoverlay enable --node-modules={layout}"


def layout_hint(project: Project, layout: str | None) -> str | None:
    """One line for a user whose command failed under `layout`, if that may be the cause."""
    with suppress(ZipOverlayError):
        if found := advice(tools_in(read_graph(project.read_manifest())), layout):
            reasons, best = found
            return f"{reasons}: try --node-modules={best}, or for good `{enable_command(best)}`"
    return None
