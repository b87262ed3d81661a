"""Accuracy on public data: the published forms' known values, and the defaults' floors."""

import numpy as np
import pytest

import fastrec as fr
from fastrec.models.papers import by_name


def mean_error(model, splits, metric="mae"):
    return fr.compare([model], splits=splits, metrics=metric)[metric].mean()


@pytest.mark.parametrize(
    ("name", "mae"),
    [("CF", 0.811), ("ICP", 0.816), ("BCF", 0.813), ("Per-CF", 0.865), ("CluC-CF", 0.793)],
)
def test_published_errors(name, mae, u_folds):
    assert mean_error(fr.published(name), u_folds) == pytest.approx(mae, abs=0.003)


@pytest.mark.parametrize(("name", "rmse"), [("LFM", 0.932), ("K-LFM", 1.103)])
def test_published_factor_models(name, rmse, u_folds):
    errors = [mean_error(fr.published(name, random_state=seed), u_folds[:1], "rmse") for seed in range(8)]
    assert np.mean(errors) == pytest.approx(rmse, abs=0.003)


@pytest.mark.parametrize(
    ("name", "expected"), [("CF", (0.153, 0.187)), ("NCF", (0.181, 0.221)), ("BCF", (0.160, 0.195))]
)
def test_published_lists(name, expected, ua):
    found = fr.evaluate(fr.published(name).fit(ua[0]), ua[1], relevant=3)
    assert (found["precision"], found["recall"]) == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize(
    ("name", "metric", "ceiling"),
    [
        ("Bias", "mae", 0.748),
        ("LFM", "rmse", 0.912),
        ("CluCCF", "mae", 0.722),
        ("UserKNN", "mae", 0.728),
        ("BCF", "mae", 0.725),
    ],
)
def test_default_errors(name, metric, ceiling, u_folds):
    assert mean_error(by_name(name), u_folds, metric) <= ceiling


@pytest.mark.parametrize(
    ("model", "floor"),
    [
        (fr.LFM(feedback="implicit"), 0.2),
        (fr.UserKNN(), 0.2),
        (fr.BCF(), 0.2),
        (fr.EASE(), 0.24),
        (fr.ALS(), 0.235),
        (fr.ItemKNN(), 0.19),
    ],
    ids=repr,
)
def test_default_lists(model, floor, ua):
    found = fr.evaluate(model.fit(ua[0]), ua[1], relevant=3)
    assert found["precision"] >= floor and found["recall"] >= 1.2 * floor


def test_factor_models_on_a_million(real, u_folds):
    million = [fr.split.random(fr.datasets.load(real("ml-1m")), 0.1)]
    assert mean_error(fr.LFM(), million, "rmse") <= 0.843
    for splits in (u_folds, million):
        rivals = (fr.KLFM(n_factors=45), fr.published("LFM"), fr.LFM(n_factors=45, n_epochs=3))
        classes, published, random_start = (mean_error(model, splits, "rmse") for model in rivals)
        assert classes <= published + 0.01 and classes < random_start


def test_clusters(real, u_folds):
    model = fr.CluCCF().fit(u_folds[0][0])
    assert (round(model.alpha_, 3), len(model.centers_), (np.bincount(model.labels_) == 1).sum()) == (0.461, 237, 233)
    netflix = fr.read_ratings(real("netflix-3m1k/netflix_3m1k.arff"))
    assert (len(netflix), netflix.n_users, netflix.n_items) == (56_136, 4_427, 933)
    assert mean_error(fr.CluCCF(), [fr.split.random(netflix)]) < mean_error(fr.Bias(), [fr.split.random(netflix)])


def test_link_communities(real):
    found = fr.link_communities(fr.datasets.load(real("ml-100k")))
    assert (found.threshold, round(found.density, 6), len(found)) == (33 / 104, 0.163437, 17_994)
    assert (len(found.to_frame()), found.to_frame()["edges"][0]) == (78, 37_916)
    found = fr.link_communities(fr.datasets.load(real("ml-1m")))
    assert (round(found.threshold, 6), round(found.density, 6)) == (0.267276, 0.102657)


def test_cold_users(real):
    ratings = fr.datasets.load(real("ml-100k"))
    people = ratings.user_attributes
    shuffled = people.sample(frac=1, random_state=0).set_axis(people.index)
    for frame, low, high in (
        (people, 1.03, 2),
        (shuffled, 0.99, 1.01),
        (people.assign(age=1, sex="F", occupation="x"), 0.99, 1.01),
    ):
        splits = fr.split.kfold(fr.Ratings(ratings, user_attributes=frame), by_user=True)
        means = fr.compare([fr.BCF(), fr.Popular()], splits=splits, relevant=3).groupby("model").mean()
        assert low <= means["precision"]["BCF()"] / means["precision"]["Popular()"] <= high
        assert means["mae"]["BCF()"] <= 0.8167


def test_tags(real):
    tags = fr.datasets.load_tags(real("lastfm-2k"))
    assert (len(tags), tags.n_users, tags.n_tags) == (186_479, 1_892, 9_749) and "female vocalists" in tags.tags
    with pytest.warns(UserWarning, match="8 of the rows repeat"):
        bibsonomy = fr.read_tags(real("bibsonomy-sample/bib_sample.txt"))
    for data, lead in ((tags, 1.25), (bibsonomy, 1)):
        found = fr.compare([fr.ATRecom(), fr.PopularTags()], splits=fr.split.leave_last(data, 0.2), n=5)["precision"]
        assert found[0] > lead * found[1]
    with pytest.raises(ValueError, match="max_len"):
        fr.frequent_itemsets(tags.baskets("50D", "25D"), min_count=5)


@pytest.mark.parametrize(
    ("name", "count", "n_sets"), [("mushroom", 813, 574_431), ("chess", 1918, 254_944), ("retail", 18, 67_186)]
)
def test_fimi(name, count, n_sets, real):
    assert len(fr.frequent_itemsets(fr.read_baskets(real(f"fimi/{name}.dat")), min_count=count)) == n_sets
