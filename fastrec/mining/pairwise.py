"""Distances and nearest neighbours between the rows of a sparse matrix."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastrec._checks import Count, Jobs, Threads, checked
from fastrec._cluster import count_workers, run_jobs
from fastrec._runtime import progress, require_memory
from fastrec.data.ratings import to_scipy
from fastrec.mining.rows import sparse_rows
from fastrec.mining.similarity import Measure, Similarity, as_graph
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.distances import Distances, full_matrix
from fastrec_kernels.similarity.measures import MINUS_DISTANCE
from fastrec_kernels.similarity.panels import BITS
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
            return full_matrix(Distances(rows), advance)


class _Search:
    """Finds the neighbours of a matrix's own rows. What it prepares is not sent to workers."""

    def __init__(self, rows: Csr, metric: Any, n_neighbors: int, by_column: Csr | None = None) -> None:
        self.rows, self.metric, self.n, self.by_column = rows, metric, int(min(n_neighbors, rows.n_rows)), by_column

    def __reduce__(self) -> tuple[Any, ...]:
        return _Search, (self.rows, self.metric, self.n)

    @derived
    def _similarity(self) -> Similarity:
        return Similarity(self.rows, self.metric, self.by_column)

    @derived
    def _distances(self) -> Distances:
        return Distances(self.rows)

    def _block(self, start: int, stop: int) -> Csr:
        queries, selves = self.rows.slice_rows(start, stop), np.arange(start, stop, dtype=np.int32)
        if self.metric != "distance":
            return self._similarity.strongest(queries, selves, None, self.n)
        ranking = self._distances.product.best(
            queries, selves, self._distances.measure(queries, MINUS_DISTANCE), self.n
        )
        return as_graph(ranking._replace(scores=np.abs(ranking.scores)), self.rows.n_rows)

    def graph_of(self, span: tuple[int, int]) -> Csr:
        """The neighbours of a range of rows, each row's sorted by column."""
        first, last = span
        size = self._distances.product.panel_size if self.metric == "distance" else self._similarity.search_size
        with progress("Neighbours", last - first, "rows") as advance:
            return stack(
                threads.spread(lambda a, b: self._block(first + a, first + b).sorted(), last - first, size, advance)
            )


def neighbor_graph(rows: Csr, metric: Any, n_neighbors: int, by_column: Csr | None = None, n_jobs: Jobs = 1) -> Csr:
    """Each row's best others by a similarity, or its closest by ``"distance"``."""
    search, n_rows = _Search(rows, metric, n_neighbors, by_column), rows.n_rows
    require_memory(32 * n_rows * search.n, "The graph of neighbours", "Lower n_neighbors.")
    if n_jobs == 1:
        return search.graph_of((0, n_rows))
    size = -(-n_rows // (4 * count_workers(n_jobs) * BITS.n_lanes)) * BITS.n_lanes
    spans = [(start, min(n_rows, start + size)) for start in range(0, n_rows, size)]
    return stack(run_jobs(_Search.graph_of, search, spans, n_jobs, "Neighbours"))


@checked
def nearest_neighbors(
    X: Any, n_neighbors: Count = 40, metric: Measure = "cosine", *, n_threads: Threads = None, n_jobs: Jobs = 1
) -> "scipy.sparse.csr_matrix":
    """Each row's best other rows, as a sparse matrix. Ties go to the lower row.

    For ``"cosine"``, ``"pearson"``, ``"jaccard"`` or a function of ``PairStats`` it holds similarities, and
    only positive ones, so a row may have fewer. For ``"euclidean"`` it holds distances, zeros included.
    Threads do the work, unless ``n_jobs`` sends blocks of rows to joblib's active backend, such as a Dask cluster.

    >>> nearest_neighbors([[1, 1, 0], [1, 1, 1], [0, 0, 1]], 1, "jaccard").indices.tolist()
    [1, 0, 1]
    """
    with threads.limit(n_threads):
        rows = sparse_rows(X)
        return to_scipy(
            neighbor_graph(rows, "distance" if metric == "euclidean" else metric, n_neighbors, None, n_jobs)
        )
