"""Runs real tools on stock Yarn and under zipoverlay, and writes the results into docs/tools.md."""

import argparse
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.node_search import Model
from tests.tools.workshop import Workshop
from zipoverlay.layouts.known_tools import advice, tools_in
from zipoverlay.project.lent import LAYOUTS
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.project import Project

PAGE = Path(__file__).parents[2] / "docs/tools.md"


class Check(NamedTuple):
    project: str
    package: str
    text: str
    #: For the `check.sh` of a project with several checks. Its output is compared, too.
    argument: str = ""

    @property
    def name(self):
        return self.argument or self.project


CHECKS = [
    Check("monorepo", "next", "Builds an app with Turbopack", "next-build"),
    Check("monorepo", "next", "Its dev server reloads a workspace", "next-dev"),
    Check("monorepo", "vite", "Builds an app", "vite-build"),
    Check("monorepo", "vite", "Its dev server reloads a workspace", "vite-dev"),
    Check("monorepo", "vitest", "Covers another workspace", "vitest"),
    Check("monorepo", "jest", "Tests with coverage", "jest"),
    Check("monorepo", "storybook", "Builds in a workspace", "storybook"),
    Check("monorepo", "turbo", "Runs every workspace's tests", "turbo"),
    Check("nx", "nx", "Builds workspaces in order"),
    Check("expo", "expo", "Bundles a monorepo's app with Metro"),
    Check("react-native", "react-native", "Bundles with Metro's defaults"),
    Check("angular", "@angular/cli", "Builds an app"),
    Check("astro", "astro", "Builds a site"),
    Check("sveltekit", "@sveltejs/kit", "Prerenders an app"),
    Check("nuxt", "nuxt", "Prerenders an app"),
    Check("tailwind", "tailwindcss", "Scans a workspace that has peers"),
    Check("typescript", "typescript", "Finds a dependency's types"),
    Check("biome", "@biomejs/biome", "Extends a workspace's configuration"),
    Check("oxlint", "oxlint", "Loads a plugin"),
    Check("serverless", "serverless", "Packs a function that runs"),
]

#: The projects whose package folders are counted, each with its name on the page.
HOISTED = {
    "expo": "Expo",
    "serverless": "Serverless",
    "monorepo": "The monorepo",
    "react-scripts": "Create React App",
    "frameworks": "Gatsby, Nuxt, Jest and the Nest CLI together",
}
MOST_EXTRA_FOLDERS = 0.02


def tool_row(workshop, check):
    """Returns the row, and whether it is as it should be."""
    graph = read_graph(Project(workshop.installed(check.project)).read_manifest())
    expected = None
    if check.argument and (expected := workshop.on_stock_yarn(check, "node-modules")) is None:
        sys.exit(f"{check.name} fails on Yarn's node-modules linker: see {workshop.scratch}")

    def verdict(output):
        if output is None:
            return "fails"
        # A table's padding follows the longest folder name in it.
        return "works" if expected is None or expected.split() == output.split() else "differs"

    def under(backend, layout):
        return verdict(workshop.under_zipoverlay(check, backend, layout))

    stock, layout = verdict(workshop.on_stock_yarn(check, "pnp")), None
    if (mounted := under("fuse", None)) != "works":
        known = [tool for tool in tools_in(graph) if tool.package == check.package]
        _, layout = advice(known, None) or ("", "npm")
        mounted = under("fuse", layout)
    results = [mounted, under("copy", layout)]
    if check.argument and not layout:
        for index, backend in enumerate(("fuse", "copy")):
            if (with_tree := under(backend, "npm")) != "works":
                results[index] = f"{with_tree} with `npm`"
    version = max(each.version for each in graph.packages if each.name == check.package)
    option = f"`--node-modules={layout}`" if layout else "none"
    row = [f"`{check.package}`", check.text, version, stock, *results, option]
    return row, results == ["works", "works"]


def hoisting_row(workshop, project):
    """Returns the row, and whether it is as it should be. Every edge is checked on the way."""
    manifest = Project(workshop.installed(project)).read_manifest()
    graph = read_graph(manifest)
    state = workshop.installed(project, "node-modules") / "node_modules/.yarn-state.yml"
    places = re.findall(r'^    - "(.*node_modules/.+)"$', state.read_text(), re.MULTILINE)
    yarns = sum(not (state.parents[1] / place).is_symlink() for place in places)
    ours = []
    for name in ("npm", "hoisted"):
        model = Model(graph, LAYOUTS[name](graph, {}))
        ours.append(sum(path in model.folders for path in model.walk(self_references=False)))
    row = [HOISTED[project], *(f"{count:,}" for count in (yarns, *ours))]
    return row, max(ours) <= yarns * (1 + MOST_EXTRA_FOLDERS)


def write_row(heading, order, row):
    """Put `row` in the table whose first heading is given. `order` lists the rows' keys."""
    page = PAGE.read_text()
    table = re.search(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)*)", page, re.MULTILINE)
    rows = [*(line.strip("| ").split(" | ") for line in table[1].splitlines()), row]
    by_key = {tuple(each[: len(order[0])]): each for each in rows}
    lines = "".join(f"| {' | '.join(by_key[key])} |\n" for key in order if key in by_key)
    PAGE.write_text(page[: table.start(1)] + lines + page[table.end(1) :])
    print(" | ".join(row), flush=True)


def main():
    parser = argparse.ArgumentParser(prog="scripts/tools", description=__doc__)
    names = [*(check.name for check in CHECKS), "hoisting"]
    parser.add_argument(
        "--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names)
    )
    parser.add_argument("--scratch", type=Path, help="keep the projects and the logs here")
    arguments = parser.parse_args()
    verdicts = []
    with tempfile.TemporaryDirectory() as temporary:
        workshop = Workshop((arguments.scratch or Path(temporary)).resolve())
        for check in CHECKS:
            if check.name in arguments.only:
                row, is_good = tool_row(workshop, check)
                write_row("Tool", [(f"`{each.package}`", each.text) for each in CHECKS], row)
                verdicts.append(is_good)
        for project in HOISTED if "hoisting" in arguments.only else ():
            row, is_good = hoisting_row(workshop, project)
            write_row("Project", [(name,) for name in HOISTED.values()], row)
            verdicts.append(is_good)
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
