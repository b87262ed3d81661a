"""Options, fixtures and the closing table of the benchmarks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pytest

from bench import report, workloads
from bench.race import Race

_ROWS = pytest.StashKey[list[dict[str, Any]]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fastrec")
    group.addoption("--data", action="append", help="a MovieLens name, synthetic:SHAPE, odd, or a file; repeatable")
    group.addoption("--full", action="store_true", help="add the slower peers, and by default the ML-10M shape")
    group.addoption("--tiny", action="store_true", help="run everything once on tiny data, to see that it works")
    group.addoption("--page", help="write the closing table into FILE.md#SECTION")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "full: runs only with --full or --tiny")
    config.stash[_ROWS] = []


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "work" in metafunc.fixturenames:
        option = metafunc.config.option
        large = [workloads.real_or_synthetic("ml-10m")] if option.full else []
        names = option.data or ([workloads.TINY] if option.tiny else ["ml-100k", "ml-1m", *large])
        names = [each for name in names for each in (workloads.ODD if name == "odd" else [name])]
        metafunc.parametrize("work", names, indirect=True, scope="session")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not (config.option.full or config.option.tiny):
        items[:] = [item for item in items if not item.get_closest_marker("full")]
    if config.option.data:  # the others bring their own data
        items[:] = [item for item in items if "work" in getattr(item, "fixturenames", ())]


@pytest.fixture(scope="session")
def work(request: pytest.FixtureRequest) -> workloads.Workload:
    try:
        return workloads.load(request.param)
    except OSError as error:
        pytest.skip(str(error))


@pytest.fixture
def tiny(request: pytest.FixtureRequest) -> bool:
    return bool(request.config.option.tiny)


@pytest.fixture
def race(request: pytest.FixtureRequest, benchmark: Any, tiny: bool) -> Iterator[Race]:
    data = request.getfixturevalue("work").name if "work" in request.fixturenames else ""
    yield Race(benchmark, data, tiny)
    benchmark.skipped = not benchmark.extra_info  # or a case that skips itself is warned about
    if benchmark.extra_info:
        request.config.stash[_ROWS].append(benchmark.extra_info)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if not config.stash[_ROWS]:
        return
    table = pd.DataFrame(config.stash[_ROWS])
    table = table.iloc[pd.factorize(table["job"])[0].argsort(kind="stable")]
    goals = zip(table["goal"].astype(float), table["ratio"], strict=True)
    table["goal"] = [
        "" if pd.isna(goal) else f"{goal:g}x {'met' if ratio >= goal else 'MISSED'}" for goal, ratio in goals
    ]
    table["ratio"] = [f"{ratio:.{0 if ratio >= 100 else 1 if ratio >= 10 else 2}f}x" for ratio in table["ratio"]]
    for name in ("ours (s)", "rival (s)"):
        table[name] = [float(f"{seconds:.3g}") for seconds in table[name]]
    terminalreporter.section("ours against each rival: medians of one interleaved run")
    terminalreporter.write_line(table.to_string(index=False, float_format="{:.4g}".format))
    if config.option.page:
        page, _, section = config.option.page.partition("#")
        report.write_section(Path(page), section or "benchmarks", f"{report.hardware()}.\n\n{report.markdown(table)}")
