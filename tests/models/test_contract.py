"""What every model promises, in its default and in its published form."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from pandas.testing import assert_frame_equal

import fastrec as fr
from fastrec.models.papers import PUBLISHED, by_name

NAMES = [*fr.MODELS, *(f"published:{name}" for name in PUBLISHED if PUBLISHED[name][1])]
ITEM_MODELS = [name for name in NAMES if isinstance(by_name(name), fr.Model)]


@pytest.fixture(scope="module", params=NAMES)
def case(request, planted, planted_tags):
    model = by_name(request.param)
    train, test = planted_tags if isinstance(model, fr.TagModel) else planted
    return model.fit(train), train, test, "tag" if isinstance(model, fr.TagModel) else "item"


def rebuilt(data, frame):
    if isinstance(data, fr.Tags):
        return fr.Tags(frame)
    again = fr.Ratings(frame, user_attributes=data.user_attributes, item_attributes=data.item_attributes)
    again.split_kind = data.split_kind
    return again


def test_lists(case):
    model, train, _, target = case
    lists = model.recommend(n=7)
    assert list(lists) == ["user", target, "score", "rank"] and np.isfinite(lists["score"]).all()
    assert (lists["rank"] == lists.groupby("user").cumcount() + 1).all() and lists["rank"].max() <= 7
    assert (lists.groupby("user")["score"].diff().dropna() <= 0).all()
    assert not lists.duplicated(["user", target]).any()
    assert lists.merge(train.to_frame(), on=["user", target]).empty
    assert not model.recommend(n=50, exclude_seen=False).merge(train.to_frame(), on=["user", target]).empty
    for user in train.users[[0, 70, -1]]:
        assert_frame_equal(model.recommend(user, n=7), lists[lists["user"] == user].reset_index(drop=True))


def test_filters_apply_before_selection(case):
    model, train, _, target = case
    user = model.recommend(n=9)["user"].mode()[0]
    ranked = model.recommend(user, n=10**9)[target].tolist()
    assert model.recommend(user, n=3, exclude=ranked[:2])[target].tolist() == ranked[2:5]
    assert model.recommend(user, n=9, items=ranked[4:1:-1])[target].tolist() == ranked[2:5]
    pairs = pd.DataFrame({"user": [user, train.users[-1]], target: ranked[:2]})
    assert model.recommend([user, user], n=1, exclude=pairs)[target].tolist() == [ranked[1]] * 2
    strangers = pd.DataFrame({"user": [user, -1], target: [ranked[0] * 999, ranked[0]]})
    assert model.recommend(user, n=10**9, exclude=strangers)[target].tolist() == ranked
    assert model.recommend(user, items=[]).empty and list(model.recommend([])) == ["user", target, "score", "rank"]


def test_top_and_score_agree_with_the_lists(case):
    model, train, _, target = case
    lists = model.recommend([*train.users[:40], -5], n=10**9, exclude_seen=False).sample(frac=1, random_state=0)
    np.testing.assert_allclose(model.score(lists["user"], lists[target]), lists["score"], rtol=1e-5, atol=1e-5)
    assert np.isnan(model.score(train.users[0], lists[target].iloc[0] * 999)).all() and model.score([], []).shape == (
        0,
    )
    for user in (train.users[3], int(train.users[7]), -5):
        (ids, scores), expected = model.top(user, 7), model.recommend(user, 7)
        assert ids.tolist() == expected[target].tolist() and scores.tolist() == expected["score"].tolist()


def test_candidates_for_each_user_keep_the_order_of_the_lists(case):
    model, train, _, target = case
    lists = model.recommend(users := [-5, *train.users[:90]], n=10**9)
    chosen = lists[np.random.default_rng(0).random(len(lists)) < 0.2]
    found = model.recommend(users, 15, items=chosen.sample(frac=1, random_state=0))
    assert found[target].tolist() == chosen.groupby("user").head(15)[target].tolist()


def test_similar_users(case):
    model, train, _, _ = case
    found = model.similar_users(train.users[[4, 2]], n=3)
    vectors = getattr(model, "user_factors_", None)
    vectors = model.catalog_.likes.with_ones().to_dense() if vectors is None else vectors
    cosines = vectors @ vectors[2] / np.linalg.norm(vectors, axis=1) / np.linalg.norm(vectors[2])
    assert list(found) == ["user", "similar", "score", "rank"] and (found["user"] != found["similar"]).all()
    np.testing.assert_allclose(found["score"][3:], np.sort(cosines)[-2:-5:-1], atol=1e-5)


def test_unknown_users_and_wrong_ids(case):
    model, train, _, target = case
    popular = train.to_frame().drop_duplicates(["user", target])[target].value_counts()
    mixed = model.recommend([-5, train.users[0]], n=3)
    assert mixed["score"][:3].tolist() == popular.iloc[:3].tolist() and mixed["user"][0] == -5
    assert mixed[target][3:].tolist() == model.recommend(train.users[0], n=3)[target].tolist()
    with pytest.raises(ValueError, match="Unknown user -5"):
        model.recommend(-5, unknown="raise")
    with pytest.raises(TypeError, match="ids are integers"):
        model.recommend("1")
    with pytest.raises(ValueError, match="n must be"):
        model.recommend(n=0)


def test_row_order_and_threads_do_not_matter(case):
    model, train, _, _ = case
    again = model.clone(n_threads=3).fit(rebuilt(train, train.to_frame().sample(frac=1, random_state=0)))
    assert_frame_equal(again.recommend(n=3), model.clone(n_threads=1).fit(train).recommend(n=3), check_exact=True)


def test_saving_and_pickling(case, tmp_path):
    model, _, test, _ = case
    expected = model.recommend()
    model.save(tmp_path / "model")
    for copy in (fr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model) and fr.evaluate(copy, test) == fr.evaluate(model, test)
        assert_frame_equal(copy.recommend(), expected, check_exact=True)


def test_calls_from_several_threads(case):
    model, train, _, _ = case
    fresh = model.clone().fit(train)
    with ThreadPoolExecutor(3) as pool:
        for lists in pool.map(lambda _: fresh.recommend(), range(3)):
            assert_frame_equal(lists, model.recommend())


def test_parameters(case):
    model, train, _, _ = case
    with pytest.raises(ValueError, match="not fitted"):
        model.clone().recommend()
    with pytest.raises(ValueError, match="Did you mean 'n_threads'"):
        model.clone(nthreads=2)
    for name in model.get_params():
        with pytest.raises(ValueError, match=name):
            model.clone(**{name: -1}).fit(train)
    assert eval(repr(model), vars(fr) | {type(model).__name__: type(model)}).get_params() == model.get_params()


def test_a_failed_fit_loses_nothing(case):
    model, train, _, _ = case
    expected = model.recommend(n=2)
    with pytest.raises(ValueError, match="empty"):
        model.fit(train.to_frame().iloc[:0])
    assert_frame_equal(model.recommend(n=2), expected)


def test_an_explanation_adds_up(case):
    model, train, _, target = case
    if type(model).__name__ in ("KatzBM25", "HeatDiffusion", "TagNetworkDiffusion"):
        with pytest.raises(NotImplementedError, match=r"These models can: .*ATRecom"):
            model.explain(train.users[0], train.tags[0])
        return
    for row in model.recommend(train.users[[1, 50]], n=30).iloc[::9].itertuples():
        assert model.explain(row.user, getattr(row, target))["contribution"].sum() == pytest.approx(row.score, abs=1e-4)


def test_it_learns_the_planted_tastes(case):
    generate = fr.datasets.synthetic_tags if case[3] == "tag" else fr.datasets.synthetic
    train, test = fr.split.per_user(generate())
    model = case[0].clone().fit(train)
    # Tag-item diffusion never looks at other users, which is where the planted dialects are.
    if model.get_params() != type(model)().get_params() or type(model).__name__ in (
        "Popular",
        "Bias",
        "PopularTags",
        "TagNetworkDiffusion",
    ):
        assert np.isfinite(list(fr.evaluate(model, test).values())).all()
    elif isinstance(model, fr.LFM | fr.BayesianLFM | fr.KLFM):
        assert fr.evaluate(model, test)["rmse"] < fr.evaluate(fr.Bias().fit(train), test)["rmse"]
    else:
        popular = fr.PopularTags() if isinstance(model, fr.TagModel) else fr.Popular()
        assert fr.evaluate(model, test)["ndcg"] > fr.evaluate(popular.fit(train), test)["ndcg"]


@pytest.fixture(scope="module", params=ITEM_MODELS)
def item_model(request, planted):
    return by_name(request.param).fit(planted[0])


def test_predictions(item_model, planted):
    train, pairs = planted[0], planted[1].to_frame()
    if not item_model.rates:
        with pytest.raises(NotImplementedError, match=r"These models can: .*LFM"):
            item_model.predict(1, 1)
        return
    predictions = item_model.predict(pairs["user"], pairs["item"])
    assert predictions.min() >= 1 and predictions.max() <= 5
    assert item_model.predict(pairs["user"][5], pairs["item"][5]) == pytest.approx(predictions[5], abs=1e-6)
    unknown = [-1, 1, -1], [1, -1, -1]
    assert item_model.predict(*unknown) == pytest.approx(fr.Bias().fit(train).predict(*unknown))
    assert item_model.predict([], []).shape == (0,)
    with pytest.raises(ValueError, match="pairs"):
        item_model.predict([1, 2], [1, 2, 3])


def ranks_by_rating(model):
    """The others take a low rating in a history for a dislike, which training does not."""
    return not model.dislikes or (model.rates and not hasattr(model, "rank_by"))


def test_a_known_history_gives_nearly_the_same_list(item_model, planted):
    frame, shared = planted[0].events(), []
    for user in range(1, 16):
        history = frame[frame["user"] == user].set_index("item")["rating"].to_dict()
        found = item_model.recommend_for({**history, -7: 5} if ranks_by_rating(item_model) else [*history, -7])
        assert list(found) == ["item", "score", "rank"] and not found["item"].isin(history).any()
        shared.append(found["item"].isin(item_model.recommend(user)["item"]).mean())
    is_default = item_model.get_params() == type(item_model)().get_params()
    # Blend also reads the ratings, which a list of items lacks.
    assert np.mean(shared) > (0.7 if isinstance(item_model, fr.Blend) else 0.8 if is_default else 0.1)
    assert item_model.recommend_for([-7])["item"].tolist() == item_model.recommend(-1)["item"].tolist()


def test_similar_items(item_model):
    if not isinstance(
        item_model, fr.Blend | fr.LFM | fr.BayesianLFM | fr.KLFM | fr.ALS | fr.EASE | fr.ItemKNN | fr.CluCCF
    ):
        with pytest.raises(NotImplementedError, match=r"These models can: .*ItemKNN"):
            item_model.similar_items(1)
        return
    found = item_model.similar_items([1, 2], n=4)
    assert list(found) == ["item", "similar", "score", "rank"] and found["item"].tolist() == [1] * 4 + [2] * 4
    assert (found["item"] != found["similar"]).all()


AWKWARD = {
    "one rating": ([1], [1], [4]),
    "constant": ([1, 1, 2, 2, 3], [1, 2, 1, 3, 2], [3, 3, 3, 3, 3]),
    "zeros": ([1, 1, 2], [1, 2, 3], [0, 0, 0]),
    "no overlap": ([1, 2, 3], [1, 2, 3], [-10, 0, 10]),
    "one item": (range(1, 41), [1] * 40, [1, 2, 3, 4, 5] * 8),
    "strings": (["007", "7", "é", "é"], ["NA", "NA", "=1", "NA"], [0.1, 0.5, 0.9, 0.2]),
    "huge ids": ([2**70, -3, 2**70], [2**63, 1, 1], [10, 100, 55]),
}


@pytest.mark.parametrize("name", ITEM_MODELS)
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_data(name, kind, tmp_path):
    users, items, values = map(list, AWKWARD[kind])
    kinds = {
        f"{side}_attributes": pd.DataFrame({"kind": "a"}, pd.Index(list({*ids, ids[0] * 2})))
        for side, ids in (("user", users), ("item", items))
    }
    by_name(name).fit(fr.Ratings({"user": users, "item": items, "rating": values}, **kinds)).save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    lists = model.recommend(users, exclude_seen=False)
    assert set(lists["user"]) == set(users) and set(lists["item"]) == set(items) and np.isfinite(lists["score"]).all()
    if model.rates:
        predictions = model.predict(users, items[::-1])
        assert min(values) - 1e-6 <= predictions.min() <= predictions.max() <= max(values) + 1e-6


@pytest.mark.parametrize("name", [name for name in ITEM_MODELS if name in fr.MODELS and name != "CategoryCF"])
def test_a_huge_matrix_with_three_entries(name):
    matrix = scipy.sparse.coo_matrix(([1, 2, 3], ([0, 69_999, 69_999], [69_999, 69_999, 5])), (70_000, 70_000))
    assert by_name(name).fit(matrix).recommend(0)["item"].tolist() == [5]


@pytest.mark.parametrize("name", [name for name in ITEM_MODELS if name in fr.MODELS and by_name(name).rates])
@pytest.mark.parametrize(("factor", "shift"), [(0.25, -0.25), (5, -15), (25, -25)])
def test_defaults_work_on_any_scale(name, factor, shift, planted):
    def rescaled(part):
        return rebuilt(part, part.to_frame().assign(rating=lambda frame: frame["rating"] * factor + shift))

    usual = fr.evaluate(by_name(name).fit(planted[0]), planted[1], metrics="rmse")["rmse"]
    other = fr.evaluate(by_name(name).fit(rescaled(planted[0])), rescaled(planted[1]), metrics="rmse")["rmse"]
    assert other / factor == pytest.approx(usual, rel=0.01)
