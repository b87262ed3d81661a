"""What K-LFM computes over the ratings: a sketch of tastes, and sums for pairs of classes."""

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_zeros, fma, load, pad_rows, splat, store
from ..runtime.threads import blas_limit, spread
from ..sparse.csr import Csr, entries, part_bounds
from ..sparse.products import row_times_lanes


@kernel
def _power_step(matrix: Csr, span: Array, weights: Array, basis: Array, users: Array, out: Array) -> None:
    for user in range(span[0], span[1]):
        place = row_times_lanes(matrix, user, basis, 0) * splat(weights[user])
        store(users, user * LANES, place)
        for entry in entries(matrix.indptr, user):
            at = np.int64(np.uint32(matrix.indices[entry])) * LANES
            store(out, at, fma(splat(matrix.values[entry]), place, load(out, at)))


def sketch(
    matrix: Csr, user_weights: Array, item_weights: Array, rank: int, n_steps: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Users' and items' places along the leading singular vectors of the weighted matrix.

    This is subspace iteration on 16 random vectors, with one pass over the ratings a step.
    """
    bounds = part_bounds(matrix.indptr, 4 * matrix.n_columns)
    users, weights = aligned_zeros(matrix.n_rows, LANES), user_weights.astype(np.float32)
    roots = np.sqrt(item_weights).astype(np.float32)[:, None]

    def step(part: int, _: int) -> Array:
        sums = aligned_zeros(matrix.n_columns, LANES)
        _power_step(matrix, bounds[part : part + 2], weights, basis, users, sums)
        return sums

    vectors = rng.random((matrix.n_columns, LANES), np.float32) - np.float32(0.5)
    with blas_limit(1):
        for _ in range(n_steps):
            basis = pad_rows(vectors * roots)
            vectors = sum(spread(step, len(bounds) - 1)) * roots
            strengths, rotation = (part[..., ::-1] for part in np.linalg.eigh(vectors.T @ vectors))
            strengths = np.sqrt(np.maximum(strengths, 1e-6 * strengths[0] + 1e-30))
            vectors = vectors @ (rotation / strengths)
        items = vectors * roots * np.sqrt(strengths / strengths[0])
        return users @ rotation[:, :rank], items[:, :rank]


@kernel
def _add_cells(
    matrix: Csr, span: Array, classes: tuple[Array, Array], weights: tuple[Array, Array], out: Array
) -> None:
    for user in range(span[0], span[1]):
        cells, user_weight = out[classes[0][user]], weights[0][user]
        for entry in entries(matrix.indptr, user):
            item = np.uint32(matrix.indices[entry])
            cell, weight = np.uint32(classes[1][item]), user_weight * weights[1][item]
            cells[cell, 0] += weight * matrix.values[entry]
            cells[cell, 1] += weight


def cell_sums(
    matrix: Csr, classes: tuple[Array, Array], shape: tuple[int, int], weights: tuple[Array, Array]
) -> tuple[Array, Array]:
    """For each user class and item class: Σ w(u) w(i) value, and Σ w(u) w(i)."""
    bounds = part_bounds(matrix.indptr, 2 * shape[0] * shape[1])

    def add_part(part: int, _: int) -> Array:
        cells = np.zeros((*shape, 2))
        _add_cells(matrix, bounds[part : part + 2], classes, weights, cells)
        return cells

    cells = np.sum(spread(add_part, len(bounds) - 1), axis=0)
    return cells[..., 0], cells[..., 1]
