"""Distances and nearest neighbours between the rows of a sparse matrix."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrec._checks import Count, Threads, checked
from fastrec._runtime import progress, require_memory
from fastrec.data.ratings import to_scipy
from fastrec.mining.rows import sparse_rows
from fastrec.mining.similarity import Measure, Similarity, as_graph, strongest
from fastrec_kernels.ranking.topn import no_penalty, only_themselves, top_n
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.distances import Distances, full_matrix
from fastrec_kernels.sparse.csr import Csr, stack

if TYPE_CHECKING:
    import scipy.sparse


@checked
def pairwise_euclidean(X: Any, *, n_threads: Threads = None) -> Array:
    """The float32 matrix of distances between the rows of ``Ratings`` or a sparse matrix, with missing = 0.

    It is exactly symmetric, and identical rows are at distance exactly 0.

    >>> pairwise_euclidean([[3, 0], [0, 4]]).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    with threads.limit(n_threads):
        rows = sparse_rows(X)
        way_out = "nearest_neighbors(X, k, metric='euclidean') keeps only each row's closest."
        require_memory(4 * rows.n_rows**2, f"The distance matrix of {rows.n_rows:,} rows", way_out)
        with progress("Distances", rows.n_rows, "rows") as advance:
            return full_matrix(Distances(rows, rows.transposed()), advance)


def neighbor_graph(best_of: Callable[[Array], Csr], n_rows: int, n_neighbors: int, block_size: int) -> Csr:
    """Stack the neighbours of every block of rows, and sort each row by column."""
    require_memory(32 * n_rows * min(n_neighbors, n_rows), "The graph of neighbours", "Lower n_neighbors.")
    with progress("Neighbours", n_rows, "rows") as advance:
        blocks = threads.spread(lambda a, b: best_of(np.arange(a, b, dtype=np.int32)), n_rows, block_size, advance)
    return stack(blocks).transposed().transposed()


def similarity_graph(similarity: Similarity, n_neighbors: int) -> Csr:
    n = similarity.rows.n_rows
    similarity.expect_all_rows()
    return neighbor_graph(
        lambda rows: strongest(similarity.of_rows(rows), n_neighbors, n), n, n_neighbors, similarity.block_size
    )


def _distance_graph(matrix: Csr, n_neighbors: int) -> Csr:
    distances, n = Distances(matrix, matrix.transposed()), matrix.n_rows

    def closest(rows: Array) -> Csr:
        block = distances(matrix.take_rows(rows))
        ranking = top_n(np.negative(block, out=block), only_themselves(rows, no_penalty(n)), min(n_neighbors, n))
        return as_graph(ranking._replace(scores=np.abs(ranking.scores)), n)

    return neighbor_graph(closest, n, n_neighbors, distances.block_size)


@checked
def nearest_neighbors(
    X: Any, n_neighbors: Count = 40, metric: Measure = "cosine", *, n_threads: Threads = None
) -> "scipy.sparse.csr_matrix":
    """Each row's best other rows, as a sparse matrix. Ties go to the lower row.

    For ``"cosine"``, ``"pearson"``, ``"jaccard"`` or a function of ``PairStats`` it holds similarities, and
    only positive ones, so a row may have fewer. For ``"euclidean"`` it holds distances, zeros included.

    >>> nearest_neighbors([[1, 1, 0], [1, 1, 1], [0, 0, 1]], 1, "jaccard").indices.tolist()
    [1, 0, 1]
    """
    with threads.limit(n_threads):
        rows = sparse_rows(X)
        if metric == "euclidean":
            return to_scipy(_distance_graph(rows, int(n_neighbors)))
        return to_scipy(similarity_graph(Similarity(rows, metric), n_neighbors))
