"""Factorisation, top-N and evaluation against their peers."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import fastrec as fr
from bench import peers
from bench.race import Entrant, Race, peer, slow
from bench.workloads import Workload
from fastrec.models.factor.als import automatic_alphas
from fastrec_kernels.runtime.threads import available


def _cornac(work: Workload, k: int) -> Entrant:
    data, (users, items, _) = peers.cornac_dataset(work.train), peers.known_test(work)

    def quality(m: Any) -> float:
        products = np.einsum("ij,ij->i", m.u_factors[users], m.i_factors[items])
        return peers.rmse(work, m.global_mean + m.u_biases[users] + m.i_biases[items] + products)

    # With a seed it would use one thread.
    return Entrant(lambda: peer("cornac").models.MF(k=k, max_iter=20, num_threads=available()).fit(data), quality)


def _libmf(work: Workload, k: int) -> Entrant:
    mf, matrix = peer("libmf", "libmf.mf"), work.train.matrix
    triples = np.c_[matrix.row_of_entries, matrix.indices, matrix.values].astype(np.float32)
    penalties = {"lambda_p1": 0.0, "lambda_q1": 0.0, "lambda_p2": 0.05, "lambda_q2": 0.05}

    def fit() -> Any:
        model = mf.MF(k=k, nr_iters=20, nr_threads=available(), quiet=True, **penalties)
        model.fit(triples)
        return model

    users, items, _ = peers.known_test(work)
    return Entrant(fit, lambda m: peers.rmse(work, np.einsum("ij,ij->i", m.p_factors()[users], m.q_factors()[items])))


def _surprise(work: Workload, k: int) -> Entrant:
    if len(work.train) > 2_000_000:
        pytest.skip("Surprise takes minutes at this size")
    data, svd = peers.surprise_trainset(work.train), peer("scikit-surprise", "surprise").SVD
    return Entrant(lambda: svd(n_factors=k).fit(data), lambda m: peers.rmse(work, peers.surprise_predictions(work, m)))


@pytest.mark.parametrize(
    ("name", "k"),
    [("cornac", 32), ("libmf", 32), slow("surprise", 32), *(slow("cornac", k) for k in (10, 45, 100, 256))],
)
def test_lfm_fit(race: Race, work: Workload, name: str, k: int) -> None:
    if k > 45 and len(work.train) + 20 * work.train.n_items > 5_000_000:
        pytest.skip("with many factors the peer takes too long at this size")
    rival = {"cornac": _cornac, "libmf": _libmf, "surprise": _surprise}[name](work, k)
    ours = Entrant(lambda: fr.LFM(n_factors=k, n_epochs=20).fit(work.train), lambda m: peers.model_rmse(work, m))
    goal = {"ml-1m": 4, "ml-10m": 3}.get(work.name.removeprefix("synthetic:"), 2) if (name, k) == ("cornac", 32) else 2
    race(f"LFM fit, {k} factors, 20 epochs", ours, name, rival, "RMSE", goal)


@pytest.fixture
def lfm(work: Workload) -> Any:
    return fr.LFM().fit(work.train)


def _some_users(work: Workload) -> int:
    """All users, unless the peers would score more than 800 million pairs."""
    return min(work.train.n_users, 800_000_000 // work.train.n_items)


@pytest.mark.parametrize("n", [10, slow(1), slow(100), slow(1000)])
def test_top_n(race: Race, work: Workload, lfm: Any, n: int) -> None:
    (users, items), seen = peers.merged_factors(lfm), work.train.to_csr()
    n, n_users = min(n, work.train.n_items - 1), _some_users(work)

    def block(start: int) -> np.ndarray:
        rows = slice(start, min(start + 128, n_users))
        scores = users[rows] @ items.T
        span = slice(seen.indptr[rows.start], seen.indptr[rows.stop])
        scores[
            np.arange(len(scores)).repeat(np.diff(seen.indptr[rows.start : rows.stop + 1])), seen.indices[span]
        ] = -np.inf
        best = np.argpartition(scores, -n, axis=1)[:, -n:]
        return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1), 1)

    def blocked() -> np.ndarray:
        with ThreadPoolExecutor(available()) as pool:
            return np.vstack(list(pool.map(block, range(0, n_users, 128))))

    def padded_ndcg(lists: np.ndarray) -> float:
        return peers.ndcg(work, np.pad(lists, ((0, len(users) - n_users), (0, 0)), constant_values=-1))

    ours = Entrant(lambda: lfm.recommend(lfm.users_[:n_users], n), lambda frame: peers.frame_ndcg(work, frame))
    with threadpool_limits(1, "blas"):
        qualities = race(f"top {n} for all users", ours, "blocked NumPy", Entrant(blocked, padded_ndcg), "nDCG")
    assert qualities[0] == pytest.approx(qualities[1], abs=2e-3)


@pytest.mark.parametrize("name", ["irspack", "implicit"])
def test_evaluate(race: Race, work: Workload, lfm: Any, name: str) -> None:
    seen, truth = work.train.to_csr(), peers.known_test_matrix(work)
    if _some_users(work) < work.train.n_users:
        pytest.skip("the peers take minutes at this size")
    if name == "irspack":
        irspack, (users, items) = peer("irspack"), peers.merged_factors(lfm)

        class Holder(irspack.BaseRecommender):  # type: ignore[name-defined]
            def get_score(self, rows: np.ndarray) -> np.ndarray:
                return users[rows] @ items.T

            def get_score_block(self, start: int, stop: int) -> np.ndarray:
                return users[start:stop] @ items.T

            def _learn(self) -> None:
                """The factors are given."""

        holder = Holder(peers.binary(work.train))

        def theirs() -> Any:
            return irspack.Evaluator(truth, cutoff=10, n_threads=available()).get_score(holder)
    else:
        holder, metrics = peers.implicit_with_factors(lfm), peer("implicit", "implicit.evaluation").ranking_metrics_at_k

        def theirs() -> Any:
            return metrics(holder, seen, truth, K=10, show_progress=False)

    ours = Entrant(lambda: fr.evaluate(lfm, work.test), lambda scores: scores["ndcg"])
    with threadpool_limits(1, "blas"):
        race("evaluate", ours, name, Entrant(theirs, lambda scores: scores["ndcg"]), "nDCG")


def test_predict(race: Race, work: Workload, lfm: Any) -> None:
    rows, columns, _ = peers.known_test(work)
    users, items = work.train.users[rows], work.train.items[columns]

    def plain() -> np.ndarray:
        u, i = lfm.users_.get_indexer(users), lfm.items_.get_indexer(items)
        products = np.einsum("ij,ij->i", lfm.user_factors_[u], lfm.item_factors_[i])
        return lfm.mean_ + lfm.user_biases_[u] + lfm.item_biases_[i] + products

    ours, rival = (Entrant(call, lambda p: peers.rmse(work, p)) for call in (lambda: lfm.predict(users, items), plain))
    race("predict the test pairs", ours, "NumPy", rival, "RMSE", 1)


def test_one_user_a_call(race: Race, work: Workload, lfm: Any) -> None:
    holder, seen = peers.implicit_with_factors(lfm), work.train.to_csr()
    ids, item_ids = lfm.users_[:100].tolist(), lfm.items_.to_numpy()

    def theirs() -> list[pd.DataFrame]:
        frames = []
        for position, user in enumerate(ids):
            items, scores = holder.recommend(position, seen[position], N=10)
            frames.append(
                pd.DataFrame({"user": user, "item": item_ids[items], "score": scores, "rank": np.arange(1, 11)})
            )
        return frames

    ours, rival = (
        Entrant(call, lambda frames: peers.frame_ndcg(work, pd.concat(frames)))
        for call in (lambda: [lfm.recommend(user) for user in ids], theirs)
    )
    with threadpool_limits(1, "blas"):
        race("100 calls for one user each", ours, "implicit + frame", rival, "nDCG", 1)


@pytest.mark.parametrize("k", [64, slow(256)])
@pytest.mark.parametrize("name", ["irspack", slow("rusket"), slow("implicit")])
def test_als_fit(race: Race, work: Workload, name: str, k: int) -> None:
    module, seen, n_users = peer(name), peers.binary(work.train), _some_users(work)
    # A peer has one alpha for all items, so both sides get our typical one, and the λ that goes with it.
    counts = work.train.matrix.column_degrees
    alpha = float(np.median(automatic_alphas(counts, work.train.n_users)[seen.indices]))
    fitted = fr.ALS(n_factors=k, alpha=alpha).fit(work.train)
    ridge = fitted.regularization_

    def irspack() -> tuple[np.ndarray, np.ndarray]:
        settings = {"alpha0": 1 / alpha, "reg": ridge / alpha, "nu": 0, "loss_type": "ORIGINAL"}
        model = module.IALSRecommender(seen, n_components=k, train_epochs=15, n_threads=available(), **settings).learn()
        return model.get_user_embedding(), model.get_item_embedding()

    def others() -> tuple[np.ndarray, np.ndarray]:
        settings = {"factors": k, "iterations": 15, "regularization": ridge}
        if name == "rusket":
            (model := module.ALS(**settings, alpha=alpha)).fit(seen)
        else:
            model = peer(name, "implicit.cpu.als").AlternatingLeastSquares(**settings, alpha=1 + alpha)
            model.fit(seen, show_progress=False)
        return model.user_factors, model.item_factors

    def their_ndcg(factors: tuple[np.ndarray, np.ndarray]) -> float:
        scores = factors[0][:n_users] @ factors[1].T
        scores[seen[:n_users].nonzero()] = -np.inf
        top = np.argpartition(scores, -10)[:, -10:]
        lists = np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1)), 1)
        return peers.ndcg(work, np.pad(lists, ((0, seen.shape[0] - n_users), (0, 0)), constant_values=-1))

    ours = Entrant(
        lambda: fitted.clone().fit(work.train), lambda m: peers.frame_ndcg(work, m.recommend(m.users_[:n_users]))
    )
    with threadpool_limits(1, "blas"):
        rival = Entrant(irspack if name == "irspack" else others, their_ndcg)
        race(f"ALS fit, {k} factors, 15 rounds", ours, name, rival, "nDCG", goal=3)


def test_ease_fit(race: Race, work: Workload) -> None:
    if work.train.n_items > 12_000:
        pytest.skip("the usual inverse needs too much time and memory for this catalogue")
    seen = peers.binary(work.train)

    def usual() -> np.ndarray:
        gram = (seen.T @ seen).toarray()
        gram[np.diag_indices_from(gram)] += 400
        inverse = np.linalg.inv(gram)
        weights = inverse / -np.diag(inverse)
        np.fill_diagonal(weights, 0)
        return weights

    ours = Entrant(lambda: fr.EASE(regularization=400).fit(work.train), lambda m: np.linalg.norm(m.weights_))
    norms = race("EASE fit", ours, "NumPy inverse", Entrant(usual, np.linalg.norm), "norm of B")
    assert norms[0] == pytest.approx(norms[1], rel=1e-2)
