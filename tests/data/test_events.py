"""Events and the splits that cut them, against pandas on seeded random logs."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastrec as fr
from fastrec.data.ids import Ids

pytestmark = pytest.mark.filterwarnings("ignore:.*rows repeat")
CLOCKS = {
    "seconds": lambda steps: 1_700_000_000 + steps,
    "whole seconds as dates": lambda steps: pd.to_datetime(steps * 10**7, unit="s").as_unit("ns"),
    "milliseconds": lambda steps: steps * (10**10 + 1),
    "whole floats": lambda steps: steps - 9.0,
    "fractions": lambda steps: steps / 7 - 1,
}


def random_log(seed=0, clock="seconds", size=600, n_items=12):
    rng = np.random.default_rng(seed)
    users, items = rng.geometric(0.15, size) + seed, rng.integers(n_items, size=size) + seed
    times = CLOCKS[clock](rng.integers(20, size=size))
    return pd.DataFrame({"user": users, "item": items, "rating": rng.integers(1, 6, size), "time": times})


def rows(frame):
    return frame.astype(object).to_numpy().tolist()


def in_order(log):
    return log.sort_values(["user", "time"], kind="stable")


def assert_holds(ratings, log, how="last"):
    assert rows(ratings.events()) == rows(in_order(log))
    merged = in_order(log).groupby(["user", "item"], as_index=False).agg({"rating": how, "time": "max"})
    assert rows(ratings.to_frame()) == rows(merged.astype({"rating": "float32"}))
    assert (ratings.n_duplicates, ratings.has_repeats) == (len(log) - len(merged), len(log) > len(merged))


def held_bytes(ratings):
    arrays = [*ratings.matrix[:3], *ratings.log[:3], ratings.timeline.ticks, ratings.timeline.rows]
    return sum({id(array): array.nbytes for array in arrays if array is not None}.values())


@pytest.mark.parametrize("how", ["last", "sum", "mean"])
@pytest.mark.parametrize("n_items", [12, 10**7])
@pytest.mark.parametrize("clock", CLOCKS)
def test_splits_by_time_cut_the_events(clock, n_items, how):
    log = in_order(random_log(1, clock, n_items=n_items)).sample(frac=1, random_state=0, ignore_index=True)
    ratings, users = fr.Ratings(log, duplicates=how), in_order(log).groupby("user")["time"]
    assert_holds(pickle.loads(pickle.dumps(ratings)), log, how)
    moment = log["time"].sort_values().iloc[-120]
    for parts, kind, is_test in (
        (fr.split.by_time(ratings), "time", log["time"] >= moment),
        (fr.split.by_time(ratings, cutoff=moment), "time", log["time"] >= moment),
        (fr.split.leave_last(ratings, 3), "last", (users.cumcount(ascending=False) < 3) & (users.cumcount() > 0)),
        (
            fr.split.last_basket(ratings),
            "last-basket",
            (users.transform("max") == users.obj) & (users.transform("nunique") > 1),
        ),
    ):
        is_test = is_test.sort_index()
        assert_holds(parts[0], log[~is_test], how)
        assert_holds(parts[1], log[is_test], how)
        assert [part.split_kind for part in (ratings, *parts)] == [None, kind, None]


def test_a_later_purchase_does_not_erase_an_earlier_one():
    log = {"user": ["ann"] * 3, "item": ["milk", "tea", "milk"], "date": ["2024-01-05", "2024-01-06", "2024-03-05"]}
    train, test = fr.split.by_time(log, cutoff="2024-02-01")
    assert train.items.tolist() == ["milk", "tea"] and test.items.tolist() == ["milk"]


def test_a_log_that_is_sorted_on_several_threads():
    log = random_log(size=450_000, n_items=50)
    history = fr.Ratings(log).history()
    assert [array.dtype for array in history] == [np.int64, np.int32, np.float32, np.int64]
    assert np.array_equal(np.c_[history[1:]], in_order(log).iloc[:, 1:])


@pytest.mark.parametrize("name", ["random", "per_user", "cold_users"])
def test_random_splits_move_pairs_whole(name):
    log = random_log()
    train, test = getattr(fr.split, name)(log)
    is_test = pd.MultiIndex.from_frame(log[["user", "item"]]).isin(rows(test.to_frame()[["user", "item"]]))
    assert_holds(train, log[~is_test])
    assert_holds(test, log[is_test])
    assert train.split_kind == "random"


def test_events_come_along():
    log = random_log()
    ratings = fr.Ratings(log, item_attributes=pd.DataFrame({"item": [-1, 3], "size": 1}))
    assert_holds(ratings.with_unrated(True, True), log)
    wider = ratings.placed(
        *(ids.among(Ids(np.arange(-3, 99), ids.noun)) for ids in (ratings.user_ids, ratings.item_ids))
    )
    assert_holds(wider, log)
    assert_holds(fr.split.last_basket(wider)[1], fr.split.last_basket(ratings)[1].events())
    assert_holds(fr.split.leave_last(wider)[1], fr.split.leave_last(ratings)[1].events())
    sample = ratings.sample(users=5)
    assert_holds(sample, log[log["user"].isin(sample.users)])
    assert_holds(fr.Ratings(ratings, duplicates="sum"), log, "sum")
    assert rows(fr.Ratings(log, time=False).events()) == rows(log.sort_values(["user", "item"]).iloc[:, :3])


@pytest.mark.parametrize("clock", CLOCKS)
def test_data_without_repeats_takes_sixteen_bytes_a_row(clock):
    log = random_log(0, clock, n_items=10**7)
    if clock in ("milliseconds", "fractions"):  # only ties among such times cost more
        log = log.drop_duplicates(["user", "time"])
    ratings = fr.Ratings(log)
    assert held_bytes(ratings) <= 16 * len(log) + ratings.matrix.indptr.nbytes


@pytest.mark.parametrize("how", ["last", "sum", "mean"])
@pytest.mark.parametrize("n_items", [12, 10**7])
@pytest.mark.parametrize("clock", CLOCKS)
def test_updates(clock, n_items, how):
    old, new = random_log(0, clock, n_items=n_items), random_log(3, clock, 50, n_items)
    before, update = fr.Ratings(old, duplicates=how), fr.Ratings(new)
    frozen = copy.deepcopy(before)
    after = before.updated(update)
    assert rows(after.events()) == rows(in_order(pd.concat([old, new])))
    parts = pd.concat([before.to_frame(), new if how == "sum" else update.to_frame()]).groupby(["user", "item"])
    expected = parts.agg({"rating": "sum" if how == "sum" else "last", "time": "max"}).reset_index()
    for ratings in (after, after.select(np.ones(len(after), bool))):
        assert rows(ratings.to_frame()) == rows(expected)
    assert before.to_frame().equals(frozen.to_frame())


def test_updates_of_clicks_and_of_other_clocks():
    click = fr.Ratings({"user": ["b"], "item": ["x"]})
    counts = fr.Ratings({"user": ["b", "c"], "item": "x", "plays": [50, 2], "time": 5}, duplicates="sum")
    assert rows(counts.updated(click).to_frame()) == [["b", "x", 51], ["c", "x", 2]]
    assert not counts.updated(click).is_implicit and click.updated(click).is_implicit
    assert counts.updated(click).events()["rating"].tolist() == [50, 1, 2]
    dated = counts.updated(fr.Ratings({"user": ["a"], "item": "y", "date": "2024-01-31"}))
    assert dated.events()["time"].tolist() == [pd.Timestamp("2024-01-31"), *[pd.Timestamp(5, unit="s")] * 2]


@pytest.mark.filterwarnings("error")
def test_ones_are_clicks():
    ones = {"user": [1, 1, 2], "item": [7, 7, 7], "rating": 1.0}
    assert fr.Ratings(ones).is_implicit and fr.Ratings(ones).has_rating_column
    assert fr.Ratings(scipy.sparse.eye(3)).is_implicit and not fr.Ratings(ones, rating=False).has_rating_column
    assert fr.Ratings(ones, rating=False, duplicates="sum").to_frame()["rating"].tolist() == [2, 1]
    stars = fr.Ratings({"user": 1, "item": [7, 8, 9], "rating": [1, 0, 1], "time": [1, 2, 3]})
    assert len(stars) == 3 and not stars.is_implicit and not fr.split.leave_last(stars)[1].is_implicit


def test_column_names_and_dropped_rows():
    table = {"Kunde": [1, None, 2, 3], "sku": ["a", "a", "", "b"], "Stars": [1, 2, 3, 4], "tag": "t"}
    with pytest.warns(UserWarning, match="Dropped 2 of 4 rows with no user id or no item id"):
        ratings, tags = (kind(table, user=0, missing="drop") for kind in (fr.Ratings, fr.Tags))
    assert json.loads(json.dumps(ratings.column_names)) == {"user": "Kunde", "item": "sku", "rating": "Stars"}
    assert ratings.users.tolist() == tags.users.tolist() == [1, 3]
    with pytest.raises(ValueError, match="row 3 is inf"), pytest.warns(UserWarning):
        fr.Ratings(table | {"Stars": [1, 2, 3, np.inf]}, user=0, missing="drop")
