import csv
import json

import numpy as np
import pandas as pd
import pytest

import fastrec as fr


def rows(table):
    return table.to_frame().astype(object).to_numpy().tolist()


def read_back(path):
    if path.suffix == ".json":
        return pd.DataFrame(json.loads(path.read_bytes(), parse_constant=pytest.fail))
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)


@pytest.fixture(params=["csv", "parquet", "json"])
def path(request, tmp_path):
    return tmp_path / f"out.{request.param}"


def test_written_ids_stay_text_and_come_back(tmp_path):
    ids = ["=1+1", "+a", "-b", "@c", "'=d", "'e", "\tf", "007", "NA", 'g"h', "i,j", "k\nl", " m ", "é"]
    frame = pd.DataFrame({"user": ids, "item": ids[::-1], "score": -1.5})
    for name in ("out.csv", "out.parquet", "out.json"):
        fr.write_table(frame, tmp_path / name)
        assert rows(fr.read_ratings(tmp_path / name)) == sorted(frame.to_numpy().tolist())
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        assert not any(cell[0] in "=+-@\t\r" for row in csv.reader(file) for cell in row[:2])
    assert [row["user"] for row in json.loads((tmp_path / "out.json").read_bytes())] == ids


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_of_any_type_is_guarded_in_every_slice(dtype, tmp_path):
    frame = pd.DataFrame({"=name": pd.Series(["a"] * 300_000 + ["=1", None], dtype=dtype), "n": range(300_002)})
    fr.write_table(frame, tmp_path / "out.csv")
    back = read_back(tmp_path / "out.csv")
    assert back["n"].equals(frame["n"]) and back["'=name"].iloc[-3:].fillna("none").tolist() == ["a", "'=1", "none"]


def test_a_named_index_is_written_and_row_numbers_are_not(path):
    frame = pd.DataFrame({"user": [7, 8], "item": [1, 2], "score": [0.1, 1 / 3]})
    for indexed in (frame.set_index("user"), frame.set_index(["user", "item"]), frame.set_axis([5, 3])):
        fr.write_table(indexed, path)
        pd.testing.assert_frame_equal(read_back(path), frame)


def test_numbers_as_names_and_infinity(path):
    fr.write_table(pd.DataFrame({0: [np.inf, np.nan, 1.5], 1: ["a", "b", "c"]}), path)
    back = read_back(path)
    assert list(back) == ["0", "1"] and back["0"].isna().tolist() == [path.suffix == ".json", True, False]


def test_a_column_of_mixed_values(path):
    fr.write_table(pd.DataFrame({"because": [-3, "age", (1, "b"), None, 10**30], "n": range(5)}), path)
    values = read_back(path)["because"]
    expected = [-3, "age", [1, "b"], 10**30] if path.suffix == ".json" else ["-3", "age", '[1, "b"]', str(10**30)]
    assert values.dropna().tolist() == expected and values.isna()[3]


def test_lists_times_and_no_rows(path):
    frame = pd.DataFrame({"items": [(1, 2), (3,)], "at": pd.to_datetime(["2024-01-31 18:00", None])})
    fr.write_table(frame, path)
    back = read_back(path)
    assert list(json.loads(back["items"][0]) if path.suffix == ".csv" else back["items"][0]) == [1, 2]
    assert pd.to_datetime(back["at"]).tolist() == frame["at"].tolist()
    fr.write_table(frame[:0], path)
    assert read_back(path).empty
