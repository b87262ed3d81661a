import pandas as pd
import pytest

import fastrec as fr


@pytest.mark.parametrize("name", ["random", "per_user", "leave_last", "by_time", "cold_users"])
@pytest.mark.parametrize("kind", ["planted", "planted_tags"])
def test_each_split_is_an_exact_partition(name, kind, request):
    data = request.getfixturevalue(kind)[0]
    train, test = (part.to_frame() for part in getattr(fr.split, name)(data, 0.25))
    assert pd.concat([train, test]).sort_values(list(train)[:3], ignore_index=True).equals(data.to_frame())
    assert train.merge(test, on=["user", "item"]).empty and 0.15 < len(test) / len(data) < 0.35


def test_what_each_split_holds_out(planted):
    data = planted[0]
    train, test = (part.to_frame().groupby("user") for part in fr.split.leave_last(data, 2))
    assert (test.size() == 2).all() and (train["time"].max() <= test["time"].min()).all()
    assert (fr.split.per_user(data, 10**6)[0].matrix.degrees == 1).all()
    train, test = fr.split.by_time(data, cutoff="2008-01-01")
    assert train.times.max() < pd.Timestamp("2008-01-01").timestamp() <= test.times.min()
    train, test = fr.split.cold_users(data, 30)
    assert test.n_users == 30 and train.users.intersection(test.users).empty and len(train.user_attributes) == 300
    tests = pd.concat(test.to_frame() for _, test in fr.split.kfold(data, 3))
    assert tests.sort_values(["user", "item"], ignore_index=True).equals(data.to_frame())


def test_the_last_basket_of_tags(planted_tags):
    train, test = fr.split.last_basket(planted_tags[0])
    last = test.to_frame().groupby("user")["time"].min()
    assert (train.to_frame().groupby("user")["time"].max()[last.index] < last).all()
    assert len(train) + len(test) == len(planted_tags[0]) and train.split_kind == "last-basket"


def test_impossible_splits(planted):
    with pytest.raises(ValueError, match="needs times"):
        fr.split.leave_last({"user": [1, 1], "item": [1, 2]})
    with pytest.raises(ValueError, match="test_size must be"):
        fr.split.random(planted[0], 1.0)
    with pytest.raises(ValueError, match="test part empty"):
        fr.split.per_user({"user": [1, 2], "item": [1, 2]})
