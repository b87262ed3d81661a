"""k-means."""

from typing import Any

import numpy as np

from fastrec._checks import Count, NonNegative, Seed, Threads, checked
from fastrec._runtime import require_memory
from fastrec.mining.rows import dense_matrix, is_dense, sparse_rows
from fastrec_kernels.runtime import threads
from fastrec_kernels.similarity.kmeans import Clusters, lloyd, plus_plus
from fastrec_kernels.sparse.csr import as_rows


@checked
def kmeans(
    X: Any,
    n_clusters: Count,
    *,
    init: Any = None,
    max_iter: Count = 300,
    tol: NonNegative = 1e-4,
    random_state: Seed = 0,
    n_threads: Threads = None,
) -> Clusters:
    """Cluster the rows of an array, a sparse matrix or ``Ratings`` (missing = 0) by Lloyd's algorithm.

    The result has ``labels``, ``centers``, ``inertia`` and ``n_iter``. The start is greedy k-means++, or
    the centres in ``init``. An empty cluster takes the row farthest from its centre, so one stays empty
    only where there are too few distinct rows. ``tol`` is relative to the mean variance of a column.

    >>> kmeans([[0.0], [1.0], [10.0], [11.0]], 2).inertia
    1.0
    """
    origin: Any = 0.0
    if is_dense(X):
        matrix = dense_matrix(X)
        origin = matrix[:: 1 + len(matrix) // 1000].mean(axis=0)  # far from 0, float32 would lose the distances
        rows = as_rows(np.ascontiguousarray(matrix - origin, np.float32))
    else:
        rows = sparse_rows(X)
    if n_clusters > rows.n_rows:
        raise ValueError(f"Cannot make {n_clusters:,} clusters from {rows.n_rows:,} rows; lower n_clusters")
    require_memory(44 * n_clusters * rows.n_columns, f"Holding {n_clusters:,} centres", "Lower n_clusters.")
    with threads.limit(n_threads):
        if init is None:
            start = plus_plus(rows, n_clusters, np.random.default_rng(random_state))
        elif (start := dense_matrix(init)).shape != (n_clusters, rows.n_columns):
            raise ValueError(f"init must have shape {(n_clusters, rows.n_columns)}, not {start.shape}")
        else:
            start = start - origin
        clusters = lloyd(rows, start, max_iter, tol)
    return clusters._replace(centers=clusters.centers + origin)
