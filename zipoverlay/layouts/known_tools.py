"""The tools that are known to need a `node_modules`, and the layouts in which each works.

This table only feeds advice: nothing else in zipoverlay looks at a tool's name. `scripts/tools`
tries the advice on the real tools.
"""

from typing import NamedTuple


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
