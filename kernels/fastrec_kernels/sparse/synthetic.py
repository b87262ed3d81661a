"""Draws the items of each user in synthetic data."""

import numpy as np

from ..runtime.draws import draw_fraction, scramble
from ..runtime.jit import Array, kernel
from .csr import entries, search

_MISSES_BEFORE_SCAN = 30


@kernel
def draw_items(
    indptr: Array, groups: Array, cumulative: Array, first: int, last: int, seed: int, owners: Array, out: Array
) -> None:
    """Give each user distinct items, drawn in turn from the distributions of the user's groups."""
    n_items = cumulative.shape[1]
    for user in range(first, last):
        counter = scramble(seed + user)
        for entry in entries(indptr, user):
            weights, item = cumulative[groups[user, entry % groups.shape[1]]], 0
            for _ in range(_MISSES_BEFORE_SCAN):
                counter += 1
                item = search(weights, 0, n_items - 1, np.float32(draw_fraction(counter)))
                if owners[item] != user:
                    break
            while owners[item] == user:  # the user has nearly every likely item
                item = (item + 1) % n_items
            owners[item] = user
            out[entry] = item
