"""Dense algebra on our own threads, from tile products that BLAS does on one thread each.

BLAS's own threads crash on large squares, cannot be interrupted, and spin on a busy machine. Tiles depend on the
sizes alone, so results are the same on any number of threads.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import blas
from ..runtime.jit import Array
from ..runtime.simd import aligned_empty
from ..runtime.threads import blas_limit, spread
from ..sparse.products import mirror_upper

_BLAS_THREADS_FROM = 1 << 18  # multiply-adds; setting the limit takes longer than a smaller product
_ROWS = 2048
_TILE_WIDTH = 2048


def serial_blas(n_multiply_adds: int) -> Any:
    return blas_limit(1) if n_multiply_adds > _BLAS_THREADS_FROM else contextlib.nullcontext()


def column_products(tall: Array) -> Array:
    """``tall.T @ tall``, as float64."""
    with serial_blas(tall.size * tall.shape[1]):
        parts = spread(lambda a, b: tall[a:b].T @ tall[a:b], len(tall), max(_ROWS, len(tall) // 16))
    return np.sum(parts, axis=0, dtype=float)


def tall_times(tall: Array, small: Array, out: Array | None = None) -> Array:
    """``tall @ small``. ``out`` may be ``tall`` itself."""
    out, small = aligned_empty(len(tall), small.shape[1]) if out is None else out, small.astype(np.float32)
    with serial_blas(tall.size * small.shape[1]):
        spread(lambda a, b: np.matmul(tall[a:b], small, out=out[a:b]), len(tall), _ROWS)
    return out


def unit_rows(rows: Array) -> Array:
    """With each row of length 1, or 0."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, np.float32(1))


def eigenpairs(symmetric: Array) -> tuple[Array, Array]:
    """Eigenvalues, the largest first, and their vectors as columns."""
    with serial_blas(len(symmetric) ** 3):
        values, vectors = np.linalg.eigh(symmetric)
    return values[::-1], vectors[:, ::-1]


def _inverse_root(square: Array) -> Array:
    """The inverse of the upper Cholesky factor, from the upper triangle. NumPy has no triangular inverse."""
    half = len(square) // 2
    if half <= 24:
        return np.linalg.inv(np.linalg.cholesky(square.T).T)
    result = np.zeros_like(square)
    result[:half, :half] = first = _inverse_root(square[:half, :half])
    across = first.T @ square[:half, half:]
    result[half:, half:] = last = _inverse_root(square[half:, half:] - across.T @ across)
    result[:half, half:] = -first @ across @ last
    return result


def whitening(products: Array) -> Array:
    """What makes columns with these products orthonormal. Directions that rounding has drowned shrink away."""
    with serial_blas(len(products) ** 3):
        return _inverse_root(products + (1e-6 * products.trace() + 1e-30) * np.eye(len(products)))


def _subtract_products(matrix: Array, factors: Array, tiles: list[tuple[slice, slice]], tile: int, _: int) -> None:
    rows, columns = tiles[tile]
    if rows == columns:
        blas.subtract_square(matrix[rows, rows], factors[rows])
    else:
        blas.subtract_product(matrix[rows, columns], factors[rows], factors[columns])


def _sweep(matrix: Array, start: int, stop: int, advance: Callable[[float], object]) -> None:
    """Eliminate a block of pivots from every other row and column of the upper triangle."""
    size, pivots, height = len(matrix), slice(start, stop), stop - start
    root = _inverse_root(matrix[pivots, pivots].astype(float))
    factors, narrow = np.zeros((size, height), np.float32), root.astype(np.float32, "C")

    def take_out(first: int, last: int) -> None:
        above, below = slice(first, min(last, start)), slice(max(first, stop), last)
        for rows, cells in ((above, matrix[above, pivots]), (below, matrix[pivots, below].T)):
            if len(cells):
                factors[rows] = cells
                blas.times_triangle(factors[rows], narrow, transposed=False)
                blas.times_triangle(solved := factors[rows].copy(), narrow, transposed=True)
                cells[...] = solved

    spread(take_out, size, 512)
    matrix[pivots, pivots] = -root @ root.T
    step = int(np.clip(size // 8, 128, 1024))
    bands = [(at, min(end, at + step)) for begin, end in ((0, start), (stop, size)) for at in range(begin, end, step)]
    tiles = [
        (slice(top, bottom), slice(left, min(end, left + _TILE_WIDTH)))
        for top, bottom in bands
        for begin, end in ((bottom, start), (max(bottom, stop), size))
        for left in range(begin, end, _TILE_WIDTH)
    ] + [(slice(*band), slice(*band)) for band in bands]
    spread(functools.partial(_subtract_products, matrix, factors, tiles), len(tiles))
    advance(height)


def negate_and_invert(matrix: Array, advance: Callable[[float], object] = lambda _: None) -> None:
    """Replace a positive definite matrix, given by its upper triangle, with minus its inverse.

    This is Cholesky's elimination, applied to the rows above each block of pivots too (the sweep operator).
    It takes the same n³ / 2 multiply-adds as factorising and then inverting, all in one kind of tile.
    Raises ``np.linalg.LinAlgError`` if the matrix is not positive definite.
    """
    size = len(matrix)
    height = 128 if size < 3000 else 256
    blas.load_blas()
    for start in range(0, size, height):
        with serial_blas(size * size * height):
            _sweep(matrix, start, min(size, start + height), advance)
    mirror_upper(matrix)
