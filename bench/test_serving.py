"""Lists, and single calls"""

from typing import Any

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from threadpoolctl import threadpool_limits

import fastrec as fr
from bench import peers
from bench.race import USUAL, Entrant, Race, on, peer, slow
from bench.workloads import Workload
from fastrec_kernels.runtime.threads import available

pytestmark = USUAL
WIDE = on("ml-1m", full=["fresh"])


@pytest.fixture(autouse=True)
def _serial_blas() -> Any:
    """Every rival here brings threads of its own, and asks for this."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture
def lfm(work: Workload) -> Any:
    return fr.LFM().fit(work.train)


@pytest.fixture
def als(work: Workload) -> tuple[Any, Any, Any]:
    """Ours, implicit's with the same factors and settings, and the matrix that it needs."""
    model = fr.ALS(alpha=3, popularity=0).fit(work.train)
    twin = peer("implicit", "implicit.cpu.als").AlternatingLeastSquares(64, model.regularization_, alpha=4)
    twin.user_factors, twin.item_factors = model.user_factors_.copy(), model.item_factors_.copy()
    return model, twin, peers.binary(work.train)


@on("ml-1m", "gowalla", full=["ml-100k", "online-retail", "ml-10m", "fresh"])
@pytest.mark.parametrize("n", [10, 1000])
def test_top_n(race: Race, work: Workload, lfm: Any, n: int) -> None:
    (users, items), seen = peers.merged_factors(lfm), work.train.to_csr()
    job, n, n_users = f"top {n:,} for everyone", min(n, work.train.n_items - 1), peers.some_users(work, n)
    ours = Entrant(lambda: lfm.recommend(lfm.users_[:n_users], n), lambda frame: peers.frame_ndcg(work, frame))
    rival = Entrant(lambda: peers.best_items(users[:n_users], items, seen, n), lambda lists: peers.ndcg(work, lists))
    qualities = race(job, ours, "blocked NumPy", rival, "nDCG")
    assert qualities[0] == pytest.approx(qualities[1], abs=2e-3)


@pytest.mark.parametrize("name", ["irspack", slow("implicit")])
def test_evaluate(race: Race, work: Workload, lfm: Any, name: str) -> None:
    seen, truth = work.train.to_csr(), peers.known_test_matrix(work)
    if peers.some_users(work) < work.train.n_users or (name == "implicit" and work.name != "ml-1m"):
        pytest.skip("the peer takes too long here")
    if name == "irspack":
        irspack, (users, items) = peer("irspack"), peers.merged_factors(lfm)

        class Holder(irspack.BaseRecommender):  # type: ignore[name-defined]
            def get_score(self, rows: np.ndarray) -> np.ndarray:
                return users[rows] @ items.T

            def get_score_block(self, start: int, stop: int) -> np.ndarray:
                with threadpool_limits(available(), "blas"):
                    return users[start:stop] @ items.T

            def _learn(self) -> None:
                """The factors are given."""

        holder = Holder(peers.binary(work.train))

        def theirs() -> Any:
            return irspack.Evaluator(truth, cutoff=10, n_threads=available(), mb_size=1024).get_score(holder)
    else:
        holder, metrics = peers.implicit_with_factors(lfm), peer("implicit", "implicit.evaluation").ranking_metrics_at_k

        def theirs() -> Any:
            return metrics(holder, seen, truth, K=10, show_progress=False)

    ours = Entrant(lambda: fr.evaluate(lfm, work.test), lambda scores: scores["ndcg"])
    race("evaluate", ours, name, Entrant(theirs, lambda scores: scores["ndcg"]), "nDCG")


@pytest.mark.parametrize("method", ["top", "recommend"])
def test_one_user_a_call(race: Race, work: Workload, lfm: Any, method: str) -> None:
    holder, seen, ids = peers.implicit_with_factors(lfm), work.train.to_csr(), lfm.users_[:100].tolist()
    rows, call = [seen[position] for position in range(len(ids))], getattr(lfm, method)

    def our_ndcg(lists: list[Any]) -> float:
        items = [lfm.items_.get_indexer(each[0] if method == "top" else each["item"]) for each in lists]
        return peers.ndcg(work, np.array([np.resize(np.append(each, [-1] * 10), 10) for each in items]))

    ours = Entrant(lambda: [call(user) for user in ids], our_ndcg)
    rival = Entrant(
        lambda: [holder.recommend(*each)[0] for each in enumerate(rows)],
        lambda lists: peers.ndcg(work, np.array(lists)),
    )
    race(f"{method}, 100 calls for one user", ours, "implicit", rival, "nDCG", 2 if method == "top" else None)


@WIDE
@pytest.mark.parametrize("name", ["LFM", "ItemKNN", slow("EASE"), slow("Blend")])
@pytest.mark.parametrize("kind", ["one category", "several genres"])
def test_caps(race: Race, work: Workload, name: str, kind: str) -> None:
    attributes = work.train.item_attributes
    if attributes is None or "genres" not in attributes or (name != "LFM" and work.name.startswith("fresh")):
        pytest.skip("this race needs genres")
    genres = attributes["genres"] if kind == "several genres" else attributes["genres"].str[0]
    model = getattr(fr, name)().fit(fr.Ratings(work.train, item_attributes=genres.to_frame()))
    ours = Entrant(lambda: model.recommend(max_per={"genres": 2}), len)
    race(f"{name} lists with caps on {kind}", ours, "the lists alone", Entrant(model.recommend, len), "rows", 0.5)


@WIDE
@pytest.mark.parametrize("method", ["predict", "score"])
def test_pairs(race: Race, rated: Workload, lfm: Any, method: str) -> None:
    rows, columns, _ = peers.known_test(rated)
    users, items = rated.train.users[rows], rated.train.items[columns]

    def plain() -> np.ndarray:
        u, i = lfm.users_.get_indexer(users), lfm.items_.get_indexer(items)
        products = np.einsum("ij,ij->i", lfm.user_factors_[u], lfm.item_factors_[i])
        return lfm.mean_ + lfm.user_biases_[u] + lfm.item_biases_[i] + products

    ours, rival = (
        Entrant(call, lambda p: peers.rmse(rated, p)) for call in (lambda: getattr(lfm, method)(users, items), plain)
    )
    race(f"{method}, the test pairs", ours, "NumPy", rival, "RMSE", 1)


@WIDE
@pytest.mark.full
def test_candidates(race: Race, work: Workload, lfm: Any) -> None:
    pairs = work.test.to_frame()[["user", "item"]]
    pairs = pairs[pairs["user"].isin(lfm.users_) & pairs["item"].isin(lfm.items_)]

    def plain() -> pd.DataFrame:
        u, i = lfm.users_.get_indexer(pairs["user"]), lfm.items_.get_indexer(pairs["item"])
        scores = np.einsum("ij,ij->i", lfm.user_factors_[u], lfm.item_factors_[i]) + lfm.item_biases_[i]
        return pairs.assign(score=scores).sort_values("score", ascending=False).groupby("user").head(10)

    rows = race(
        "candidates for each user",
        Entrant(lambda: lfm.recommend(items=pairs), len),
        "pandas",
        Entrant(plain, len),
        "rows",
        1,
    )
    assert rows[0] == rows[1]


@WIDE
@pytest.mark.full
def test_diversity(race: Race, work: Workload, lfm: Any) -> None:
    (users, items), seen, directions = peers.merged_factors(lfm), work.train.to_csr(), lfm.catalog_.directions
    users = users[: peers.some_users(work, 300)]

    def plain() -> np.ndarray:
        pool = peers.best_items(users, items, seen, min(30, len(items) - 1))
        scores, vectors, rows = np.einsum("uk,upk->up", users, items[pool]), directions[pool], np.arange(len(pool))
        gains = 0.7 * (scores - scores[:, -1:]) / np.ptp(scores, axis=1, keepdims=True)
        likeness, picks = np.zeros_like(gains), []
        for _ in range(10):
            picks.append((gains - 0.3 * likeness).argmax(axis=1))
            likeness = np.maximum(likeness, np.einsum("upk,uk->up", vectors, vectors[rows, picks[-1]]))
            likeness[rows, picks[-1]] = np.inf
        return np.take_along_axis(pool, np.array(picks).T, 1)

    ours = Entrant(
        lambda: lfm.recommend(lfm.users_[: len(users)], diversity=0.3), lambda lists: peers.frame_ndcg(work, lists)
    )
    race("diverse lists", ours, "NumPy", Entrant(plain, lambda lists: peers.ndcg(work, lists)), "nDCG", 1)


@WIDE
@pytest.mark.full
@pytest.mark.parametrize(
    "job", ["explain", "recommend_for", "similar_items, one", "similar_items, 1,000", "similar_users, 1,000"]
)
def test_other_calls(race: Race, als: tuple[Any, Any, Any], job: str) -> None:
    model, twin, seen = als
    user, item, row = model.users_[3], model.items_[5], seen[3]
    history, items, users = model.items_[row.indices].tolist(), model.items_[:1000], model.users_[:1000]
    ours, theirs = {
        "explain": (lambda: model.explain(user, item), lambda: twin.explain(3, seen, 5)),
        "recommend_for": (lambda: model.recommend_for(history), lambda: twin.recommend(0, row, recalculate_user=True)),
        "similar_items, one": (lambda: model.similar_items(item), lambda: twin.similar_items(5, 11)),
        "similar_items, 1,000": (
            lambda: model.similar_items(items),
            lambda: twin.similar_items(np.arange(len(items)), 11),
        ),
        "similar_users, 1,000": (
            lambda: model.similar_users(users),
            lambda: twin.similar_users(np.arange(len(users)), 11),
        ),
    }[job]
    race(job, Entrant(ours), "implicit", Entrant(theirs), goal=1)


@WIDE
@pytest.mark.full
def test_partial_fit(race: Race, als: tuple[Any, Any, Any]) -> None:
    model, twin, seen = als
    rows, row = [seen], seen[3]
    first = model.users_.max()
    users = (f"{first}{number}" if isinstance(first, str) else first + 1 + number for number in range(20))
    events = pd.DataFrame({"item": model.items_[row.indices], **({} if model.is_implicit_ else {"rating": 4})})

    def theirs() -> None:
        twin.partial_fit_users([rows[0].shape[0]], row)
        rows[0] = scipy.sparse.vstack([rows[0], row], "csr")  # which later lists need

    frames = [events.assign(user=user) for user in users]
    ours = Entrant(lambda: model.partial_fit(frames.pop(0)))
    race("partial_fit, one new user", ours, "implicit", Entrant(theirs), goal=1)


@WIDE
@pytest.mark.full
@pytest.mark.parametrize("job", ["save", "load"])
def test_model_files(race: Race, als: tuple[Any, Any, Any], job: str, tmp_path: Any) -> None:
    model, twin, seen = als

    def save() -> None:
        twin.save(str(tmp_path / "twin.npz"))
        scipy.sparse.save_npz(tmp_path / "seen.npz", seen, compressed=False)
        pd.to_pickle((model.users_, model.items_), tmp_path / "ids")

    def load() -> Any:
        return (
            twin.load(str(tmp_path / "twin.npz")),
            scipy.sparse.load_npz(tmp_path / "seen.npz"),
            pd.read_pickle(tmp_path / "ids"),
        )

    save()
    model.save(path := tmp_path / "model")
    ours, theirs = (lambda: model.save(path), save) if job == "save" else (lambda: fr.load(path), load)
    race(f"{job} a model", Entrant(ours), "implicit and SciPy", Entrant(theirs), goal=1)
