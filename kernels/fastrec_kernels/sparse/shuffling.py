"""NumPy's shuffle, draw for draw, without its call for each draw and its copy for each swap."""

import numpy as np

from ..runtime.jit import Array, kernel

_DRAWS = 1 << 16
_LEFT_TO_NUMPY = 1 << 13


@kernel
def _swap(values: Array, last: int, bits: int, draws: Array) -> int:
    """Fisher and Yates's steps, from ``last`` down. A draw is cut to ``bits``, and passed over if still too large."""
    for draw in draws:
        bits >>= last <= bits >> 1
        drawn = int(draw) & bits
        one, other = np.uint64(last), np.uint64(min(drawn, last))
        values[one], values[other] = values[other], values[one]
        last -= drawn <= last
    return last


def shuffle(rng: np.random.Generator, values: Array) -> None:
    """Leaves both the values and the generator as ``rng.shuffle(values)`` would."""
    last = len(values) - 1
    while last > _LEFT_TO_NUMPY:
        draws = rng.integers(2**32, size=min(_DRAWS, last // 2), dtype=np.uint32)
        last = _swap(values, last, (1 << last.bit_length()) - 1, draws)
    rng.shuffle(values[: last + 1])
