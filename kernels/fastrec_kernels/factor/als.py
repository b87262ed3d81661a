"""Implicit-feedback alternating least squares, by preconditioned conjugate gradient.

Both sides are turned into the eigenbasis of the fixed side's Gram matrix. That matrix is then a diagonal, which
costs a row nothing to apply and is a good preconditioner, and the turning runs at the speed of BLAS.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_zeros, fma, load, load_part, maximum, pad_rows, pair_sums, splat, store, total
from ..runtime.threads import spread
from ..sparse.csr import Csr, cut_by_work
from ..sparse.products import dot, dot_lanes
from .dense import column_products, eigenpairs, tall_times

_FLOATS_PER_PART = 2e7
_SCALED, _GRADIENT, _DIRECTION, _CURVED, _WEIGHTS, _DIAGONAL, _INVERSE = range(7)  # the rows of a thread's room


@kernel(inline=True)
def _add_scaled(weight: float, source: Array, target: Array, width: int) -> None:
    for lane in range(0, width, LANES):
        store(target, lane, fma(splat(weight), load(source, lane), load(target, lane)))


@kernel(inline=True)
def _starts(matrix: Csr, entry: int, last: int, width: int) -> tuple:
    """Where four entries' rows of the other side start. Past the row's last entry, that one stands in."""
    return (
        np.int64(np.uint32(matrix.indices[np.uint64(entry)])) * width,
        np.int64(np.uint32(matrix.indices[np.uint64(min(entry + 1, last))])) * width,
        np.int64(np.uint32(matrix.indices[np.uint64(min(entry + 2, last))])) * width,
        np.int64(np.uint32(matrix.indices[np.uint64(min(entry + 3, last))])) * width,
    )


@kernel(inline=True)
def _four_dots(matrix: Csr, entry: int, last: int, fixed: Array, vector: Array, width: int) -> Any:
    if entry > last:
        return splat(0)
    a, b, c, d = _starts(matrix, entry, last, width)
    return pair_sums(
        pair_sums(dot_lanes(fixed, a, vector, 0, width), dot_lanes(fixed, b, vector, 0, width)),
        pair_sums(dot_lanes(fixed, c, vector, 0, width), dot_lanes(fixed, d, vector, 0, width)),
    )


@kernel(inline=True)
def _add_four(weights: Array, source: Array, starts: tuple, target: Array, width: int) -> None:
    """Four rows at a time, so that the sums make a quarter of the trips to memory."""
    (a, b, c, d), own = starts, (splat(weights[0]), splat(weights[1]), splat(weights[2]), splat(weights[3]))
    for lane in range(0, width, LANES):
        first = fma(own[0], load(source, a + lane), own[1] * load(source, b + lane))
        last = fma(own[2], load(source, c + lane), own[3] * load(source, d + lane))
        store(target, lane, load(target, lane) + (first + last))


@kernel(inline=True)
def _apply(matrix: Csr, row: int, fixed: Array, vector: Array, goal: float, room: Array, to: int, width: int) -> float:
    """Find diagonal × vector + Σ ((c - 1) y · vector - goal c) y, over the row's confidences c and their rows y.

    Returns its product with the vector, and writes it to ``room[to]`` unless ``to`` is 0.
    """
    products, weights, out, last = splat(0), room[_WEIGHTS], room[to], matrix.indptr[row + 1] - 1
    for lane in range(0, width, LANES):
        scaled = load(room, _DIAGONAL * width + lane) * load(vector, lane)
        products = fma(scaled, load(vector, lane), products)
        store(out, lane, scaled)
    for entry in range(matrix.indptr[row], last + 1, LANES):
        a, b = (
            _four_dots(matrix, entry, last, fixed, vector, width),
            _four_dots(matrix, entry + 4, last, fixed, vector, width),
        )
        c, d = (
            _four_dots(matrix, entry + 8, last, fixed, vector, width),
            _four_dots(matrix, entry + 12, last, fixed, vector, width),
        )
        dots, confidences = (
            pair_sums(pair_sums(a, b), pair_sums(c, d)),
            load_part(matrix.values, entry, last + 1 - entry),
        )
        own = maximum(confidences - splat(1), splat(0)) * dots - splat(goal) * confidences
        products = fma(own, dots, products)
        if to:
            store(weights, 0, own)
            for at in range(0, min(LANES, last + 1 - entry), 4):
                _add_four(weights[at:], fixed, _starts(matrix, entry + at, last, width), out, width)
    return total(products)


@kernel
def _solve(matrix: Csr, rows: Array, fixed: Array, n_steps: int, room: Array, out: Array, vectors: tuple) -> None:
    width = len(vectors) * LANES  # known at compile time, so the loops over a row unroll
    gradient, direction, scaled = room[_GRADIENT], room[_DIRECTION], room[_SCALED]
    for row in range(rows[0], rows[1]):
        solution, size = out[row], np.float32(np.inf)
        _apply(matrix, row, fixed, solution, np.float32(1), room, _GRADIENT, width)
        for step in range(1, n_steps + 1):
            for lane in range(0, width, LANES):
                store(scaled, lane, load(gradient, lane) * load(room, _INVERSE * width + lane))
            previous, size = size, dot(gradient, 0, scaled, 0, width)
            for lane in range(0, width, LANES):
                store(direction, lane, fma(splat(size / previous), load(direction, lane), load(scaled, lane)))
            # The last step needs no next gradient, which halves its work.
            curvature = _apply(matrix, row, fixed, direction, np.float32(0), room, _CURVED * (step < n_steps), width)
            if not (size > 1e-20 and curvature > 0):
                break
            _add_scaled(-size / curvature, direction, solution, width)
            _add_scaled(-size / curvature, room[_CURVED], gradient, width)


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
        room = aligned_zeros(7, width)
        room[_DIAGONAL], room[_INVERSE] = diagonal, 1 / diagonal
        _solve(confidences, bounds[part : part + 2], fixed, n_steps, room, out, vectors)

    spread(solve, len(bounds) - 1)


def train(
    by_user: Csr, start: tuple[Array, Array], regularization: float, n_rounds: int, advance: Callable[[int], object]
) -> tuple[Array, Array]:
    """The users' and the items' factors after some rounds from ``start``."""
    by_item, (users, items), n_factors = by_user.transposed(), map(pad_rows, start), start[0].shape[1]
    # Where λ outweighs every confidence, the diagonal is most of a row's system, and one step a round keeps up.
    n_steps = 1 if by_user.values.max(initial=0) <= regularization else 3
    for _ in range(n_rounds):
        half_step(by_user, items, n_factors, regularization, n_steps, users)
        half_step(by_item, users, n_factors, regularization, n_steps, items)
        advance(1)
    # Ending on well-solved users makes a known user's factors those that their history would give.
    half_step(by_user, items, n_factors, regularization, n_steps + 3, users)
    if not np.isfinite(users).all():
        raise FloatingPointError
    return users[:, :n_factors].copy(), items[:, :n_factors].copy()
