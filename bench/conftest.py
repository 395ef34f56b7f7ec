"""Fixtures for the speed benchmarks, and the closing table of ratios. No benchmark fails for being slow."""

from pathlib import Path

import pytest

import corpus
import timing
import workload

RATIOS = []


def pytest_addoption(parser):
    parser.addoption("--corpus", type=Path, help="a folder with healthy.jsonl.xz (default: the Python reference)")


@pytest.fixture(scope="session")
def texts(request):
    return workload.texts(request.config.getoption("--corpus"))


@pytest.fixture(params=["mixed", "code", "japanese"])
def text(request, texts):
    return texts.get(request.param) or pytest.skip("needs --corpus")


@pytest.fixture(scope="session")
def vocabulary():
    return corpus.vocabulary()


@pytest.fixture
def measure(benchmark):
    """Nanoseconds per argument in the best round, each round on a new function from `make`."""

    def run(make, arguments, rounds=15):
        benchmark.pedantic(timing.call_each, setup=lambda: ((make(), arguments), {}), rounds=rounds)
        return benchmark.stats.stats.min * 1e9 / len(arguments)

    return run


@pytest.fixture
def report(request):
    """Note a cost as a multiple of another, by default of `list.append` timed right now."""

    def note(ns, base_ns=None, base="list.append", detail=""):
        name = f"{request.node.name.removeprefix('test_')} {detail}"
        RATIOS.append(f"{name:<64}{ns:>12,.1f} ns {ns / (base_ns or timing.append_ns()):>9,.2f} x {base}")

    return note


def pytest_terminal_summary(terminalreporter):
    if RATIOS:
        terminalreporter.section("ratios within this run")
        terminalreporter.write_line("\n".join(RATIOS))
