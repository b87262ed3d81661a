"""A score that is linear in curves of features, and its derivatives under a softmax.

``curves`` has the shape (rows, 2 × features, candidates). Each curve has three weights: its own, one that is
multiplied by the row's context, and one by the candidate's.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_empty, fma, load, maximum, minimum, root, splat, store, total

N_CURVES, N_CONTEXTS = 2, 3
GAIN, LARGEST = 3.0, 1000.0


class Design(NamedTuple):
    curves: Array
    row_contexts: Array
    contexts: Array

    def take_rows(self, rows: Array) -> "Design":
        return Design(*(array[rows] for array in self))


@kernel
def write_curves(values: Array, n_typical: int, counts: Array, curves: Array, first: int) -> None:
    """Write features' curves, from feature ``first`` on: 4 (⁴√(1 + z) - 1) and 2 z / (4 + z), mirrored below 0.

    z is 3 × the value, over the mean size of the row's ``counts`` values among its first ``n_typical``, if any.
    """
    n_rows, n_features, width = values.shape
    for row in range(n_rows):
        for feature in range(n_features):
            at, to = (row * n_features + feature) * width, (row * curves.shape[1] + 2 * (first + feature)) * width
            sizes = splat(0)
            for lane in range(0, n_typical, LANES):
                sizes = sizes + maximum(load(values, at + lane), splat(0) - load(values, at + lane))
            mean = total(sizes) / np.float32(max(counts[row], 1)) if n_typical else np.float32(1)
            gain = splat(np.float32(GAIN) / (mean + np.float32(1e-20)))
            for lane in range(0, width, LANES):
                z = maximum(minimum(gain * load(values, at + lane), splat(LARGEST)), splat(-LARGEST))
                size = maximum(z, splat(0) - z)
                square_root = root(size + splat(1))
                # This form of the first curve keeps z's sign, and its digits near 0.
                store(curves, to + lane, splat(4) * z / ((square_root + splat(1)) * (root(square_root) + splat(1))))
                store(curves, to + width + lane, splat(2) * z / (size + splat(4)))


@kernel
def _weigh(design: Design, weights: Array, choices: Array, out: Array) -> None:
    n_rows, n_curves, width = design.curves.shape
    for row in range(n_rows):
        own, context = weights[choices[row]], design.row_contexts[row]
        for lane in range(0, width, LANES):
            level = slope = splat(0)
            for curve in range(n_curves):
                values = load(design.curves, (row * n_curves + curve) * width + lane)
                level = fma(splat(fma(own[curve, 1], context, own[curve, 0])), values, level)
                slope = fma(splat(own[curve, 2]), values, slope)
            store(out, row * width + lane, fma(slope, load(design.contexts, row * width + lane), level))


def weigh(design: Design, weights: Array, choices: Array | int = 0) -> Array:
    """Scores by one of several tables of weights, which each row chooses."""
    out, chosen = aligned_empty(*design.contexts.shape), np.full(len(design.curves), choices, np.int64)
    _weigh(design, weights.astype(np.float32).reshape(-1, design.curves.shape[1], N_CONTEXTS), chosen, out)
    return out


@kernel
def _sum_terms(design: Design, shares: Array, out: Array) -> None:
    n_rows, n_curves, width = design.curves.shape
    for row in range(n_rows):
        for curve in range(n_curves):
            level = slope = splat(0)
            for lane in range(0, width, LANES):
                terms = load(design.curves, (row * n_curves + curve) * width + lane) * load(shares, row * width + lane)
                level, slope = level + terms, fma(terms, load(design.contexts, row * width + lane), slope)
            out[row, curve, 0], out[row, curve, 2] = total(level), total(slope)
            out[row, curve, 1] = out[row, curve, 0] * design.row_contexts[row]


def sum_terms(design: Design, shares: Array) -> Array:
    """For each row and weight, Σ share × what the weight multiplies."""
    _sum_terms(design, shares, out := np.empty((*design.curves.shape[:2], N_CONTEXTS), np.float32))
    return out


@kernel
def _write_terms(design: Design, scales: Array, out: Array) -> None:
    n_rows, n_curves, width = design.curves.shape
    for row in range(n_rows):
        for curve in range(n_curves):
            for lane in range(0, width, LANES):
                cell, stride = row * width + lane, n_rows * width
                terms = load(design.curves, (row * n_curves + curve) * width + lane) * load(scales, cell)
                store(out, 3 * curve * stride + cell, terms)
                store(out, (3 * curve + 1) * stride + cell, terms * splat(design.row_contexts[row]))
                store(out, (3 * curve + 2) * stride + cell, terms * load(design.contexts, cell))


def curvature(design: Design, chances: Array, masses: Array) -> Array:
    """Σ mass × the covariance of a row's terms under its ``chances``. What they leave of 1 has no terms."""
    terms = aligned_empty(design.curves.shape[1] * N_CONTEXTS, chances.size)
    _write_terms(design, np.sqrt(chances * masses[:, None]), terms)
    means = sum_terms(design, chances).reshape(len(chances), -1) * np.sqrt(masses)[:, None]
    return (terms @ terms.T).astype(float) - means.T @ means
