"""The tools that are known to need a `node_modules`, and the layouts in which each works.

This table only feeds advice: nothing else in zipoverlay looks at a tool's name. `scripts/tools`
tries the advice on the real tools.
"""

from contextlib import suppress
from typing import NamedTuple

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.graph import Graph, read_graph
from zipoverlay.yarn.project import Project


class KnownTool(NamedTuple):
    package: str
    #: The layouts that suit it, the best first.
    layouts: tuple[str, ...]
    #: Completes a sentence that starts with the package's name.
    reason: str
    #: The first major version that needs one.
    since: int = 0


_ANY = ("npm", "isolated", "pnpm", "hoisted")
_HOISTED = ("npm", "hoisted")

KNOWN_TOOLS = (
    KnownTool("next", _ANY, "builds with Turbopack, which has no Plug'n'Play", since=16),
    KnownTool("expo", _HOISTED, "bundles with Metro, which crawls node_modules"),
    KnownTool("react-native", _HOISTED, "bundles with Metro, which crawls node_modules"),
    KnownTool("metro", _HOISTED, "crawls node_modules"),
    KnownTool("@sveltejs/kit", _ANY, "takes files outside node_modules for yours", since=3),
    KnownTool("astro", _ANY, "has imports of its own that Plug'n'Play refuses", since=7),
    KnownTool("nuxt", _HOISTED, "looks for its own modules in node_modules", since=4),
    KnownTool("typescript", _ANY, "is a native program with no Plug'n'Play", since=7),
    KnownTool("@typescript/native-preview", _ANY, "is a native program with no Plug'n'Play"),
    KnownTool("@biomejs/biome", _ANY, "looks for shared configurations in node_modules"),
    KnownTool("oxlint", _ANY, "looks for plugins in node_modules"),
    KnownTool("storybook", _ANY, "looks for its addons in node_modules", since=10),
    KnownTool("serverless", ("hoisted",), "packs the node_modules folder"),
)


def tools_in(graph: Graph) -> list[KnownTool]:
    """The known tools that a workspace depends on directly, also under an alias."""
    majors: dict[str, int] = {}
    for workspace in graph.workspaces:
        for target in filter(None, graph.packages[workspace].dependencies.values()):
            # A patched package from git or a file has whatever version its package.json gives.
            if (major := (target.version or "").partition(".")[0]).isdecimal():
                majors[target.name] = max(int(major), majors.get(target.name, 0))
    return [tool for tool in KNOWN_TOOLS if majors.get(tool.package, -1) >= tool.since]


def advice(tools: list[KnownTool], layout: str | None) -> tuple[str, str] | None:
    """Why `layout` does not suit `tools`, and the layout that suits most. None if it suits all."""
    unserved = [tool for tool in tools if layout not in tool.layouts]
    if not unserved:
        return None
    best = max(unserved[0].layouts, key=lambda name: sum(name in tool.layouts for tool in tools))
    return "; ".join(f"{tool.package} {tool.reason}" for tool in unserved), best


def layout_hint(project: Project, layout: str | None) -> str | None:
    """One line for a user whose command failed under `layout`, if that may be the cause."""
    with suppress(ZipOverlayError):
        if found := advice(tools_in(read_graph(project.read_manifest())), layout):
            reasons, best = found
            flag = f"--node-modules={best}"
            return f"{reasons}: try {flag}, or for good `zipoverlay enable {flag}`"
    return None
