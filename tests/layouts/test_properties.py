"""Seeded random graphs against a model of Node's search."""

import itertools
import re
from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from tests.support.graphs import ROOT, graph_of, random_table
from tests.support.node_search import Model
from zipoverlay.layouts.instances import flat, reachable
from zipoverlay.layouts.model import LayoutError, label
from zipoverlay.layouts.nested import hoisted, npm
from zipoverlay.layouts.store import isolated


def test_isolated_gives_every_edge_and_one_path_for_each_instance():
    for seed in range(100):
        graph = graph_of(random_table(seed))
        model = Model(graph, isolated(graph, {}))
        instances = model.walk()
        assert len(set(instances.values())) == len(instances), seed
        assert {i.physical for i in instances.values()} == {i.physical for i in flat(graph)}, seed
        if any(i.is_virtual and i.physical in graph.workspaces for i in flat(graph)):
            continue  # Those may have merged with their workspace, and their dependencies too.
        assert sorted(instances.values()) == sorted(flat(graph)), seed

        declared = sum(
            target is not None and (locator in graph.workspaces or (name, target) != (own, locator))
            for locator in instances.values()
            for own in [locator.name]
            for name, target in graph.packages[locator].dependencies.items()
        )
        assert len(model.links) == declared, seed


def test_npm_gives_every_edge_with_each_workspace_at_its_source():
    tables = [*map(random_table, range(100)), *map(tangle, range(100))]
    for seed, table in enumerate(tables):
        # A workspace has one set of peers here, so its variants are its own.
        plain = {k: re.sub(r"(workspace:\S+)#\d+", r"\1", row) for k, row in table.items()}
        graph = graph_of({k: row for k, row in plain.items() if not re.search("workspace.*#", k)})
        layout = npm(graph, {})
        model = Model(graph, layout)
        for path, locator in model.walk(self_references=False).items():
            assert locator not in graph.workspaces or path == graph.packages[locator].location, seed
            assert model.holds(layout.locations[locator], graph.packages[locator]), seed


def test_hoisted_gives_every_edge_and_reports_each_second_copy():
    refused = 0
    for seed in range(100):
        graph = graph_of(random_table(seed))
        try:
            layout = hoisted(graph, {})
        except LayoutError:
            refused += 1
            continue
        model = Model(graph, layout)
        instances = model.walk(self_references=False)
        assert not model.has_links
        copies = Counter(instances[path] for path in instances if path in model.folders)
        reported = layout.duplicates
        assert all(n == 1 or n <= len(reported[label(each)]) for each, n in copies.items()), seed
    assert refused < 10


def test_order_in_the_manifest_does_not_matter():
    for seed in range(50):
        graph = graph_of(random_table(seed))
        backwards = replace(
            graph,
            workspaces=graph.workspaces[::-1],
            packages={
                locator: replace(package, dependencies=dict(reversed(package.dependencies.items())))
                for locator, package in reversed(graph.packages.items())
            },
        )
        assert outcome(graph) == outcome(backwards), seed


def outcome(graph):
    try:
        return hoisted(graph, {})
    except LayoutError as error:
        return str(error)


def test_any_workspace_exports_as_one_tree():
    exported = 0
    for seed in range(100):
        whole = graph_of(random_table(seed))
        graph = reachable(whole, whole.workspaces[-1], lambda package: {"p0"})
        if not isinstance(layout := outcome(graph), str):
            assert list(layout.trees) == ["."]
            inside = f"{graph.top_level.location}/node_modules/"
            _, *paths = Model(graph, layout).walk()
            assert all(path.startswith(inside) for path in paths)
            exported += 1
    assert exported > 90


def tangle(seed):
    """Three names in two versions each, so that most cycles alternate."""
    random = Random(seed)

    def row(own):
        names = [n for n in "abc" if random.random() < (0.05 if n == own else 0.65)]
        return " ".join(f"{name}@{random.choice('12')}" for name in names)

    return {"app@workspace:.": row("")} | {f"{n}@{v}": row(n) for n in "abc" for v in "12"}


def some_tree_exists(graph):
    """Try every content for every `node_modules`, by what can be seen from inside it."""
    top = graph.top_level.locator
    versions = [[None, *(p for p in graph.packages if p.name == name)] for name in "abc"]
    views = list(itertools.product(*versions))
    fitting = {
        locator: [v for v in views if set(package.dependencies.values()) - {top} <= set(v)]
        for locator, package in graph.packages.items()
    }
    finite = set()

    def can_finish(locator, outer):
        return any(
            all(new == old or (new, view) in finite for new, old in zip(view, outer, strict=True))
            for view in fitting[locator]
        )

    states = {(locator, view) for view in views for locator in view if locator}
    while fresh := {state for state in states - finite if can_finish(*state)}:
        finite |= fresh
    return can_finish(top, (None, None, None))


def test_hoisted_refuses_only_where_no_tree_exists():
    verdicts = Counter()
    for seed in range(100):
        graph = graph_of(tangle(seed))
        layout = outcome(graph)
        assert isinstance(layout, str) != some_tree_exists(graph), seed
        if isinstance(layout, str):
            verdicts["refused"] += 1
            assert_names_a_cycle(graph, layout)
        else:
            verdicts["built"] += 1
            Model(graph, layout).walk(self_references=False)
    assert verdicts["refused"] >= 5 and verdicts["built"] >= 50


def assert_names_a_cycle(graph, message):
    by_label = {f"{p.name}@{p.version}": p for p in graph.packages.values()}
    cycle = [by_label[label] for label in re.findall(r"\w@[\d.]+", message)]
    assert len(cycle) > 2 and cycle[0] == cycle[-1]
    for one, other in itertools.pairwise(cycle):
        assert one.dependencies[other.name] == other.locator or "..." in message


@pytest.mark.parametrize("layout", [isolated, hoisted])
def test_five_thousand_packages_in_one_long_chain(layout):
    random = Random(1)
    table = {"app@workspace:.": "p0@1"}
    for n in range(5000):
        others = [f"p{random.randrange(5000)}@1" for _ in range(3)]
        table[f"p{n}@1"] = " ".join([*others, f"p{n + 1}@1", f"leaf{n % 50}@{n % 3}"])
    graph = graph_of(table)
    instances = Model(graph, layout(graph, {})).walk(False)
    assert set(instances.values()) == set(graph.packages)
    assert all(path.startswith(ROOT) for path in instances)
