import itertools

import numpy as np
import pytest

import fastrec as fr

MODELS = [fr.LFM(), fr.LFM(feedback="implicit"), fr.ALS(n_factors=16), fr.BayesianLFM(n_factors=4, n_epochs=30)]


@pytest.fixture(scope="module")
def parts():
    train, test = fr.split.random(fr.datasets.synthetic())
    return train.to_frame().sample(frac=1, random_state=0), test


def quality(model, test):
    found = fr.evaluate(model, test)
    return -found["rmse"] if model.rates else found["ndcg"]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_updates_end_where_a_refit_would(model, parts):
    frame, test = parts
    updated = model.clone().fit(frame[:2].assign(rating=2.0 if isinstance(model, fr.BayesianLFM) else 1.0))
    cuts = [0, 50, 5000, *range(len(frame) - 2000, len(frame) + 1, 40)]
    for start, stop in itertools.pairwise(cuts):
        updated.partial_fit(frame[start:stop])
    expected = quality(refit := model.clone().fit(frame), test)
    assert updated.drift_ > 0.02 and updated.rates == refit.rates
    assert quality(updated, test) == pytest.approx(expected, rel=0.005 if refit.rates else 0.02)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_small_update_solves_its_own_rows_and_no_others(model, parts):
    frame = parts[0]
    user, item = frame["user"].mode()[0], frame["item"].mode()[0]
    model = model.clone().fit(frame)
    items = model.item_factors_
    model.partial_fit(frame[frame["item"] == item][:200].assign(item=9999))
    assert item in model.similar_items(9999, 100)["similar"].tolist() and (model.item_factors_[:-1] == items).all()
    users = model.user_factors_
    model.partial_fit(frame[frame["user"] == user].assign(user=9999))
    assert (model.user_factors_[:-1] == users).all()
    twins = model.recommend([user, 9999], n=30)["item"].to_numpy().reshape(2, -1)
    assert np.isin(*twins).mean() > 0.6


def test_many_small_updates_bring_a_full_fit(parts):
    frame = parts[0].sort_values("user")
    model = fr.LFM().fit(frame[:-3000])
    drifts = [model.partial_fit(frame[start:][:500]).drift_ for start in range(-3000, 0, 500)]
    assert [drift == 0 for drift in drifts] == [False] * 4 + [True, False]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_what_an_update_carries_over_is_what_it_would_work_out(model, parts, tmp_path):
    frame = parts[0]
    kept = model.clone().fit(frame)
    own, other = frame[frame["user"] == 1], frame[frame["item"] == frame["item"].mode()[0]][:40]
    for new in (own.assign(user=-1), other.assign(item=-5), own.assign(user=-2, rating=7.0), other.assign(item=-6)):
        kept.save(tmp_path / "model")
        opened, before = fr.load(tmp_path / "model").partial_fit(new), kept.item_factors_
        copied = before.copy()
        kept.partial_fit(new)
        np.testing.assert_allclose(kept.user_factors_, opened.user_factors_, atol=1e-5)
        np.testing.assert_allclose(kept.item_factors_, opened.item_factors_, atol=1e-5)
        assert np.array_equal(before, copied)
        assert np.array_equal(kept.catalog_.counts, np.bincount(kept.ratings_.indices))
        assert kept.catalog_.feedback.high == kept.ratings_.values.max()
