"""Seeded random tables, written in each layout and read back."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import fastrec as fr

pytestmark = [pytest.mark.parametrize("seed", range(16)), pytest.mark.filterwarnings("ignore:.*rows repeat")]
WORDS = ["007", "NA", "Zoë", "a b", 'say "hi"', "x,y", "p;q", "1.50", "null"]


def random_log(seed):
    """Every user and item occurs, so the ids keep their kind."""
    rng = np.random.default_rng(seed)
    users, items = ([rng.choice(10**6, 9, replace=False).tolist(), WORDS][rng.integers(2)] for _ in range(2))
    picks = [rng.permutation(np.arange(40) % 9) for _ in range(2)]
    log = pd.DataFrame({"user": [users[n] for n in picks[0]], "item": [items[n] for n in picks[1]]})
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(5, size=40), "D")
    return log.assign(rating=rng.integers(1, 11, 40) / 2, time=days if seed % 3 else rng.integers(5, size=40))


def as_text(lines, seed):
    text = io.StringIO()
    csv.writer(text, delimiter=",;\t|"[seed % 4], lineterminator=["\n", "\r\n"][seed // 4 % 2]).writerows(lines)
    return "\ufeff" * (seed // 8) + text.getvalue()


def rows(frame):
    return frame.astype(object).to_numpy().tolist()


def test_long(seed, write):
    log = random_log(seed)
    mixed = log.sample(frac=1, axis=1, random_state=seed)
    expected = rows(log.sort_values(["user", "time"], kind="stable"))
    for path in (
        write(as_text([list(mixed), *rows(mixed)], seed)),
        write(mixed.to_parquet(), "data.parquet"),
        write(mixed.to_json(orient="records", lines=True, date_format="iso"), "data.jsonl"),
    ):
        assert rows(fr.read_ratings(path).events()) == expected
        assert list(fr.read_baskets(path, basket="user")) == [sorted(set(i)) for _, i in log.groupby("user")["item"]]
    assert rows(fr.read_ratings(write(as_text(rows(log), seed)), header=False).events()) == expected


def test_tags(seed, write):
    log = random_log(seed).assign(tag=random_log(seed + 99)["item"])[["tag", "time", "item", "user"]]
    expected = log.groupby(["user", "item", "tag"], as_index=False)["time"].min()
    assert rows(fr.read_tags(write(as_text([list(log), *rows(log)], seed))).to_frame()) == rows(expected)


def test_lists(seed, write):
    lists = random_log(seed).groupby("user")["item"].agg(list)
    options = {"layout": "lists", "header": False, "sep": ",;\t|"[seed % 4]}
    events = fr.read_ratings(
        write(as_text([[user, *items] for user, items in lists.items()], seed)), **options
    ).events()
    assert events.groupby("user")["item"].agg(list).to_dict() == lists.to_dict()
    assert list(fr.read_baskets(write(as_text(lists, seed)), basket=False, **options)) == [
        sorted(set(i)) for i in lists
    ]


def test_wide(seed, write):
    pairs = random_log(seed).groupby(["user", "item"])["rating"].last()
    matrix = pairs.unstack()
    cells = matrix.astype(object).where(matrix.notna(), ["", 0][seed % 2])
    path = write(as_text([["user", *matrix], *rows(cells.reset_index())], seed))
    for source in (path, write(matrix.rename(columns=str).to_parquet(), "data.parquet")):
        assert rows(fr.read_ratings(source, layout="wide").to_frame()) == rows(pairs.reset_index())
    expected = [row.dropna().index.tolist() for _, row in matrix.iterrows()]
    assert list(fr.read_baskets(path, layout="wide", basket="user")) == expected


def test_categories(seed, write):
    table = random_log(seed)[["item", "user"]].set_axis(["colour", "size"], axis=1)
    baskets = fr.read_baskets(write(as_text([list(table), *rows(table)], seed)), layout="categories")
    assert list(baskets) == [[f"colour={colour}", f"size={size}"] for colour, size in rows(table)]
