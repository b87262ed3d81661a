"""Fitting"""

from typing import Any

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from threadpoolctl import threadpool_limits

import fastrec as fr
from bench import peers, workloads
from bench.race import USUAL, Entrant, Race, on, peer, slow
from bench.workloads import Workload
from fastrec.models.factor.als import automatic_alphas
from fastrec_kernels.runtime.threads import available

pytestmark = USUAL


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
    data, svd = peers.surprise_dataset(work.train).build_full_trainset(), peer("scikit-surprise", "surprise").SVD
    return Entrant(lambda: svd(n_factors=k).fit(data), lambda m: peers.rmse(work, peers.surprise_predictions(work, m)))


def _lenskit(work: Workload, k: int) -> Entrant:
    data, (users, items, _) = peers.lenskit_dataset(work.train), peers.known_test(work)

    def fit() -> Any:
        (model := peer("lenskit", "lenskit.als").BiasedMFScorer(embedding_size=k, regularization=0.05)).train(data)
        return model

    def quality(m: Any) -> float:
        products = np.einsum("ij,ij->i", m.user_embeddings[users], m.item_embeddings[items])
        return peers.rmse(work, m.bias.global_bias + m.bias.user_biases[users] + m.bias.item_biases[items] + products)

    return Entrant(fit, quality)


@on("ml-1m", full=["ml-100k", "ml-10m", "fresh"])
@pytest.mark.parametrize("name", ["cornac", slow("libmf"), slow("Surprise"), slow("LensKit")])
def test_lfm_fit(race: Race, rated: Workload, name: str) -> None:
    if name in ("Surprise", "LensKit") and len(rated.train) > 1_000_000:
        pytest.skip("this peer takes too long at this size")
    rival = {"cornac": _cornac, "libmf": _libmf, "Surprise": _surprise, "LensKit": _lenskit}[name](rated, 32)
    ours = Entrant(lambda: fr.LFM().fit(rated.train), lambda m: peers.model_rmse(rated, m))
    race("LFM, 32 factors", ours, name, rival, "RMSE", {"ml-1m": 4, "synthetic:ml-10m": 3}.get(rated.name, 2))


def _relation_blocks(work: Workload, users: np.ndarray, items: np.ndarray) -> list[Any]:
    """myfm's form of a user and the items that they rated, and of an item and its raters."""
    seen, normalize = peers.binary(work.train).astype(float), peer("scikit-learn", "sklearn.preprocessing").normalize
    tables = [
        scipy.sparse.hstack([scipy.sparse.identity(side.shape[0]), normalize(side)], "csr") for side in (seen, seen.T)
    ]
    return [
        peer("myfm").RelationBlock(rows.tolist(), table) for rows, table in zip((users, items), tables, strict=True)
    ]


@on("ml-1m")
@pytest.mark.full
def test_bayesian_lfm(race: Race, rated: Workload) -> None:
    """Each side gets the fewest sweeps that reach one error."""
    if not (race.is_tiny or rated.name == "ml-1m"):
        pytest.skip("the error to reach is ML-1M's")
    target, matrix, train = (
        9 if race.is_tiny else 0.8225,
        rated.train.matrix,
        fr.Ratings(rated.train.to_frame(), time=False),
    )
    blocks, tested = (
        _relation_blocks(rated, matrix.row_of_entries, matrix.indices),
        _relation_blocks(rated, *peers.known_test(rated)[:2]),
    )
    groups, predictions = [matrix.n_rows, matrix.n_columns, matrix.n_columns, matrix.n_rows], []
    nothing = scipy.sparse.csr_matrix((tested[0].mapper_size, 0))

    def theirs(n_sweeps: int, callback: Any) -> Any:
        settings = {
            "n_iter": n_sweeps,
            "n_kept_samples": max(1, n_sweeps - 5),
            "group_shapes": groups,
            "callback": callback,
        }
        return peer("myfm").MyFMRegressor(rank=32).fit(None, matrix.values.astype(float), blocks, **settings)

    def is_there(sweep: int, sample: Any, *_: Any) -> tuple[bool, None]:
        predictions.append(sample.predict_score(nothing, tested))
        return sweep > 5 and peers.rmse(rated, np.mean(predictions[5:], axis=0)) <= target, None

    theirs(400, is_there)
    models = (fr.BayesianLFM(n_epochs=n) for n in range(10, 400, 2))
    model = next(model for model in models if peers.model_rmse(rated, model.fit(train)) <= target)
    ours = Entrant(lambda: model.fit(train), lambda m: peers.model_rmse(rated, m))
    rival = Entrant(
        lambda: theirs(len(predictions), lambda *_: (False, None)),
        lambda m: peers.rmse(rated, m.predict(nothing, tested)),
    )
    race("BayesianLFM, to an RMSE of 0.8225", ours, "myfm", rival, "RMSE", 30)


@pytest.mark.parametrize(
    ("name", "k"),
    [
        ("irspack", 64),
        *(
            slow(*case)
            for case in [("irspack", 256), ("rusket", 64), ("rusket", 256), ("implicit", 64), ("LensKit", 64)]
        ),
    ],
)
def test_als_fit(race: Race, work: Workload, name: str, k: int) -> None:
    if (k > 64 or name == "LensKit") and work.name not in ("ml-1m", "gowalla", workloads.TINY):
        pytest.skip("this case is for the two main sets")
    module, seen, n_users = peer(name.lower()), peers.binary(work.train), peers.some_users(work)
    # Both sides solve one problem. A peer has one alpha for all items, and adds no popularity.
    alpha = float(np.median(automatic_alphas(work.train.matrix.column_degrees, work.train.n_users)[seen.indices]))
    model = fr.ALS(n_factors=k, alpha=alpha, popularity=0).fit(work.train)
    ridge, dataset = model.regularization_, peers.lenskit_dataset(work.train) if name == "LensKit" else None

    def theirs() -> tuple[np.ndarray, np.ndarray]:
        settings = {"factors": k, "iterations": 15, "regularization": ridge}
        if name == "irspack":
            settings = {"alpha0": 1 / alpha, "reg": ridge / alpha, "nu": 0, "loss_type": "ORIGINAL"}
            rival = module.IALSRecommender(
                seen, n_components=k, train_epochs=15, n_threads=available(), **settings
            ).learn()
            return rival.get_user_embedding(), rival.get_item_embedding()
        if name == "LensKit":
            rival = peer(name, "lenskit.als").ImplicitMFScorer(
                embedding_size=k, epochs=15, regularization=ridge, weight=alpha
            )
            rival.train(dataset)
            return rival.user_embeddings, rival.item_embeddings
        if name == "rusket":
            (rival := module.ALS(**settings, alpha=alpha)).fit(seen)
        else:
            rival = peer(name, "implicit.cpu.als").AlternatingLeastSquares(**settings, alpha=1 + alpha)
            rival.fit(seen, show_progress=False)
        return rival.user_factors, rival.item_factors

    ours = Entrant(lambda: model.fit(work.train), lambda m: peers.frame_ndcg(work, m.recommend(m.users_[:n_users])))
    rival = Entrant(theirs, lambda sides: peers.ndcg(work, peers.best_items(sides[0][:n_users], sides[1], seen, 10)))
    with threadpool_limits(1, "blas"):
        race(f"ALS, {k} factors", ours, name, rival, "nDCG", 3 if work.name in ("ml-1m", "gowalla") else 2)


def test_ease_fit(race: Race, work: Workload) -> None:
    if work.train.n_items > 12_000:
        pytest.skip("LAPACK needs too much time and memory for this catalogue")
    seen, lapack = peers.binary(work.train), scipy.linalg.lapack

    def by_cholesky() -> np.ndarray:
        is_dense = seen.nnz > 0.01 * np.prod(seen.shape, dtype=float)
        gram = scipy.linalg.blas.ssyrk(1, seen.toarray().T) if is_dense else (seen.T @ seen).toarray(order="F")
        gram[np.diag_indices_from(gram)] += 400
        inverse = lapack.spotri(lapack.spotrf(gram, overwrite_a=True)[0], overwrite_c=True)[0]
        weights = (inverse + inverse.T) / -inverse.diagonal()
        np.fill_diagonal(weights, 0)
        return weights

    ours = Entrant(lambda: fr.EASE(regularization=400).fit(work.train), lambda m: np.linalg.norm(m.weights_))
    norms = race("EASE", ours, "SciPy's Cholesky", Entrant(by_cholesky, np.linalg.norm), "norm")
    assert norms[0] == pytest.approx(norms[1], rel=1e-2)
