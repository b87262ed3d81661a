"""A benchmark run as a short table for the docs, and as a full report beside earlier runs."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastrec import plots
from fastrec.evaluation.pages import Page, markdown, text_of
from fastrec.evaluation.reports import add_setting, environment

MEAN_OF_INPUTS = "geometric mean of five"
_CLAIMS = "Claims"
_RUNS_SHOWN, _SERIES_SHOWN = 8, 18
_METHOD = (
    "A ratio is the rival's median time over ours, from rounds in which the two take turns after a warm-up of each. "
    "In brackets are the lowest and the highest ratio of a round."
)


def hardware() -> str:
    return "{hardware}; {versions}".format(**environment())


def write_section(page: Path, name: str, text: str) -> None:
    """Replace what stands between a page's two markers of this name, or append them."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, _, rest = (page.read_text(encoding="utf-8") if page.exists() else "").partition(start)
    after = rest.partition(end)[2] or "\n"
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(f"{before}{start}\n{text}\n{end}{after}", encoding="utf-8")


def _times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 20 else 1 if ratio >= 2.5 else 2}f}"


def _spread(row: Any) -> str:
    return f"{_times(row['ratio'])}x" + f" ({_times(row['low'])}-{_times(row['high'])})" * int(row["low"] < row["high"])


def _goal(row: Any) -> str:
    return "" if pd.isna(row["goal"]) else f"{row['goal']:g}x" + " MISSED" * int(row["ratio"] < row["goal"])


def _answers(row: Any) -> str:
    return "" if pd.isna(row["ours"]) else f"{row['measure']} {text_of(row['ours'])} / {text_of(row['theirs']) or '-'}"


def readable(races: pd.DataFrame) -> pd.DataFrame:
    table = races[["job", "data"]].assign(seconds=[f"{each:.3g}" for each in races["seconds"]], rival=races["rival"])
    cells = {"times as fast": _spread, "goal": _goal, "ours / theirs": _answers}
    table = table.assign(**{name: [cell(row) for _, row in races.iterrows()] for name, cell in cells.items()})
    return table.assign(verdict=races["verdict"].fillna("")) if races["verdict"].notna().any() else table


def against_the_fastest(races: pd.DataFrame) -> pd.DataFrame:
    return races.loc[races.groupby(["job", "data"], sort=False)["ratio"].idxmin()]


def _main_row(rows: pd.DataFrame) -> pd.DataFrame:
    """A job's race on ML-1M if it has one, or the geometric mean if its goal is for that."""
    if rows["mean goal"].notna().any():
        means = np.exp(np.log(rows[["seconds", "ratio", "low", "high"]]).mean())
        rivals = ", ".join(rows["rival"].unique())
        return rows[:1].assign(**means, data=MEAN_OF_INPUTS, rival=rivals, goal=rows["mean goal"], ours=np.nan)
    return rows.iloc[[(rows["data"] == "ml-1m").argmax()]]


def summary(races: pd.DataFrame) -> str:
    """A row for each job, against its fastest rival."""
    parts, races = [f"{hardware()}."], against_the_fastest(races[races["group"] != _CLAIMS])
    for group, jobs in races.groupby("group", sort=False):
        tables = []
        for _, rows in jobs.groupby("job", sort=False):
            main = _main_row(rows)
            others = rows[rows["data"] != main["data"].item()]
            fresh, named = (others[others["data"].str.startswith("fresh") == is_fresh] for is_fresh in (True, False))
            cells = [f"{row.data} {_times(row.ratio)}x" + "!" * int(row.ratio < row.goal) for row in named.itertuples()]
            if len(fresh):
                is_missed = bool((fresh["ratio"] < fresh["goal"]).any())
                cells.append(
                    "fresh "
                    + "-".join(dict.fromkeys(map(_times, fresh["ratio"].agg(["min", "max"]))))
                    + "x"
                    + "!" * is_missed
                )
            tables.append(readable(main).assign(elsewhere=", ".join(cells).replace("synthetic:ml-10m", "10M shape")))
        table = pd.concat(tables)
        parts += [f"### {group}", markdown(table.loc[:, (table != "").any()])]
    return "\n\n".join(parts)


def saved_runs(folder: Path) -> pd.DataFrame:
    """The races in the files that pytest-benchmark saved."""
    files = [json.loads(path.read_text(encoding="utf-8")) for path in sorted(folder.rglob("*.json"))]
    return pd.DataFrame(
        [race["extra_info"] for file in files for race in file["benchmarks"] if "run" in race["extra_info"]]
    )


def _over_time(page: Page, races: pd.DataFrame, earlier: pd.DataFrame) -> None:
    keys = ["job", "data", "rival"]
    runs = pd.concat([earlier.merge(races[keys]), races]).drop_duplicates([*keys, "run"]) if len(earlier) else races
    page.heading("Over time")
    if runs["run"].nunique() == 1:
        page.text("No earlier run of these races was saved. Pass --benchmark-autosave to keep one.")
        return
    runs = runs[runs["run"].isin(sorted(runs["run"].unique())[-_RUNS_SHOWN:])]
    verdicts = runs["verdict"].fillna("").astype(str).str.partition(":")[0]
    runs = runs.assign(
        cell=[f"{_spread(row)} {verdict}" for (_, row), verdict in zip(runs.iterrows(), verdicts, strict=True)]
    )
    page.table(runs.pivot_table("cell", keys, "run", "first").reset_index())
    followed = runs[runs["group"] == _CLAIMS] if (runs["group"] == _CLAIMS).any() else runs
    series = [(key, rows.sort_values("run")) for key, rows in followed.groupby(keys) if len(rows) > 1][:_SERIES_SHOWN]
    figures = {
        "{}\n{}, against {}".format(*key): {r.run: (r.ratio, r.low, r.high) for r in rows.itertuples()}
        for key, rows in series
    }
    if figures:
        with page.plot("Ratios in each run") as target:
            plots.intervals(figures, target, level=1)


def write_report(races: pd.DataFrame, earlier: pd.DataFrame, path: Path, setting: dict[str, Any]) -> None:
    page = Page("Benchmarks")
    page.text(_METHOD)
    for group, rows in races.groupby("group", sort=False):
        page.heading(str(group))
        fastest = against_the_fastest(rows)
        points = {f"{row.job}, {row.data}": (row.ratio, row.low, row.high) for row in fastest.itertuples()}
        with page.plot(f"{group}: ratios to the fastest rival") as target:
            plots.intervals({"times as fast as the fastest rival": points}, target, level=1)
        page.table(readable(rows))
    _over_time(page, races, earlier)
    add_setting(page, setting)
    page.write(path)
