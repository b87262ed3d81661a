"""Candidates, caps, diversity and titles."""

import functools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastrec as fr
from fastrec.models.blend import scoring
from fastrec.models.papers import by_name
from tests.reference import lists

N_ITEMS = 330
_rng = np.random.default_rng(0)
ATTRIBUTES = pd.DataFrame(
    {
        "Name": [f"item {item}" if item != 5 else None for item in range(1, N_ITEMS + 1)],
        "aisle": _rng.choice([1, 2, 3, np.nan], N_ITEMS, p=[0.8, 0.17, 0.02, 0.01]),
        "tags": [
            [tag for tag, share in zip("abcd", (0.6, 0.5, 0.3, 0.1), strict=True) if _rng.random() < share]
            for _ in range(N_ITEMS)
        ],
        "price": _rng.random(N_ITEMS),
    },
    pd.RangeIndex(1, N_ITEMS + 1, name="item"),
)
CELLS = ATTRIBUTES.to_dict("index")


@functools.cache
def fitted(name):
    return by_name(name).fit(fr.Ratings(fr.datasets.synthetic((400, N_ITEMS, 9000)), item_attributes=ATTRIBUTES))


def values_of(item):
    cells = CELLS[item]
    return [("tags", tag) for tag in cells["tags"]] + [("aisle", cells["aisle"])] * (not np.isnan(cells["aisle"]))


def expected(model, ranked, n, max_per, diversity):
    def likeness(one, other):
        one, other = model.catalog_.directions[model.item_ids_.positions([one, other])]
        return float(one @ other)

    return lists.arranged(list(ranked.itertuples(index=False)), n, values_of, max_per, diversity, likeness)


RULES = {
    "n": st.sampled_from([1, 4, 10, 40]),
    "max_per": st.dictionaries(st.sampled_from(["aisle", "tags"]), st.integers(1, 4)),
    "diversity": st.sampled_from([0, 0, 0.3, 0.9]),
    "seed": st.integers(0, 10**6),
}


@pytest.mark.parametrize("name", ["lfm", "bias", "popular", "ease", "itemknn", "userknn", "published:CluC-CF"])
@given(**RULES)
def test_mixed_rules_match_brute_force(name, n, max_per, diversity, seed):
    model, rng = fitted(name), np.random.default_rng(seed)
    users, exclude_seen = [*rng.choice(model.users_, 3, replace=False).tolist(), -1], bool(rng.integers(2))
    ranked = model.recommend(users, 10**6, exclude_seen=exclude_seen)
    filters, pairs = {}, pd.DataFrame({"user": users}).merge(pd.DataFrame({"item": model.items_}), how="cross")
    for keyword, share in (("items", rng.choice([0.03, 0.7])), ("exclude", 0.2)):
        form, chosen = rng.integers(4), pairs[rng.random(len(pairs)) < share]
        if form == 1:
            filters[keyword] = chosen["item"][chosen["user"] == -1]
            chosen = pairs[pairs["item"].isin(filters[keyword])]
        elif form:
            filters[keyword] = chosen if form == 2 else chosen.groupby("user")["item"].agg(list).to_dict()
        if form:
            is_chosen = ranked.set_index(["user", "item"]).index.isin(list(chosen.itertuples(index=False)))
            ranked = ranked[is_chosen == (keyword == "items")]
    keywords = {"exclude_seen": exclude_seen, "max_per": max_per, "diversity": diversity, **filters}
    found = model.recommend(users, n, **keywords)
    for user in users:
        wanted = expected(model, ranked[ranked["user"] == user][["item", "score"]], n, max_per, diversity)
        assert found["item"][found["user"] == user].tolist() == wanted == model.top(user, n, **keywords)[0].tolist()
    assert found["score"].tolist() == model.score(found["user"], found["item"]).tolist()


@given(**RULES)
def test_new_users_and_similar_items_take_the_same_rules(n, max_per, diversity, seed):
    model, rng = fitted(["als", "itemknn"][seed % 2]), np.random.default_rng(seed)
    item, among, exclude = rng.choice(model.items_), rng.choice(model.items_, 400), rng.choice(model.items_, 50)
    for call, keyword, column in ((model.recommend_for, "items", "item"), (model.similar_items, "among", "similar")):
        ranked = call([item], n=10**6)[[column, "score"]]
        ranked = ranked[ranked[column].isin(among) & ~ranked[column].isin(exclude)]
        found = call([item], n=n, **{keyword: among}, exclude=exclude, max_per=max_per, diversity=diversity)
        assert found[column].tolist() == expected(model, ranked, n, max_per, diversity)


@pytest.mark.parametrize("name", ["blend", "ease"])
def test_caps_leave_everyones_list_full(name, monkeypatch):
    model = fitted(name)
    everything = model.recommend([1, 2], 10**6)
    monkeypatch.setattr(scoring, "_WIDEST", 16)
    pd.testing.assert_frame_equal(model.recommend([1, 2], 10**6), everything)
    found = model.recommend(n=6, max_per={"aisle": 2}, titles="aisle")
    assert len(found) == 6 * len(model.users_) and found.value_counts(["user", "title"]).max() == 2


def test_diversity_parts_items_that_have_the_same_users():
    rows = [(user, item) for user in range(30) for item in (["a", "a2", "a3"] if user < 20 else ["b"])]
    model = fr.Popular().fit(pd.DataFrame(rows, columns=["user", "item"]))
    assert model.top(-1, 2)[0].tolist() == ["a", "a2"] and model.top(-1, 2, diversity=0.6)[0].tolist() == ["a", "b"]


def test_titles_and_caps_outlast_saving_and_updates(tmp_path):
    fitted("lfm").save(tmp_path / "model")
    model, keywords = fr.load(tmp_path / "model"), {"max_per": {"aisle": 3, "tags": 2}, "titles": True}
    pd.testing.assert_frame_equal(model.recommend(**keywords), fitted("lfm").recommend(**keywords))
    assert b"price" not in (tmp_path / "model").read_bytes()
    news = pd.DataFrame({"item": [1, 999], "Name": ["renamed", "new"]})
    model.partial_fit(fr.Ratings({"user": [1], "item": [999], "rating": [4]}, item_attributes=news))
    titles = model.recommend_for(items=[1, 2, 5, 999], titles=True).set_index("item")["title"].fillna("none")
    assert titles.to_dict() == {1: "renamed", 2: "item 2", 5: "none", 999: "new"}
    assert model.recommend_for(items=[1], titles="tags")["title"].fillna("")[0] == ", ".join(CELLS[1]["tags"])
    similar = model.similar_items(2, among=[3], titles=True)
    assert similar["title"].tolist() == ["item 3"]


@pytest.mark.parametrize("name", ["blend", "lfm", "ease", "itemknn", "userknn"])
def test_an_explanation_has_titles_for_items_and_not_for_users(name):
    model = fitted(name)
    parts = model.explain(1, model.top(1)[0][0], titles=True)
    named = parts[parts["id"].notna() & (parts["source"] != "neighbour") & (parts["id"] != 5)]
    assert parts["title"].dropna().tolist() == [f"item {item}" for item in named["id"]] and parts["id"].notna().any()


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"max_per": {"aisles": 2}}, "Unknown item attribute 'aisles'. Did you mean 'aisle'"),
        ({"max_per": {"price": 2}}, "cut it into bands"),
        ({"max_per": {"aisle": 0}}, "cap on 'aisle' must be an integer of at least 1"),
        ({"max_per": 2}, "must map item attributes"),
        ({"diversity": 2}, "from 0 to 1"),
        ({"items": {-1: [1]}, "unknown": "raise"}, "Unknown user -1"),
        ({"items": {"ann": [1]}}, "ids are integers"),
    ],
)
def test_rules_that_cannot_be_followed(keywords, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fitted("lfm").recommend(**keywords)


def test_other_mistakes():
    with pytest.raises(ValueError, match="fitted without"):
        fr.Popular().fit({"user": [1], "item": [1]}).recommend(titles=True)
    with pytest.raises(ValueError, match="one user, not 2"):
        fitted("lfm").top([1, 2])
    with pytest.raises(TypeError, match="no known user"):
        fitted("lfm").recommend_for([1], items={1: [2]})
    assert fitted("lfm").recommend([1, 2], items={2: [3, -7]}, exclude_seen=False)[
        ["user", "item"]
    ].values.tolist() == [[2, 3]]


def test_attributes_and_filters_as_frames_hold_them():
    sizes = pd.DataFrame({"kinds": ["a|b", "b|c", "c", "d"], "size": [1, 1, 2, 2]}, pd.Index([1, 2, 3, 4], name="item"))
    model = fr.ALS(n_factors=1).fit(fr.Ratings({"user": [1, 1, 1, 1], "item": [1, 2, 3, 4]}, item_attributes=sizes))
    assert model.top(-1, max_per={"kinds": 1})[0].tolist() == [1, 3, 4]
    assert len(model.top(1, exclude_seen=False, max_per={"size": 1})[0]) == 2
    model.partial_fit(
        fr.Ratings({"user": [2], "item": [5]}, item_attributes=pd.DataFrame({"item": [5], "size": [1.5]}))
    )
    assert model.top(-1, max_per={"size": 1})[0].tolist() == [1, 3, 5]
    assert model.top(-1, items=pd.DataFrame({"item": [2, 3]}), exclude=pd.DataFrame({"sku": [3]}))[0].tolist() == [2]


def test_pairs_whose_users_are_the_index_stay_each_users_own():
    model = fitted("popular")
    pairs = pd.DataFrame({"user": [-1], "item": model.top(-1, 1)[0]})
    expected = model.recommend([-1, -2], 1, exclude=pairs)
    assert expected["item"].is_unique and model.recommend([-1, -2], 1, exclude=pairs.set_index("user")).equals(expected)
