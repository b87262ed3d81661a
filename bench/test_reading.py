"""Files"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import pytest

import fastrec as fr
from bench import workloads
from bench.race import Entrant, Race, on, slow
from bench.workloads import Workload

pytestmark = on("ml-1m", full=["online-retail", "fresh"])
# Checking and guarding the text may take three tenths of the time of doing without.
NEAR_PYARROW = round(1 / 1.3, 2)


def _as_published(work: Workload, order: str) -> pd.DataFrame:
    """MovieLens files list users in order; a log of events does not."""
    frame = work.ratings.to_frame().sample(frac=1, random_state=0)
    if (frame["rating"] % 1 == 0).all():
        frame = frame.astype({"rating": int})
    return frame.sort_values("user", kind="stable") if order == "by user" else frame


def _timed(work: Workload) -> pd.DataFrame:
    if not work.ratings.has_times:
        pytest.skip("this data has no times")
    return _as_published(work, "shuffled")


def _race_reading(race: Race, job: str, path: Path, **options: Any) -> None:
    def with_pyarrow() -> Any:
        return fr.Ratings(pyarrow.csv.read_csv(path, **options))

    ours, theirs = Entrant(lambda: fr.read_ratings(path), len), Entrant(with_pyarrow, len)
    counts = race(f"read_ratings, {job}", ours, "pyarrow", theirs, "ratings", NEAR_PYARROW)
    assert counts[0] == counts[1]


@pytest.mark.parametrize(("order", "sep"), [("by user", ","), ("by user", "::"), slow("shuffled", "\t")])
def test_read_ratings(race: Race, work: Workload, tmp_path: Path, order: str, sep: str) -> None:
    if sep == "::" and work.name not in ("ml-100k", "ml-1m", workloads.TINY):
        pytest.skip("pyarrow can split only plain numbers at double colons")
    path, frame = tmp_path / "ratings.txt", _as_published(work, order)
    path.write_text(frame.to_csv(index=False, sep="\t").replace("\t", sep), encoding="utf-8")
    # pyarrow splits at single colons, and skips the empty columns between them.
    columns, marks = pyarrow.csv.ConvertOptions(include_columns=list(frame)), pyarrow.csv.ParseOptions(delimiter=sep[0])
    _race_reading(race, f"{order}, {sep!r}", path, parse_options=marks, convert_options=columns)


def test_read_iso_times(race: Race, work: Workload, tmp_path: Path) -> None:
    frame, path = _timed(work), tmp_path / "log.csv"
    frame.assign(time=pd.to_datetime(frame["time"], unit="s")).to_csv(path, index=False)
    _race_reading(race, "ISO times", path)


def test_read_baskets(race: Race, work: Workload, tmp_path: Path) -> None:
    path, baskets = tmp_path / "baskets.txt", fr.Baskets(work.ratings)
    path.write_text("".join(" ".join(map(str, basket)) + "\n" for basket in baskets), encoding="utf-8")

    def with_pyarrow() -> Any:
        lines = pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(column_names=["line"]))["line"]
        lists = pc.split_pattern(lines, " ")
        items = pc.list_flatten(lists).cast(pa.string() if work.ratings.item_ids.are_strings else pa.int64())
        return fr.Baskets.from_items(np.append(0, np.cumsum(pc.list_value_length(lists))), items.to_pandas())

    ours = Entrant(lambda: fr.read_baskets(path, layout="lists", header=False, basket=False), len)
    counts = race("read_baskets, lists", ours, "pyarrow", Entrant(with_pyarrow, len), "baskets", NEAR_PYARROW)
    assert counts[0] == counts[1]


@pytest.mark.parametrize(("ending", "ids"), [("csv", "as they are"), ("csv", "as text"), slow("parquet", "as text")])
def test_write_table(race: Race, work: Workload, tmp_path: Path, ending: str, ids: str) -> None:
    frame = work.ratings.to_frame()[["user", "item"]].astype(str if ids == "as text" else {})
    frame["score"] = np.random.default_rng(0).random(len(frame), np.float32)
    ours, theirs = tmp_path / f"ours.{ending}", tmp_path / f"theirs.{ending}"
    write = pyarrow.csv.write_csv if ending == "csv" else pyarrow.parquet.write_table
    read = pyarrow.csv.read_csv if ending == "csv" else pyarrow.parquet.read_table
    counts = race(
        f"write_table, {ending}, ids {ids}",
        Entrant(lambda: fr.write_table(frame, ours), lambda _: len(read(ours))),
        "pyarrow",
        Entrant(lambda: write(pa.table(frame), theirs), lambda _: len(read(theirs))),
        "rows",
        NEAR_PYARROW,
    )
    assert counts[0] == counts[1]
