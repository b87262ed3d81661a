"""When each event happened, and in which row of its table, within the eight bytes of a plain time."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastrec.data.times import as_dates
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import spread
from fastrec_kernels.sparse.csr import take, writable
from fastrec_kernels.sparse.events import has_ties, order_by_time

_CHUNK = 1 << 16
_STEPS = (1, 10**3, 10**6, 10**9)  # whole seconds are often kept in finer units


@dataclass(frozen=True)
class Timeline:
    """Times as ``origin + step * ticks``. Whole seconds fit ticks of four bytes, which leaves four for ``rows``.

    ``rows`` order a user's events of equal time. It is None where their stored order does that.
    """

    ticks: Array
    dtype: Any
    origin: int | float = 0
    step: int = 1
    rows: Array | None = None

    @classmethod
    def plain(cls, times: Array) -> Self:
        """The times as they are, without a copy."""
        return cls(writable(_as_numbers(times)), times.dtype)

    @classmethod
    def packed(cls, times: Array) -> Self:
        """A copy of the times, in four bytes each if that loses nothing."""
        numbers = _as_numbers(times)
        origin, last = numbers.min().item(), numbers.max().item()
        step = next((step for step in _STEPS if last - origin < step * 2**32), 0)
        ticks = np.empty(len(numbers), np.uint32)

        def is_exact(start: int, stop: int) -> bool:
            ticks[start:stop] = steps = (numbers[start:stop] - origin) // step
            return bool((steps * step + origin == numbers[start:stop]).all())

        if step and is_exact(0, 100) and all(spread(is_exact, len(numbers), _CHUNK)):
            return cls(ticks, times.dtype, origin, step)
        return cls.plain(times.copy())

    def times(self, places: Array | None = None) -> Array:
        """The times, or those at some places, in their own type. Only packed or picked ones are a copy."""
        numbers = self.ticks if places is None else take(self.ticks, places)
        if numbers.dtype == np.uint32:
            numbers = numbers * (np.float64 if self.dtype.kind == "f" else np.int64)(self.step)
            numbers += self.origin
        return numbers.view(self.dtype)

    def keep(self, mask: Array) -> Self:
        kept = np.flatnonzero(mask)  # several times quicker than a scattered mask
        return replace(self, ticks=self.ticks.take(kept), rows=None if self.rows is None else self.rows.take(kept))

    def arranged(self, indptr: Array, order: Array) -> Self:
        """The times of a table, after ``order`` has sorted its rows by user."""
        return replace(self, ticks=take(self.ticks, order))._with_rows(indptr, order)

    def inserted(self, indptr: Array, places: Array, new: "Timeline") -> Self:
        """With newer rows' times before these places. ``indptr`` describes the result."""
        parts = [self.times(), new.times()]
        if (self.dtype.kind == "M") != (new.dtype.kind == "M"):
            parts = [as_dates(part) for part in parts]
        times = np.insert(parts[0].astype(np.result_type(*parts), copy=False), places, parts[1])
        old_rows, new_rows = (
            np.arange(len(part.ticks), dtype=np.int32) if part.rows is None else part.rows for part in (self, new)
        )
        new_rows = old_rows.max() + 1 + np.unique(new_rows, return_inverse=True)[1]
        return self.packed(times)._with_rows(indptr, np.insert(old_rows, places, new_rows))

    def _with_rows(self, indptr: Array, rows: Array) -> Self:
        is_needless = self.ticks.dtype != np.uint32 and not has_ties(indptr, self.ticks)
        return self if is_needless else replace(self, rows=rows)

    def order(self, indptr: Array) -> Array:
        """The places of each user's events, by time and then by row."""
        return order_by_time(indptr, self.ticks, self.rows)


def _as_numbers(times: Array) -> Array:
    return times.view(np.int64) if times.dtype.kind == "M" else times
