"""Fitting

Blend races the fastest method of its accuracy.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from threadpoolctl import threadpool_limits

import fastrec as fr
from bench import peers, workloads
from bench.race import Entrant, Race, peer
from fastrec_kernels.runtime.threads import available

_N = 20


def gf_cf(matrix: scipy.sparse.csr_matrix, rank: int) -> np.ndarray:
    """Shen et al., 2021: x RᵀR + 0.3 x Di^-½ V Vᵀ Di^½, with a randomised SVD as quick as ours."""
    by_user, by_item = (np.maximum(matrix.getnnz(axis), 1).astype(np.float32) ** -0.5 for axis in (1, 0))
    normalized = scipy.sparse.diags(by_user) @ matrix @ scipy.sparse.diags(by_item)
    svd = peer("scikit-learn", "sklearn.utils.extmath").randomized_svd
    vectors, walk = svd(normalized, rank, n_iter=4, random_state=0)[2], (normalized.T @ normalized).tocsr()
    tastes, back = matrix @ (vectors * by_item).T, 0.3 * vectors / by_item

    def best(start: int) -> np.ndarray:
        rows = matrix[start : start + 256]
        scores = tastes[start : start + 256] @ back
        scores += (rows @ walk).toarray()
        scores[rows.nonzero()] = -np.inf
        return peers.top_columns(scores, _N)

    with threadpool_limits(1), ThreadPoolExecutor(available()) as pool:
        return np.concatenate(list(pool.map(best, range(0, matrix.shape[0], 256))))


def test_blend(race: Race) -> None:
    tiny = race.is_tiny
    try:
        train, test = fr.split.random(fr.datasets.synthetic((200, 100, 4000))) if tiny else workloads.gowalla_split()
    except OSError as error:
        pytest.skip(str(error))
    matrix, race.data = train.to_csr().sign(), "gowalla"

    def recall(lists: pd.DataFrame) -> float:
        return fr.evaluate(lists, test, train=train, n=_N)["recall"]

    ours = Entrant(lambda: fr.Blend().fit(train).recommend(n=_N), recall)
    rival = Entrant(
        lambda: gf_cf(matrix, 16 if tiny else 256),
        lambda top: recall(pd.DataFrame({"user": train.users.repeat(_N), "item": train.items[top.ravel()]})),
    )
    race("Blend, fit and top 20 for all", ours, "GF-CF in SciPy", rival, "recall", goal=1.5)
