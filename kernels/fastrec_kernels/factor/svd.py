"""The leading singular vectors of a sparse matrix, by randomised subspace iteration (Halko et al., 2011)."""

import numpy as np

from ..runtime.jit import Array
from ..runtime.simd import aligned_empty
from ..sparse.csr import Csr
from ..sparse.products import sparse_times_dense
from .dense import column_products, eigenpairs, tall_times, whitening


def right_vectors(
    matrix: Csr, transpose: Csr, rank: int, n_rounds: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Squared singular values, and a column for each. Past the matrix's own rank, both fade to 0."""
    left, right = aligned_empty(matrix.n_rows, rank), aligned_empty(matrix.n_columns, rank)
    rng.random(out=left, dtype=np.float32)
    left -= np.float32(0.5)
    for _ in range(n_rounds):
        sparse_times_dense(transpose, left, right)
        tall_times(right, whitening(column_products(right)), right)
        sparse_times_dense(matrix, right, left)
    squares, rotation = eigenpairs(column_products(left))
    return squares.clip(0), tall_times(right, rotation, right)
