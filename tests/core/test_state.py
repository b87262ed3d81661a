"""A call answers from one fit, whatever other threads do meanwhile."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastrec as fr
from fastrec.core.estimator import state_of
from fastrec.data.ids import Ids


def meanwhile(monkeypatch, action):
    """Let another thread run ``action`` to its end just after the next call has looked up its first ids."""
    positions, pending = Ids.positions, [action]

    def interrupted(ids, asked):
        found = positions(ids, asked)
        if pending:
            (thread := threading.Thread(target=pending.pop())).start()
            thread.join()
        return found

    monkeypatch.setattr(Ids, "positions", interrupted)
    return pending


@pytest.mark.parametrize("kind", [fr.LFM, fr.UserKNN, fr.BCF])
def test_predict_during_a_fit_on_smaller_data(kind, planted, monkeypatch):
    model, pairs = kind().fit(planted[0]), planted[1].to_frame()
    expected = model.predict(pairs["user"], pairs["item"])
    pending = meanwhile(monkeypatch, lambda: model.fit(fr.datasets.synthetic((5, 4, 12))))
    assert np.array_equal(model.predict(pairs["user"], pairs["item"]), expected)
    assert not pending and len(model.users_) == 5


@pytest.mark.parametrize("kind", [fr.LFM, fr.ALS])
def test_recommend_during_partial_fit(kind, planted, monkeypatch):
    model = kind().fit(planted[0])
    expected = model.recommend(planted[0].users)
    pending = meanwhile(monkeypatch, lambda: model.partial_fit({"user": [-2, -1], "item": [-1, 1], "rating": [5, 4]}))
    assert model.recommend(planted[0].users).equals(expected)
    assert not pending and model.users_[0] == -2


def test_updates_from_four_threads_lose_nothing(planted):
    model = fr.LFM().fit(planted[0])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda user: model.partial_fit({"user": [user], "item": [1], "rating": [4]}), range(1000, 1040)))
    assert len(model.users_) == 340


def test_a_fit_that_fails_half_way_leaves_the_model_as_it_was(planted):
    class Fragile(fr.LFM):
        def _fit(self, ratings):
            super()._fit(ratings)
            if ratings.n_users < 10:
                raise KeyboardInterrupt

    model = Fragile().fit(planted[0])
    expected = model.recommend()
    with pytest.raises(KeyboardInterrupt):
        model.fit(fr.datasets.synthetic((5, 4, 12)))
    assert model.recommend().equals(expected) and len(model.user_factors_) == 300


def test_a_state_never_changes(planted):
    model = fr.LFM().fit(planted[0])
    state, twin, expected = state_of(model), copy.copy(model), model.recommend()
    with pytest.raises(ValueError, match="read-only"):
        model.item_factors_[:] = 0
    with pytest.raises(RuntimeError, match="never changes"):
        state.fit(planted[1])
    model.item_factors_ = -model.item_factors_
    assert not model.recommend().equals(expected)
    assert state.recommend().equals(expected) and twin.recommend().equals(expected)


def test_a_new_default_without_an_annotation(planted):
    class Mine(fr.UserKNN):
        n_neighbors = 5

    assert Mine().n_neighbors == 5 and Mine(n_neighbors=7).n_neighbors == 7 and repr(Mine()) == "Mine()"
    assert Mine().fit(planted[0]).recommend().equals(fr.UserKNN(n_neighbors=5).fit(planted[0]).recommend())
    with pytest.raises(ValueError, match="n_neighbors must be"):
        Mine(n_neighbors=0).fit(planted[0])
    with pytest.raises(ValueError, match="n_neighbors must be"):
        type("Wrong", (fr.UserKNN,), {"n_neighbors": "five"})


def test_a_model_that_cannot_be_updated_names_those_that_can(planted):
    with pytest.raises(NotImplementedError, match=r"These models can: Blend, LFM, .*ALS"):
        fr.EASE().fit(planted[0]).partial_fit(planted[1])
