"""Options, fixtures and the closing table of the benchmarks."""

import datetime
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import pandas as pd
import pytest

from bench import report, workloads
from bench.race import Race
from fastrec.cli import inputs
from fastrec.evaluation import pages

_ROWS = pytest.StashKey[list[dict[str, Any]]]()
_STARTED = datetime.datetime.now().isoformat(" ", "seconds")
_READER = click.command()(inputs.rating_file_options(lambda **options: options))  # the command line's own options


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fastrec")
    group.addoption(
        "--data", action="append", help="a data set, synthetic:SHAPE, fresh, awkward, or a file; repeatable"
    )
    group.addoption("--seed", type=int, help="draws the fresh inputs, which --full then adds")
    group.addoption("--full", action="store_true", help="add the slower peers, more data, and every other call")
    group.addoption("--tiny", action="store_true", help="run everything once on tiny data, to see that it works")
    group.addoption("--report", type=Path, help="write every race, beside the saved runs, as .html or .md")
    group.addoption("--page", type=Path, help="write a row for each job into this Markdown file")
    options: list[Any] = _READER.params
    for option, name in [(each, name) for each in options for name in (*each.opts, *each.secondary_opts)]:
        flag = {"action": "append_const", "const": name}
        how = flag if option.is_flag else {"action": "append", "type": f"{name}={{}}".format, "metavar": "VALUE"}
        spelling = name.replace("--no-header", "--headerless")  # pytest has a --no-header of its own
        group.addoption(spelling, dest="reading", help=option.help, **how)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "full: runs only with --full or --tiny")
    config.addinivalue_line("markers", "on: the data that a race runs on, unless --data names some")
    config.stash[_ROWS], option = [], config.option
    try:
        option.reading = inputs.given(_READER.main(option.reading or [], standalone_mode=False))
        if option.report:
            pages.check_destination(option.report)
    except (click.ClickException, ValueError, OSError, ImportError) as error:
        raise pytest.UsageError(str(error)) from None
    if option.seed is None and "fresh" in (option.data or ()):
        raise pytest.UsageError("--data fresh needs a --seed")
    if option.reading and not any(map(inputs.is_path, option.data or ())):
        raise pytest.UsageError("The options for reading a file need --data FILE")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "work" in metafunc.fixturenames:
        option, mark = metafunc.config.option, metafunc.definition.get_closest_marker("on")
        usual = [*mark.args, *mark.kwargs.get("full", []) * option.full]
        usual = [workloads.real_or_synthetic(name) if name == "ml-10m" else name for name in usual]
        names = option.data or ([workloads.TINY] if option.tiny else usual)
        names = [each for name in names for each in workloads.expanded(name, option.seed)]
        metafunc.parametrize("work", names, indirect=True)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not (config.option.full or config.option.tiny):
        items[:] = [item for item in items if not item.get_closest_marker("full")]
    if config.option.data:  # the others bring their own data
        items[:] = [item for item in items if "work" in getattr(item, "fixturenames", ())]


@pytest.fixture
def work(request: pytest.FixtureRequest) -> workloads.Workload:
    is_file = inputs.is_path(request.param)
    try:
        return workloads.load(request.param, **(request.config.option.reading if is_file else {}))
    except (OSError, ValueError, click.ClickException) as error:
        if isinstance(error, OSError) and not request.config.option.data:
            pytest.skip(str(error))
        pytest.exit(inputs.explained(error, _READER), 2)


@pytest.fixture
def rated(work: workloads.Workload) -> workloads.Workload:
    if work.ratings.is_implicit:
        pytest.skip("this race needs ratings")
    return work


@pytest.fixture
def race(request: pytest.FixtureRequest, benchmark: Any) -> Iterator[Race]:
    data = request.getfixturevalue("work").name if "work" in request.fixturenames else ""
    yield Race(benchmark, data, request.config.option.tiny)
    benchmark.skipped = not benchmark.extra_info  # or a case that skips itself is warned about
    if benchmark.extra_info:
        benchmark.extra_info.update(group=request.module.__doc__.partition("\n")[0], run=_STARTED)
        request.config.stash[_ROWS].append(benchmark.extra_info)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if not config.stash[_ROWS]:
        return
    races, option = pd.DataFrame(config.stash[_ROWS]).astype({"goal": float, "ours": float}), config.option
    terminalreporter.section("ours against each rival: medians of interleaved rounds, and their range")
    terminalreporter.write_line(report.readable(races).to_string(index=False))
    if option.page:
        report.write_section(option.page, "races", report.summary(races))
    if option.report:
        setting = {
            "data": "; ".join(f"{name}: {each}" for name, each in workloads.DESCRIPTIONS.items()),
            "split": "a random tenth held out, with seed 0",
            "list length": "10, unless the job says otherwise",
            "seed of fresh inputs": option.seed,
        }
        earlier = report.saved_runs(Path(option.benchmark_storage.removeprefix("file://")))
        report.write_report(races, earlier, option.report, setting)
