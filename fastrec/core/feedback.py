"""What values say for lists: which are likes, which dislikes, and which no interaction at all."""

import numpy as np

from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr

_SAMPLE = 100_000
_UPPER_HALF_OF_A_SCALE = 0.1  # fewer values than this above the middle are counts, which have no middle


def _from(rows: Csr, lowest: float) -> Csr:
    return rows if lowest == -np.inf else rows.keep(rows.values >= lowest)


class Feedback:
    """A negative value is a dislike, and where there are only 0 and 1, a 0 is nothing.

    With ``dislikes`` off, or where no value is a like, every value counts as one. ``extremes`` are fewer
    values that include the lowest and the highest.
    """

    def __init__(self, values: Array, dislikes: bool = True, extremes: Array | None = None) -> None:
        self.values, self.dislikes = values, dislikes
        extremes = values if extremes is None else extremes
        self.low, self.high = float(extremes.min()), float(extremes.max())
        self.is_binary = (self.low, self.high) in ((0, 1), (1, 1)) and (self.low == 1 or not (values % 1).any())
        has_zeros = dislikes and self.is_binary and self.low == 0
        self.lowest_seen = 1.0 if has_zeros else -np.inf
        self.lowest_like = 0.0 if dislikes and self.low < 0 <= self.high else self.lowest_seen

    def seen(self, rows: Csr) -> Csr:
        return _from(rows, self.lowest_seen)

    def likes(self, rows: Csr) -> Csr:
        return _from(rows, self.lowest_like)

    # A new user's history.

    @derived
    def _sample(self) -> Array:
        return self.values[:: 1 + len(self.values) // _SAMPLE]

    @derived
    def typical_like(self) -> float:
        """The rating that stands for a listed item: the typical one among those above the median."""
        above = self._sample[self._sample > np.median(self._sample)]
        return float(np.median(above)) if len(above) else self.high

    @derived
    def _lowest_new_like(self) -> float:
        middle = (self.low + self.high) / 2
        if self.is_binary:
            return float(np.finfo(np.float32).tiny)
        is_scale = self.low < self.high and np.mean(self._sample >= middle) >= _UPPER_HALF_OF_A_SCALE
        return max(middle, self.lowest_like) if is_scale else min(0.0, self.high)

    def newcomers_seen(self, history: Csr) -> Csr:
        return history.keep(history.values != 0) if self.dislikes and self.is_binary else history

    def newcomers_likes(self, history: Csr) -> Csr:
        """Here a rating below the middle of the scale is a dislike too."""
        return _from(history, self._lowest_new_like) if self.dislikes else history
