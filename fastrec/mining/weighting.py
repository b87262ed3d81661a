"""Weights for counts."""

import numpy as np

from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr


def typical_degree(degrees: Array) -> float:
    """The mean degree as an entry sees it. Unlike the plain mean, a long tail hardly moves it."""
    return float(np.square(degrees, dtype=float).sum() / (degrees.sum() or 1))


def bm25(counts: Csr, saturation: float = 1.2, length_weight: float = 0.75) -> Csr:
    """Okapi BM25, with rows as documents and columns as terms. The idf is the form that stays positive."""
    lengths, frequencies = counts.row_sums(), counts.column_degrees
    idf = np.log1p((counts.n_rows - frequencies + 0.5) / (frequencies + 0.5))
    damping = saturation * (1 - length_weight + length_weight * lengths / (typical_degree(lengths) or 1))
    saturated = counts.values * (saturation + 1) / (counts.values + np.repeat(damping, counts.degrees))
    return counts.with_values(saturated * idf[counts.indices])
