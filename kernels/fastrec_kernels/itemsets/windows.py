"""Overlapping time windows over each user's events."""

import numpy as np

from ..runtime.jit import Array, kernel


@kernel
def _slide(indptr: Array, times: Array, window: float, step: float, out: Array) -> int:
    """Count the windows that hold an event, and write those that fit. Empty stretches are jumped over."""
    count = 0
    for user in range(len(indptr) - 1):
        first, last, end, number = indptr[user], indptr[user], indptr[user + 1], -np.inf
        while first < end:
            number = max(number + 1, np.floor((times[first] - window) / step) + 1)
            while first < end and times[first] < number * step:
                first += 1
            while last < end and times[last] < number * step + window:
                last += 1
            if first < last:
                if count < len(out):
                    out[count, 0], out[count, 1] = first, last
                count += 1
    return count


def sliding_windows(indptr: Array, times: Array, window: float, step: float) -> Array:
    """Rows of (start, stop) in the events, which are sorted by user and then time.

    Windows begin at the multiples of ``step``, so a stray date moves no other window.
    """
    out = np.empty((_slide(indptr, times, window, step, np.empty((0, 2), np.int64)), 2), np.int64)
    _slide(indptr, times, window, step, out)
    return out
