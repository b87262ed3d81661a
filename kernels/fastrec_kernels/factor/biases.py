"""The bias estimate: a global mean plus shrunk user and item offsets."""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.threads import spread
from ..sparse.csr import Csr, entries, part_bounds

_SWEEPS = 2  # eight more would lower the error by 0.001 on MovieLens


class Biases(NamedTuple):
    mean: float
    users: Array
    items: Array


@kernel(inline=True)
def _less_item(ratings: Csr, entry: int, biases: Biases) -> float:
    return ratings.values[np.uint64(entry)] - biases.items[np.uint32(ratings.indices[np.uint64(entry)])]


@kernel
def _sweep(ratings: Csr, first: int, last: int, biases: Biases, shrinkage: float, item_sums: Array) -> None:
    """Solve for these users given the items, and add up what is left for each item if there is room for that."""
    for user in range(first, last):
        span = entries(ratings.indptr, user)
        bias = 0.0
        if shrinkage < np.inf:
            even = odd = 0.0
            for entry in range(span.start, span.stop - 1, 2):
                even, odd = even + _less_item(ratings, entry, biases), odd + _less_item(ratings, entry + 1, biases)
            left = even + odd + (_less_item(ratings, span.stop - 1, biases) if len(span) & 1 else 0.0)
            bias = (left - len(span) * biases.mean) / max(len(span) + shrinkage, 1)
        biases.users[user] = bias
        if len(item_sums):
            for entry in span:
                item_sums[np.uint32(ratings.indices[entry])] += ratings.values[entry] - (biases.mean + bias)


def fit_biases(ratings: Csr, item_counts: Array, user_shrinkage: float, item_shrinkage: float) -> Biases:
    """Alternating ridge regression, from the items to the users. A first sweep holds the users at 0."""
    mean = float(ratings.values.mean(dtype=np.float64))
    biases = Biases(mean, np.zeros(ratings.n_rows, np.float32), np.zeros(ratings.n_columns, np.float32))
    bounds, item_sums = part_bounds(ratings.indptr, ratings.n_columns), np.zeros(ratings.n_columns)

    def sweep(part: int, _: int) -> Array:
        sums = np.zeros(ratings.n_columns * (number < _SWEEPS))
        _sweep(ratings, bounds[part], bounds[part + 1], biases, shrinkage, sums)
        return sums

    for number, shrinkage in enumerate([np.inf] + [float(user_shrinkage)] * _SWEEPS):  # noqa: B007 (sweep reads them)
        biases.items[:] = item_sums / np.maximum(item_counts + item_shrinkage, 1)
        item_sums = np.sum(spread(sweep, len(bounds) - 1), axis=0)
    return biases


@kernel
def _subtract(ratings: Csr, first: int, last: int, biases: Biases, out: Array) -> None:
    for user in range(first, last):
        level = np.float32(biases.mean + biases.users[user])
        for entry in entries(ratings.indptr, user):
            out[entry] = ratings.values[entry] - level - biases.items[np.uint32(ratings.indices[entry])]


def residuals(ratings: Csr, biases: Biases) -> Csr:
    """Each rating less its bias estimate."""
    out, bounds = np.empty_like(ratings.values), part_bounds(ratings.indptr)
    spread(lambda a, b: _subtract(ratings, bounds[a], bounds[b], biases, out), len(bounds) - 1)
    return ratings.with_values(out)
