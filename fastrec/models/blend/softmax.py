"""Weights under which a softmax over each user's candidates picks the hidden items, by Newton's method."""

from typing import NamedTuple

import numpy as np

from fastrec_kernels.factor.dense import serial_blas
from fastrec_kernels.ranking.mixing import N_CURVES, Design, curvature, sum_terms, weigh
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import spread

RIDGE = 60.0
_MAX_STEPS, _ENOUGH = 12, 3e-4  # the gain in log likelihood for each target at which it stops
_ROWS_FOR_CURVATURE = 1000


class Examples(NamedTuple):
    """Users' candidates with the weight of each as a target. One more choice has a fixed score, and may be -inf."""

    design: Design
    is_candidate: Array
    targets: Array
    other_scores: Array
    other_targets: Array

    @property
    def masses(self) -> Array:
        return self.targets.sum(axis=1) + self.other_targets

    def only(self, features: Array) -> "Examples":
        if features.all():
            return self
        curves = np.ascontiguousarray(self.design.curves[:, features.repeat(N_CURVES)])
        return self._replace(design=self.design._replace(curves=curves))


def examples_of(
    design: Design, is_candidate: Array, targets: Array, other: tuple[Array, Array] | None = None
) -> Examples:
    """Only the users who have a target among their choices."""
    scores, hits = other or (np.full(len(targets), -np.inf), np.zeros(len(targets)))
    targets = (targets * is_candidate).astype(np.float32)
    rows = np.flatnonzero((targets.any(axis=1) | (hits > 0)) & is_candidate.any(axis=1))
    fixed = scores[rows].astype(np.float32), hits[rows].astype(np.float32)
    return Examples(design.take_rows(rows), is_candidate[rows], targets[rows], *fixed)


def _judge(examples: Examples, weights: Array) -> tuple[float, Array, Array]:
    """The loss, its gradient, and each candidate's chance."""
    scores, masses = weigh(examples.design, weights), examples.masses
    top = np.maximum(scores.max(axis=1, where=examples.is_candidate, initial=-np.inf), examples.other_scores)
    scores -= top[:, None]
    chances, other = np.exp(scores.clip(-50, 0)) * examples.is_candidate, (examples.other_scores - top).clip(-50)
    sums = chances.sum(axis=1) + np.exp(other)
    chances /= sums[:, None]
    losses = masses * np.log(sums) - (examples.targets * scores).sum(axis=1) - examples.other_targets * other
    gradient = sum_terms(examples.design, chances * masses[:, None] - examples.targets).sum(axis=0, dtype=float)
    return float(losses.sum(dtype=float)), gradient.ravel(), chances


class _Problem(NamedTuple):
    blocks: list[Examples]
    prior: Array

    def judge(self, weights: Array) -> tuple[float, Array, tuple[Array, ...]]:
        losses, gradients, chances = zip(
            *spread(lambda a, _: _judge(self.blocks[a], weights), len(self.blocks)), strict=True
        )
        gap = weights - self.prior
        return sum(losses) + RIDGE / 2 * gap @ gap, sum(gradients) + RIDGE * gap, chances

    def newton_step(self, gradient: Array, chances: tuple[Array, ...]) -> Array:
        """The curvature costs the square of the weights for each candidate, so it comes from the first users."""
        blocks = self.blocks
        n_blocks = 1 + int(np.cumsum([len(block.targets) for block in blocks])[:-1].searchsorted(_ROWS_FOR_CURVATURE))
        masses = np.cumsum([block.masses.sum(dtype=float) for block in blocks])
        with serial_blas(len(gradient) ** 2 * chances[0].size):
            parts = spread(lambda a, _: curvature(blocks[a].design, chances[a], blocks[a].masses), n_blocks)
            matrix = sum(parts) * masses[-1] / masses[n_blocks - 1]
            return np.linalg.solve(matrix + RIDGE * np.eye(len(gradient)), gradient)


def learn_weights(blocks: list[Examples], prior: Array, features: Array) -> Array:
    """The weights of the ``features`` in a mask, shrunk towards ``prior``, which also stands for the others."""
    problem = _Problem([block.only(features) for block in blocks if len(block.targets)], prior[features].ravel())
    if not any(block.targets.any() for block in problem.blocks):
        return prior
    weights, mass = problem.prior, sum(block.masses.sum(dtype=float) for block in problem.blocks)
    loss, gradient, chances = problem.judge(weights)
    for _ in range(_MAX_STEPS):
        step = problem.newton_step(gradient, chances)
        if step @ gradient < 2 * _ENOUGH * mass:
            break
        while (trial := problem.judge(weights - step))[0] > loss and np.abs(step).max() > 1e-4:
            step /= 2
        weights, (loss, gradient, chances) = weights - step, trial
    learnt = prior.copy()
    learnt[features] = weights.reshape(-1, *prior.shape[1:])
    return learnt
