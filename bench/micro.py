"""Scenarios inside one process, timed by pytest-benchmark. It is also their pytest plugin.

Such a scenario has `test_` functions that take `measure`, and `contender` and `zips` as far as they
need them. Its `CONTENDERS` take turns, as in any other scenario.
"""

import json
import os
import sys
from collections import defaultdict
from dataclasses import asdict

import pytest

from bench import workspace
from bench.processes import timed
from bench.results import Evidence, Settings, digest, turns

_SETTINGS = "--bench-settings"


def run(module_file, settings):
    """The module's samples in seconds: by work, then by contender."""
    with workspace.scratch() as scratch:
        saved = scratch / "benchmarks.json"
        timed(
            [
                *(sys.executable, "-m", "pytest", module_file, "-qx", "--tb=short", "--timeout=0"),
                *("-p", __name__, "-p", "no:cacheprovider", f"--benchmark-json={saved}"),
                f"{_SETTINGS}={json.dumps(asdict(settings))}",
            ],
            cwd=workspace.BENCH.parent,
        )
        benchmarks = json.loads(saved.read_text())["benchmarks"]
    samples, evidence = defaultdict(lambda: defaultdict(list)), defaultdict(Evidence)
    for each in benchmarks:
        info, contender = each["extra_info"], each["params"]["contender"]
        evidence[info["work"]].add(contender, [info["digest"]])
        samples[info["work"]][contender] += [t / info["per"] for t in each["stats"]["data"]]
    return {work: dict(by_contender) for work, by_contender in samples.items()}


def pytest_addoption(parser):
    parser.addoption(_SETTINGS, type=lambda text: Settings(**json.loads(text)))


def pytest_generate_tests(metafunc):
    settings = metafunc.config.getoption(_SETTINGS)
    if "zips" in metafunc.fixturenames:
        metafunc.parametrize("zips", settings.zips)
    metafunc.parametrize("contender", list(turns(metafunc.module.CONTENDERS, settings.rounds)))


@pytest.fixture
def measure(benchmark):
    def measure(work, function, *, setup=None, per=1, repeats=5, evidence=lambda result: result):
        """Time `function`, which makes `per` calls. `setup` and `evidence` are not timed."""
        result = benchmark.pedantic(function, setup=setup, rounds=repeats, warmup_rounds=1)
        shown = os.fsencode(repr(evidence(result)))
        benchmark.extra_info.update(work=work, per=per, digest=digest(shown))

    return measure
