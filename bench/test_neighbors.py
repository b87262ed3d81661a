"""Neighbours and clusters"""

from typing import Any

import numpy as np
import pytest
import scipy.sparse

import fastrec as fr
from bench import peers
from bench.race import USUAL, Entrant, Race, on, peer, slow
from bench.workloads import Workload
from fastrec_kernels.runtime.threads import available

pytestmark = USUAL


def _first_users(work: Workload, n_users: int) -> scipy.sparse.csr_matrix:
    return work.ratings.to_csr()[:n_users]


@pytest.mark.parametrize("name", ["NumPy Gram", "scikit-learn"])
def test_pairwise_euclidean(race: Race, work: Workload, name: str) -> None:
    matrix = _first_users(work, 10_000)

    def gram() -> np.ndarray:
        dense = matrix.toarray()
        squares, norms = dense @ dense.T, np.einsum("ij,ij->i", dense, dense)
        squares *= -2
        squares += norms
        squares += norms[:, None]
        return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)

    def scikit() -> np.ndarray:
        return peer("scikit-learn", "sklearn.metrics").euclidean_distances(matrix)

    if name == "NumPy Gram" and matrix.shape[0] * matrix.shape[1] > 1e8:
        pytest.skip("the dense matrix is too large")
    ours, rival = (
        Entrant(run, np.mean) for run in (lambda: fr.pairwise_euclidean(matrix), gram if "Gram" in name else scikit)
    )
    means = race("Euclidean matrix of up to 10,000 users", ours, name, rival, "mean distance")
    assert means[0] == pytest.approx(means[1], rel=1e-3)


@pytest.mark.parametrize("name", ["sparse-dot-topn", "similaripy"])
def test_nearest_neighbors(race: Race, work: Workload, name: str) -> None:
    matrix, topn = _first_users(work, 20_000), peer("sparse-dot-topn", "sparse_dot_topn").sp_matmul_topn
    normalize = peer("scikit-learn", "sklearn.preprocessing").normalize

    def theirs() -> Any:
        if name == "similaripy":
            return peer(name).cosine(matrix, k=41, verbose=False, num_threads=available())
        rows = normalize(matrix)
        return topn(rows, rows.T.tocsr(), top_n=41, threshold=0.0, n_threads=available())  # each row finds itself

    ours = Entrant(lambda: fr.nearest_neighbors(matrix, 40), lambda graph: graph.sum() / graph.shape[0])
    rival = Entrant(theirs, lambda graph: (graph.sum() - graph.diagonal().sum()) / graph.shape[0])
    sums = race("40 nearest of up to 20,000 users", ours, name, rival, "summed cosine")
    assert sums[0] == pytest.approx(sums[1], rel=1e-2)


@on("ml-100k", full=["ml-1m", "fresh"])
@pytest.mark.parametrize("name", ["cornac", slow("Surprise")])
def test_user_knn(race: Race, rated: Workload, name: str) -> None:
    work = rated
    if work.train.n_users > (7_000 if name == "cornac" else 2_000):
        pytest.skip(f"{name} takes minutes, and a dense matrix of all users")
    users, items, _ = peers.known_test(work)
    data = (
        peers.cornac_dataset(work.train)
        if name == "cornac"
        else peers.surprise_dataset(work.train).build_full_trainset()
    )

    def cornac() -> list[float]:
        model = peer("cornac").models.UserKNN(k=60, mean_centered=True, verbose=False).fit(data)
        return [model.score(user, item) for user, item in zip(users.tolist(), items.tolist(), strict=True)]

    def surprise() -> list[float]:
        model = peer("scikit-surprise", "surprise").KNNWithMeans(k=60, verbose=False).fit(data)
        return peers.surprise_predictions(work, model)

    ids = work.train.users[users], work.train.items[items]
    ours, rival = (
        Entrant(run, lambda predictions: peers.rmse(work, np.ravel(predictions)))
        for run in (lambda: fr.UserKNN().fit(work.train).predict(*ids), cornac if name == "cornac" else surprise)
    )
    race("UserKNN fit and predict", ours, name, rival, "RMSE", 20 if work.name == "ml-1m" else 2)


@pytest.mark.parametrize("name", ["similaripy", slow("LensKit")])
def test_nearest_items(race: Race, work: Workload, name: str) -> None:
    items, dataset = (
        peers.binary(work.ratings).T.tocsr(),
        peers.lenskit_dataset(work.ratings) if name == "LensKit" else None,
    )

    def theirs() -> Any:
        if name == "similaripy":
            return peer(name).cosine(items, k=101, verbose=False, num_threads=available())  # each row finds itself
        (model := peer(name, "lenskit.knn").ItemKNNScorer(save_nbrs=100, feedback="implicit")).train(dataset)
        return model.sim_matrix.to_scipy()

    ours = Entrant(lambda: fr.nearest_neighbors(items, 100), lambda graph: graph.sum() / graph.shape[0])
    rival = Entrant(theirs, lambda graph: (graph.sum() - graph.diagonal().sum()) / graph.shape[0])
    sums = race("100 nearest items", ours, name, rival, "summed cosine", 5 if work.name == "ml-1m" else 2)
    assert sums[0] == pytest.approx(sums[1], rel=1e-2)


def test_item_knn(race: Race, work: Workload) -> None:
    seen, model_class = peers.binary(work.train), peer("implicit", "implicit.nearest_neighbours").CosineRecommender

    def theirs() -> np.ndarray:
        model = model_class(K=fr.ItemKNN().n_neighbors)
        model.fit(seen, show_progress=False)
        return model.recommend(np.arange(seen.shape[0]), seen.astype(float))[0]

    ours = Entrant(lambda: fr.ItemKNN().fit(work.train).recommend(), lambda frame: peers.frame_ndcg(work, frame))
    race("ItemKNN fit and recommend", ours, "implicit", Entrant(theirs, lambda lists: peers.ndcg(work, lists)), "nDCG")


@on("ml-1m", full=["gowalla", "fresh"])
@pytest.mark.parametrize("start", ["same start", slow("k-means++")])
@pytest.mark.parametrize("rows", ["CSR ratings", "dense factors"])
def test_kmeans(race: Race, work: Workload, rows: str, start: str) -> None:
    is_sparse, model_class = rows == "CSR ratings", peer("scikit-learn", "sklearn.cluster").KMeans
    matrix = work.ratings.to_csr() if is_sparse else fr.LFM().fit(work.train).user_factors_
    centers = matrix[np.random.default_rng(0).choice(matrix.shape[0], 20, replace=False)]
    init = None if start == "k-means++" else centers.toarray() if is_sparse else centers
    settings = {"max_iter": 20, "tol": 0.0, "random_state": 0}
    ours = Entrant(lambda: fr.kmeans(matrix, 20, init=init, **settings), lambda clusters: clusters.inertia)
    model = model_class(20, init=start if init is None else init, n_init=1, **settings)
    rival = Entrant(lambda: model.fit(matrix), lambda fitted: fitted.inertia_)
    race(f"k-means on {rows}, {start}", ours, "scikit-learn", rival, "inertia", 2 if is_sparse else 1)
