"""Each term of an explanation against a reference. That the terms add up is part of the contract."""

import numpy as np
import pytest

import fastrec as fr
from tests.reference import dense

MATRIX = dense.random_ratings(0, 40, 25, 0.6, whole=False)
HAS, USER = ~np.isnan(MATRIX), 3
ITEM = int(np.where(HAS[USER], 0, HAS.sum(axis=0)).argmax())


def terms(model, source, size=None):
    """One source's sum, or its term for each position."""
    frame = model.explain(USER, ITEM)
    rows = frame[frame["source"] == source]
    return (
        rows["contribution"].sum() if size is None else np.bincount(rows["id"].astype(int), rows["contribution"], size)
    )


def fit(model):
    return model.fit(dense.as_table(MATRIX))


def ridge_terms(features, weights, targets, penalties):
    """What each row's target adds to the prediction for ITEM, in a weighted ridge regression."""
    stacked = np.vstack([features * np.sqrt(weights)[:, None], np.diag(np.sqrt(penalties))])
    return features[ITEM] @ np.linalg.pinv(stacked)[:, : len(features)] * np.sqrt(weights) * np.nan_to_num(targets)


def test_lfm():
    model = fit(fr.LFM(n_factors=4, regularization=0.1))
    features, penalties = np.c_[model.item_factors_, np.ones(25)], 0.1 * HAS[USER].sum() * np.r_[[model.unit_] * 4, 1]
    expected = ridge_terms(features, 1.0 * HAS[USER], MATRIX[USER] - model.mean_ - model.item_biases_, penalties)
    np.testing.assert_allclose(terms(model, "rated item", 25), expected, atol=1e-6)
    assert (terms(model, "global mean"), terms(model, "item bias")) == (model.mean_, model.item_biases_[ITEM])


def test_implicit_lfm():
    model = fit(fr.LFM(n_factors=4, regularization=0.02, feedback="implicit", n_negatives=2))
    weights = np.where(HAS[USER], 1, 2 * HAS[USER].mean())
    features, penalties = np.c_[model.item_factors_, np.ones(25)], np.full(5, 0.02 * weights.sum())
    expected = ridge_terms(features, weights, HAS[USER] - model.item_biases_, penalties)
    np.testing.assert_allclose(terms(model, "rated item", 25), expected * HAS[USER], atol=1e-6)
    assert terms(model, "unchosen items") == pytest.approx(expected[~HAS[USER]].sum(), abs=1e-6)


def test_als():
    model = fit(fr.ALS(n_factors=4, regularization=0.5, alpha=3))
    expected = ridge_terms(model.item_factors_, 1.0 + 3 * HAS[USER], HAS[USER], np.full(4, 0.5))
    np.testing.assert_allclose(terms(model, "rated item", 25), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "share"), [(fr.LFM(), 0.2), (fr.LFM(feedback="implicit"), 0.1), (fr.ALS(), 1e-3)], ids=repr
)
def test_the_remainder_is_a_small_part_of_what_is_personal(model, share):
    model.fit(fr.datasets.synthetic())
    lists = model.recommend(model.users_[::40], 3)
    sums = [model.explain(*pair).groupby("source")["contribution"].sum() for pair in lists[["user", "item"]].to_numpy()]
    personal = sum(abs(each.drop(["global mean", "item bias"], errors="ignore").sum()) for each in sums)
    assert sum(abs(each["remainder"]) for each in sums) < share * personal


def test_klfm():
    model = fit(fr.KLFM(n_clusters=3))
    pair = model.user_classes_[USER], model.item_classes_[ITEM]
    row = model.explain(USER, ITEM).set_index("source").loc["class pair"]
    assert row["id"] == pair
    assert row["contribution"] == pytest.approx(model.user_class_factors_[pair[0]] @ model.item_class_factors_[pair[1]])


def test_bias_and_item_models():
    mean, users, items = dense.bias_parts(MATRIX)
    found = [terms(fit(fr.Bias()), source) for source in ("global mean", "user bias", "item bias")]
    assert found == pytest.approx([mean, users[USER], items[ITEM]], abs=1e-5)
    cosines = dense.similarity(np.where(HAS, 1.0, np.nan).T, "cosine")
    for model, weights in ((fr.ItemKNN(), cosines), (fr.EASE(regularization=3), dense.ease(HAS, 3))):
        np.testing.assert_allclose(terms(fit(model), "rated item", 25), HAS[USER] * weights[:, ITEM], atol=1e-5)


def test_votes():
    weights = dense.similarity(MATRIX, "cosine")[USER]
    expected = weights / weights.sum() * np.nan_to_num(MATRIX[:, ITEM])
    np.testing.assert_allclose(terms(fit(fr.published("CF")), "neighbour", 40), expected, atol=1e-6)


@pytest.mark.parametrize(("kind", "factor"), [(fr.UserKNN, 1), (fr.CluCCF, 0.7)])
def test_ratings_from_neighbours(kind, factor):
    model, residuals = fit(kind(rank_by="rating", n_neighbors=5, adaptive=False)), MATRIX - dense.biases(MATRIX)
    weights = dense.keep_best(dense.similarity(residuals, "cosine")[[USER]] * HAS[:, ITEM], 5)[0]
    expected = factor * weights * np.nan_to_num(residuals[:, ITEM]) / (weights.sum() + 0.3)
    np.testing.assert_allclose(terms(model, "neighbour", 40), expected, atol=1e-5)
    assert terms(model, "base level") == pytest.approx(dense.biases(MATRIX)[USER, ITEM], abs=1e-5)


@pytest.mark.parametrize("rank_by", ["vote", "rating"])
@pytest.mark.parametrize(
    "model", [fr.BCF(), fr.published("BCF-attr", min_features=1), fr.BCF(communities="first")], ids=repr
)
def test_bcf_needs_no_remainder(model, rank_by, planted):
    model, sources = model.clone(rank_by=rank_by).fit(planted[0]), set()
    for row in model.recommend(model.users_[::30], 200, exclude_seen=False).iloc[::23].itertuples():
        frame = model.explain(row.user, row.item)
        sources |= set(frame["source"])
        assert frame["contribution"].sum() == pytest.approx(row.score, abs=1e-4)
    assert "remainder" not in sources and sources & {"attribute", "attribute match"}
    assert ("community member" in sources) == (rank_by == "rating")
