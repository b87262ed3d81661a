"""From integer ids to positions, by table."""

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.threads import spread

_CHUNK = 1 << 18


@kernel
def _mark(ids: Array, low: int, present: Array) -> None:
    for value in ids:
        if not present[np.uint64(value - low)]:  # reading first keeps threads from fighting over lines
            present[np.uint64(value - low)] = True


@kernel
def _look_up(ids: Array, low: int, table: Array, out: Array) -> None:
    for index in range(len(ids)):
        offset = np.uint64(ids[index] - low)
        out[index] = table[offset] if offset < np.uint64(len(table)) else -1


def look_up(ids: Array, low: int, table: Array) -> Array:
    """``table[id - low]`` for int64 ids, and -1 outside the table."""
    out = np.empty(len(ids), np.int32)
    spread(lambda a, b: _look_up(ids[a:b], low, table, out[a:b]), len(ids), _CHUNK)
    return out


def rank_dense(ids: Array, low: int, high: int) -> tuple[Array, Array]:
    """The distinct ids, sorted, and each id's place among them, for a range narrow enough to tabulate."""
    present = np.zeros(high - low + 1, np.bool_)
    spread(lambda a, b: _mark(ids[a:b], low, present), len(ids), _CHUNK)
    return np.flatnonzero(present) + low, look_up(ids, low, np.cumsum(present, dtype=np.int32) - 1)


def frozen(array: Array) -> Array:
    """A read-only int64 view or copy. Callers' arrays may be either, and each would compile anew."""
    view = np.ascontiguousarray(array, np.int64).view()
    view.flags.writeable = False
    return view
