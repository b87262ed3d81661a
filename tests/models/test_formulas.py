"""Each model against its formula, and the behaviour that is its own."""

import numpy as np
import pandas as pd
import pytest

import fastrec as fr
from tests.reference import dense, sets


@pytest.fixture(params=[(0, 40, 25, 0.6), (1, 90, 70, 0.004)], ids=["dense", "sparse"])
def matrix(request):
    return dense.random_ratings(*request.param, whole=False)


def predictions(model, matrix, **attributes):
    model.fit(fr.Ratings(dense.as_table(matrix), **attributes))
    return model.predict(*np.indices(matrix.shape).reshape(2, -1)).reshape(matrix.shape)


def assert_predicts(model, matrix, expected, **attributes):
    expected = np.where(np.isnan(expected), dense.biases(matrix), expected).clip(np.nanmin(matrix), np.nanmax(matrix))
    np.testing.assert_allclose(predictions(model, matrix, **attributes), expected, atol=2e-4)


def scores(model, shape):
    lists, result = model.recommend(n=shape[1], exclude_seen=False), np.zeros(shape)
    result[lists["user"], lists.iloc[:, 1]] = lists["score"]
    return result


def shares(weights):
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)


def test_bias(matrix):
    assert_predicts(fr.Bias(), matrix, dense.biases(matrix))


def test_cf(matrix):
    model, weights = fr.published("CF"), dense.similarity(matrix, "cosine")
    assert_predicts(model, matrix, dense.weighted_means(weights, matrix))
    np.testing.assert_allclose(scores(model, matrix.shape), shares(weights) @ np.nan_to_num(matrix), atol=1e-4)


@pytest.mark.parametrize("rule", ["fixed", "raters"])
def test_per_cf_and_ck_cf(rule):
    matrix = dense.random_ratings(0, 40, 60, 1.5, whole=False)  # enough overlap that no two correlations tie
    means = np.nanmean(matrix, axis=1, keepdims=True)
    for name in ("Per-CF", "Ck-CF"):
        model = fr.published(name, n_neighbors=4, neighbors=rule).fit(dense.as_table(matrix))
        labels = getattr(model, "labels_", np.zeros(40))
        weights = dense.similarity(matrix, "pearson") * (labels[:, None] == labels)
        weights = dense.keep_best(weights, 4) if rule == "fixed" else weights
        assert_predicts(model, matrix, means + np.nan_to_num(dense.weighted_means(weights, matrix - means, 0, 4)))


def test_default_user_knn(matrix):
    base = dense.biases(matrix)
    shifts = dense.weighted_means(dense.similarity(matrix - base, "cosine"), matrix - base, 0.3, 5)
    assert_predicts(fr.UserKNN(adaptive=False, n_neighbors=5), matrix, base + shifts)
    trust = fr.UserKNN(n_neighbors=5).fit(dense.as_table(matrix)).trust_
    assert 0 <= trust <= 1
    assert_predicts(fr.UserKNN(n_neighbors=5), matrix, base + trust * shifts)


def test_cluc_cf(matrix):
    model = fr.published("CluC-CF")
    assert_predicts(model, matrix, dense.cluc_cf(matrix))
    np.testing.assert_allclose(scores(model, matrix.shape), dense.cluc_cf(matrix), atol=2e-4)


def test_ncf(matrix):
    model = fr.published("NCF", power=1.5).fit(dense.as_table(matrix))
    expected = shares(dense.similarity(matrix, "walk") ** 1.5) @ ~np.isnan(matrix)
    np.testing.assert_allclose(scores(model, matrix.shape), expected, atol=1e-5)


def test_icp(matrix):
    genres = np.random.default_rng(0).random((matrix.shape[1], 4)) < 0.4
    profiles = np.nan_to_num(matrix) @ genres / np.maximum(~np.isnan(matrix) @ genres.astype(int), 1)
    frame = pd.DataFrame({"genres": [np.flatnonzero(row).tolist() for row in genres]})
    expected = dense.weighted_means(dense.similarity(profiles, "cosine"), matrix)
    assert_predicts(fr.published("ICP"), matrix, expected, item_attributes=frame)


@pytest.mark.parametrize("seed", range(3))
def test_published_bcf(seed):
    matrix = dense.random_ratings(seed, 25, 20, 0.35, whole=False)
    levels = sets.link_levels([tuple(edge) for edge in np.argwhere(~np.isnan(matrix)).tolist()])
    parts = max(levels.values(), key=lambda level: level[1])[0]
    members = [[sorted({edge[side] for edge in part}) for side in (0, 1)] + [len(part), min(part)] for part in parts]
    expected = dense.weighted_means(dense.similarity(matrix, "cosine"), matrix)
    for users, items, *_ in sorted(members, key=lambda m: (len(m[0]) * len(m[1]), -m[2], m[3]), reverse=True):
        if min(len(users), len(items)) > 1:
            block = np.ix_(users, items)
            inner = dense.weighted_means(dense.similarity(matrix[block], "cosine"), matrix[block])
            expected[block] = np.where(np.isnan(inner), expected[block], inner)
    assert_predicts(fr.published("BCF"), matrix, expected)


def test_item_knn_and_ease(matrix):
    has, table = ~np.isnan(matrix), dense.as_table(matrix)
    cosine = dense.similarity(np.where(has, 1.0, np.nan).T, "cosine")
    np.testing.assert_allclose(
        scores(fr.ItemKNN().fit(table), has.shape), has @ cosine + 4 * has.mean(axis=0), atol=1e-5
    )
    few = fr.ItemKNN(n_neighbors=2, popularity=0).fit(table)
    np.testing.assert_allclose(scores(few, has.shape), has @ few.neighbors_.to_dense().T, atol=1e-5)
    np.testing.assert_allclose(
        scores(fr.EASE(regularization=3).fit(table), has.shape), has @ dense.ease(has, 3), atol=1e-4
    )


def test_an_own_similarity_function(matrix, tmp_path):
    own = fr.UserKNN(similarity=lambda p: p.overlap / (p.degree + p.other_degree - p.overlap))
    np.testing.assert_allclose(
        predictions(own, matrix), predictions(fr.UserKNN(similarity="jaccard"), matrix), atol=1e-6
    )
    own = fr.UserKNN(similarity=lambda p: p.dot / p.other_norm / p.norm)
    np.testing.assert_allclose(predictions(own, matrix), predictions(fr.UserKNN(), matrix), atol=1e-5)
    with pytest.raises(ValueError, match="function cannot be saved"):
        own.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_ease_refuses_a_large_catalogue():
    with pytest.raises(MemoryError, match="ItemKNN, ALS"):
        fr.EASE().fit({"user": np.arange(50_000) % 100, "item": np.arange(50_000)})


def test_published_klfm(planted):
    train = planted[0]
    model, frame = fr.published("K-LFM", n_clusters=6).fit(train), train.to_frame()
    frame["a"] = model.user_classes_[model.users_.get_indexer(frame["user"])]
    frame["b"] = model.item_classes_[model.items_.get_indexer(frame["item"])]
    frame["weight"] = frame.groupby("user")["item"].transform("size") * frame.groupby("item")["user"].transform("size")
    frame["prediction"] = model.predict(frame["user"], frame["item"])
    for (a, b), cell in frame.groupby(["a", "b"]):
        assert model.class_matrix_[a, b] == pytest.approx(np.average(cell["rating"], weights=cell["weight"]))
        assert cell["prediction"].nunique() == 1
    assert model.class_matrix_.shape[0] == 6
    with pytest.raises(ValueError, match="needs user attributes"):
        fr.published("K-LFM").fit(train.to_frame())
    assert fr.KLFM(n_clusters=10_000).fit(train).class_matrix_.shape == (train.n_users, train.n_items)


@pytest.mark.parametrize("model", [fr.KLFM(), fr.published("K-LFM")], ids=["default", "published"])
def test_unrated_rows_get_their_class(model, planted):
    train = planted[0].select((planted[0].to_frame()[["user", "item"]] != 1).all(axis=1))
    model.fit(train)
    np.testing.assert_allclose(model.user_factors_[0], model.user_class_factors_[model.user_classes_[0]], rtol=1e-5)
    np.testing.assert_allclose(model.item_factors_[0], model.item_class_factors_[model.item_classes_[0]], rtol=1e-5)
    assert model.recommend_for(attributes=train.user_attributes.loc[1])["item"].equals(model.recommend(1)["item"])
    assert 1 not in model.recommend(2, n=999)["item"].tolist() and len(model.recommend(2, items=[1])) == 1


def test_diverging_training_raises_and_wild_values_do_not(planted):
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        fr.LFM(learning_rate=5).fit(planted[0])
    frame = planted[0].to_frame()
    frame["rating"] = np.random.default_rng(0).pareto(0.7, len(frame))
    assert np.isfinite(fr.LFM().fit(frame).item_factors_).all()


def test_data_without_ratings_is_implicit(planted):
    clicks, test = planted[0].to_frame()[["user", "item"]], planted[1]
    model = fr.LFM().fit(clicks)
    assert fr.evaluate(model, test)["ndcg"] > fr.evaluate(fr.Popular().fit(clicks), test)["ndcg"]
    with pytest.raises(NotImplementedError, match="implicit"):
        model.predict(1, 1)
    for rater in (fr.KLFM(), fr.Bias(), fr.published("CluC-CF"), fr.LFM(feedback="explicit")):
        with pytest.raises(ValueError, match="needs ratings"):
            rater.fit(clicks)


def test_every_form_of_history(planted):
    model, frame = fr.LFM().fit(planted[0]), pd.DataFrame({"movieId": [3, 8], "rating": [1, 5]})
    for history in (frame, frame.set_index("movieId")["rating"]):
        assert model.recommend_for(history).equals(model.recommend_for({3: 1, 8: 5}))
    assert model.recommend_for(frame[["movieId"]]).equals(model.recommend_for([8, 3]))
    with pytest.raises(TypeError, match="tolist"):
        model.recommend_for(frame["movieId"])


@pytest.mark.parametrize("model", [fr.LFM(), fr.LFM(feedback="implicit"), fr.ALS()], ids=repr)
def test_partial_fit(model, planted):
    frame, test = planted[0].to_frame(), planted[1]
    is_new = (frame["user"] % 10 == 1) | (frame["item"] % 25 == 1)
    before = model.fit(frame[~is_new]).recommend(n=10)
    model.partial_fit(pd.concat([frame[is_new], frame[~is_new][:1]]))
    assert model.users_.equals(planted[0].users) and len(model.ratings_.values) == len(frame)
    assert len(model.recommend(n=20).merge(before, on=["user", "item"])) > 0.8 * len(before)
    metric = "rmse" if model.rates else "ndcg"
    assert fr.evaluate(model, test)[metric] == pytest.approx(
        fr.evaluate(model.clone().fit(frame), test)[metric], rel=0.06
    )
    assert model.partial_fit(frame[:1].assign(rating=2.5)).ratings_.values[0] == 2.5


def test_a_changed_parameter_needs_a_new_fit(planted):
    model = fr.UserKNN().fit(planted[0]).set_params(n_threads=1)
    assert len(model.recommend(1)) == 10
    with pytest.raises(ValueError, match="n_neighbors has changed"):
        model.set_params(n_neighbors=5).recommend(1)


CHANGES = {
    fr.LFM: {
        "n_factors": 5,
        "n_epochs": 3,
        "learning_rate": 0.01,
        "regularization": 0.3,
        "biases": False,
        "standardize": False,
        "schedule": "constant",
        "init": "uniform",
        "feedback": "implicit",
        "random_state": 1,
    },
    fr.KLFM: {"n_clusters": 4, "n_item_clusters": 4, "classes": "attributes", "cells": "weighted", "n_refinements": 0},
    fr.ALS: {"n_epochs": 1, "regularization": 1, "alpha": 9, "confidence": "log"},
    fr.ItemKNN: {"n_neighbors": 3, "similarity": "bm25"},
    fr.UserKNN: {
        "neighbors": "fixed",
        "center": "mean",
        "shrinkage": 5,
        "power": 2,
        "rank_by": "rating",
        "vote": "rating",
    },
    fr.CluCCF: {
        "alpha": 0.9,
        "item_weight": 0,
        "item_power": 1,
        "item_shrinkage": 1,
        "user_weight": 0,
        "min_cluster_size": 1,
        "outsider_weight": 0,
    },
    fr.BCF: {"threshold": 0.1, "communities": "first", "community_weight": 0, "cold_start": "communities"},
}


@pytest.mark.parametrize("kind", CHANGES)
def test_each_parameter_changes_the_result(kind, planted):
    usual = fr.evaluate(kind().fit(planted[0]), planted[1])
    for name, value in CHANGES[kind].items():
        assert fr.evaluate(kind(**{name: value}).fit(planted[0]), planted[1]) != usual, name


def test_klfm_uses_a_history_and_attributes_together(planted):
    model, history = fr.KLFM().fit(planted[0]), {3: 5, 8: 1}
    person = planted[0].user_attributes.loc[1]
    alone = model.recommend_for(attributes=person, n=200).set_index("item")["score"].sort_index()
    found = model.recommend_for(history, person, n=200, exclude_seen=False).set_index("item")["score"].sort_index()
    # The history's surprise, against what the attributes predict, is spread by a ridge regression.
    features = np.c_[model.item_factors_, np.ones(200)]
    ridge = 2 * (0.02 + 0.5 / 2**0.5) * np.diag([model.unit_] * 32 + [1])
    shift = np.linalg.solve(features[[2, 7]].T @ features[[2, 7]] + ridge, ([5, 1] - alone[[3, 8]]) @ features[[2, 7]])
    np.testing.assert_allclose(found, alone + features @ shift, atol=1e-4)
    assert not found.equals(
        model.recommend_for(history, n=200, exclude_seen=False).set_index("item")["score"].sort_index()
    )


def test_the_trust_in_neighbours():
    matrix = dense.random_ratings(3, 60, 30, 0.8, whole=False)
    matrix += 0.45 * np.outer(np.arange(60) % 2 * 2 - 1, np.arange(30) % 2 * 2 - 1)
    trust = fr.UserKNN(n_neighbors=5).fit(dense.as_table(matrix)).trust_
    assert 0 < trust < 1 and trust == pytest.approx(dense.trust(matrix, 5, 0.3), abs=1e-4)


def test_the_bias_of_an_unknown_user_or_item_is_0(planted):
    model = fr.Bias().fit(planted[0])
    mean, users, items = model.baseline_.mean, model.baseline_.users, model.baseline_.items
    assert model.predict([-1, 1, -1], [1, -1, -1]) == pytest.approx([mean + items[0], mean + users[0], mean])


def test_als_weighs_rare_items_up(matrix):
    has = ~np.isnan(matrix)
    model = fr.ALS(n_factors=3, regularization=2).fit(dense.as_table(matrix))
    confidences = np.where(has, 1 + 0.8 * np.sqrt((len(has) + 5) / (has.sum(axis=0) + 5)), np.nan)
    np.testing.assert_allclose(model.user_factors_, dense.als_rows(confidences, model.item_factors_, 2), atol=1e-4)
    np.testing.assert_allclose(model.item_biases_, has.mean(axis=0) / 2, atol=1e-6)


def test_popularity_joins_the_votes_of_a_short_history():
    data = {"user": [1, 1, 2, 3, 4, 5, 5], "item": ["tea", "jam", "tea", "gin", "gin", "gin", "rum"]}
    prior = 3 * (1 + 30) / 1  # one item, and one voter
    found = fr.UserKNN().fit(data).recommend(2, n=2)
    assert found["item"].tolist() == ["gin", "jam"]
    assert found["score"].tolist() == pytest.approx([prior * 0.6 / (1 + prior), (1 + prior * 0.2) / (1 + prior)])
