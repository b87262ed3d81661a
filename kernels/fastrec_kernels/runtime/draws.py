"""Random numbers as a pure function of a counter (SplitMix64), so no thread has a state of its own."""

import numpy as np

from .jit import kernel


@kernel(inline=True)
def scramble(counter: int) -> np.int64:
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))


@kernel(inline=True)
def draw_below(counter: int, bound: int) -> int:
    """An integer in [0, bound), for a bound under 2³¹."""
    return ((scramble(counter) & 0xFFFFFFFF) * bound) >> 32


@kernel(inline=True)
def draw_fraction(counter: int) -> float:
    """A float in [0, 1)."""
    return (scramble(counter) & (2**53 - 1)) * 2.0**-53
