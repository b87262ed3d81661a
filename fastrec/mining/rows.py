"""Matrices as callers bring them, checked and laid out for the kernels."""

from typing import Any

import numpy as np
import pandas as pd

from fastrec.data.ratings import MAX_RATING, Ratings, is_sparse
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, as_rows, empty_csr, writable


def is_dense(X: Any) -> bool:
    return not isinstance(X, Ratings) and not is_sparse(X)


def dense_matrix(X: Any) -> Array:
    """A float matrix of finite numbers, which may be the caller's own."""
    matrix = np.asarray(X)
    matrix = matrix if matrix.dtype.kind == "f" else matrix.astype(float)
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(f"Expected a matrix with rows and columns, not an array of shape {matrix.shape}")
    if not (matrix.min() >= -MAX_RATING and matrix.max() <= MAX_RATING):
        row = np.argmin((np.abs(matrix) <= MAX_RATING).all(axis=1))
        raise ValueError(f"Row {row} holds NaN, infinity or a number larger than {MAX_RATING:g}")
    return matrix


def sparse_rows(X: Any) -> Csr:
    """The rows of ``Ratings``, a SciPy matrix, or a dense matrix whose zeros are missing."""
    if isinstance(X, pd.DataFrame):
        raise TypeError("A frame could be a table of ratings or a matrix; pass Ratings(frame) or frame.to_numpy()")
    if is_dense(X):
        rows = as_rows(np.array(dense_matrix(X), np.float32, order="C"))
        return rows.keep(rows.values != 0)
    if (
        is_sparse(X)
        and X.format == "csr"
        and X.ndim == 2
        and X.nnz
        and X.indices.dtype == np.int32
        and X.dtype.kind in "iuf"
    ):
        # The usual case needs no sorting. Kernels only read these arrays, so they may stay the caller's.
        rows = Csr(
            X.indptr.astype(np.int64), writable(X.indices), writable(X.data.astype(np.float32, copy=False)), X.shape[1]
        )
        if rows.n_rows == X.shape[0] and rows.is_canonical() and np.abs(rows.values).max() <= MAX_RATING:
            return rows
    if is_sparse(X) and not X.nnz and min(X.shape):
        return empty_csr(*X.shape)
    return Ratings(X, duplicates="sum").matrix  # repeated entries of a SciPy matrix mean their sum
