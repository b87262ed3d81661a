import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

import fastrec as fr


@pytest.fixture(scope="module")
def camps():
    """Two camps with their own items, which their side tells apart and their shoe size does not."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(
        rng.random((120, 30)) < np.where(np.arange(120)[:, None] % 2 == np.arange(30) % 2, 0.7, 0.02)
    )
    people = pd.DataFrame({"side": ["even", "odd"] * 61, "shoe": rng.integers(36, 46, 122)})
    return fr.Ratings(
        {"user": users, "item": items, "rating": 2 + 3 * (users % 2 == items % 2)}, user_attributes=people
    )


@pytest.mark.parametrize("model", [fr.BCF(), fr.published("BCF-attr", min_features=1)], ids=["default", "published"])
def test_attributes_alone_find_the_camp(model, camps):
    model.fit(camps)
    odd = model.recommend_for(attributes={"side": "odd"})
    assert (odd["item"] % 2 == 1).all() and (model.recommend(120)["item"] % 2 == 0).all()
    for ignored in (None, np.nan):
        assert model.recommend_for(attributes={"side": "odd", "shoe": ignored}).equals(odd)
    assert model.recommend_for(attributes={"side": "middle"})["item"].equals(model.recommend_for()["item"])
    with pytest.raises(ValueError, match="Unknown attribute 'sid'"):
        model.recommend_for(attributes={"sid": "odd"})


def test_ratings_take_over_smoothly(camps):
    model = fr.BCF().fit(camps)
    gaps = [
        (model.recommend_for(range(0, 2 * n, 2), {"side": "odd"}, items=[29])["score"].item()) for n in (0, 1, 2, 4, 8)
    ]
    assert gaps == sorted(gaps, reverse=True)
    assert (model.recommend_for(range(0, 16, 2), {"side": "odd"}, n=5)["item"] % 2 == 0).all()


def test_the_published_rule(camps):
    model, frame = fr.published("BCF-attr", min_features=1).fit(camps), camps.to_frame()
    community = next(row for row in model.communities_.itertuples() if "side = odd" in row.features and 1 in row.items)
    mean = frame[frame["user"].isin(community.users) & (frame["item"] == 1)]["rating"].mean()
    matched = 1 / len(community.features)
    scores = model.clone(rank_by="rating").fit(camps).recommend_for(attributes={"side": "odd"}, items=[1])["score"]
    assert community.features[0] == "side = odd" and scores.item() == pytest.approx(matched**0.5 * mean)


def test_attributes_move_predicted_ratings():
    users, items = np.indices((200, 10)).reshape(2, -1)
    table = {"user": users, "item": items, "rating": 2 + 2 * (users % 2 == items % 2)}
    model = fr.BCF().fit(fr.Ratings(table, user_attributes=pd.DataFrame({"side": ["even", "odd"] * 101})))
    assert model.predict(201, 1) > 3.5 and model.predict(201, 2) < 2.5


def test_features_are_those_that_fishers_test_finds(planted):
    found, people = fr.link_communities(planted[0]), planted[0].user_attributes
    for row in found.to_frame().head(8).itertuples():
        inside = people.index.isin(found.users(row.community))
        for leaf in set(people["occupation"]):
            has = (people["occupation"] == leaf).to_numpy()
            table = [[(side & has).sum(), (side & ~has).sum()] for side in (inside, ~inside)]
            assert (f"occupation = {leaf}" in row.features) == (fisher_exact(table, "greater").pvalue < 0.05)
        assert len(found.items(row.community)) == row.items and row.top_items[0].startswith("Film")


def test_a_model_without_attributes_says_so(camps):
    with pytest.raises(ValueError, match="without user attributes"):
        fr.BCF().fit(camps.to_frame()).recommend_for(attributes={"side": "odd"})
    with pytest.raises(NotImplementedError, match="KLFM, BCF"):
        fr.LFM().fit(camps).recommend_for(attributes={"side": "odd"})
