"""Implicit-feedback alternating least squares, by preconditioned conjugate gradient.

Both sides are turned into the eigenbasis of the fixed side's Gram matrix. That matrix is then a diagonal, which
costs a row nothing to apply and is a good preconditioner, and the turning runs at the speed of BLAS.
"""

from collections.abc import Callable

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_zeros, fma, load, pad_rows, splat, store
from ..runtime.threads import spread
from ..sparse.csr import Csr, cut_by_work
from ..sparse.products import dot
from .dense import column_products, eigenpairs, tall_times

_CG_STEPS, _FINAL_CG_STEPS = 2, 6
_FLOATS_PER_PART = 2e7


@kernel(inline=True)
def _add_scaled(weight: float, source: Array, at: int, target: Array, width: int) -> None:
    for lane in range(0, width, LANES):
        store(target, lane, fma(splat(weight), load(source, at + lane), load(target, lane)))


@kernel(inline=True)
def _add_four(weights: tuple, source: Array, starts: tuple, target: Array, width: int) -> None:
    """Four rows at a time, so that the sums make a quarter of the trips to memory."""
    for lane in range(0, width, LANES):
        first = fma(
            splat(weights[0]), load(source, starts[0] + lane), splat(weights[1]) * load(source, starts[1] + lane)
        )
        last = fma(
            splat(weights[2]), load(source, starts[2] + lane), splat(weights[3]) * load(source, starts[3] + lane)
        )
        store(target, lane, load(target, lane) + (first + last))


@kernel(inline=True)
def _apply(
    matrix: Csr, row: int, fixed: Array, diagonal: Array, vector: Array, goal: float, out: Array, width: int
) -> None:
    """out = diagonal × vector + Σ ((c - 1) y · vector - goal c) y, over the row's confidences c and their rows y."""
    for lane in range(0, width, LANES):
        store(out, lane, load(diagonal, lane) * load(vector, lane))
    last = matrix.indptr[row + 1] - 1
    for entry in range(matrix.indptr[row], last + 1, 4):
        a = _weigh(matrix, entry, last, fixed, vector, goal, width)
        b = _weigh(matrix, entry + 1, last, fixed, vector, goal, width)
        c = _weigh(matrix, entry + 2, last, fixed, vector, goal, width)
        d = _weigh(matrix, entry + 3, last, fixed, vector, goal, width)
        _add_four((a[0], b[0], c[0], d[0]), fixed, (a[1], b[1], c[1], d[1]), out, width)


@kernel(inline=True)
def _weigh(matrix: Csr, entry: int, last: int, fixed: Array, vector: Array, goal: float, width: int) -> tuple:
    """An entry's weight, which is 0 past the row's last, and where its row of ``fixed`` starts."""
    place = np.uint64(min(entry, last))
    at, confidence = np.int64(np.uint32(matrix.indices[place])) * width, matrix.values[place]
    weight = (confidence - np.float32(1)) * dot(fixed, at, vector, 0, width) - goal * confidence
    return weight if entry <= last else np.float32(0), at


@kernel
def _solve(
    matrix: Csr, rows: Array, fixed: Array, diagonal: Array, n_steps: int, room: Array, out: Array, vectors: tuple
) -> None:
    width = len(vectors) * LANES  # known at compile time, so the loops over a row unroll
    gradient, direction, curved, scaled = room[0], room[1], room[2], room[3]
    for row in range(rows[0], rows[1]):
        solution, size = out[row], np.float32(np.inf)
        _apply(matrix, row, fixed, diagonal, solution, np.float32(1), gradient, width)
        for _ in range(n_steps):
            for lane in range(0, width, LANES):
                store(scaled, lane, load(gradient, lane) * load(room, 4 * width + lane))
            previous, size = size, dot(gradient, 0, scaled, 0, width)
            for lane in range(0, width, LANES):
                store(direction, lane, fma(splat(size / previous), load(direction, lane), load(scaled, lane)))
            _apply(matrix, row, fixed, diagonal, direction, np.float32(0), curved, width)
            curvature = dot(direction, 0, curved, 0, width)
            if not (size > 1e-20 and curvature > 0):
                break
            _add_scaled(-size / curvature, direction, 0, solution, width)
            _add_scaled(-size / curvature, curved, 0, gradient, width)


def half_step(confidences: Csr, fixed: Array, n_factors: int, regularization: float, n_steps: int, out: Array) -> None:
    """Improve each row x of ``out`` towards the least Σ c (p - x · y)² + λ|x|², over all rows y of ``fixed``.

    A stored entry has p = 1 and its value as c; every other has p = 0 and c = 1. Rows are padded. Both matrices
    are turned alike, which keeps their products. Raises ``FloatingPointError`` if ``fixed`` has overflowed.
    """
    width, gram = fixed.shape[1], column_products(fixed)[:n_factors, :n_factors]
    if not np.isfinite(gram).all():
        raise FloatingPointError
    diagonal, rotation = np.zeros(width, np.float32), np.eye(width)
    diagonal[:n_factors], rotation[:n_factors, :n_factors] = eigenpairs(gram)
    diagonal = diagonal.clip(0) + np.float32(regularization)
    for side in (fixed, out):
        tall_times(side, rotation, side)
    work = confidences.indptr + 4 * np.arange(len(out) + 1)
    bounds = cut_by_work(work, work[-1] * width * (n_steps + 1) / _FLOATS_PER_PART)
    vectors = (0,) * (width // LANES)

    def solve(part: int, _: int) -> None:
        room = aligned_zeros(5, width)
        room[4] = 1 / diagonal
        _solve(confidences, bounds[part : part + 2], fixed, diagonal, n_steps, room, out, vectors)

    spread(solve, len(bounds) - 1)


def train(
    by_user: Csr, start: tuple[Array, Array], regularization: float, n_rounds: int, advance: Callable[[int], object]
) -> tuple[Array, Array]:
    """The users' and the items' factors after some rounds from ``start``."""
    by_item, (users, items), n_factors = by_user.transposed(), map(pad_rows, start), start[0].shape[1]
    for _ in range(n_rounds):
        half_step(by_user, items, n_factors, regularization, _CG_STEPS, users)
        half_step(by_item, users, n_factors, regularization, _CG_STEPS, items)
        advance(1)
    # Ending on well-solved users makes a known user's factors those that their history would give.
    half_step(by_user, items, n_factors, regularization, _FINAL_CG_STEPS, users)
    if not np.isfinite(users).all():
        raise FloatingPointError
    return users[:, :n_factors].copy(), items[:, :n_factors].copy()
