"""Whether a claim holds, judged from a 95% interval."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastrec.evaluation.intervals import Interval

UNTESTED = "cannot be tested"
SHORTEST_SECONDS = 0.1  # a shorter run shows fixed costs and noise, and not the method


class Finding(NamedTuple):
    """What was measured, and the range in which the claim puts it."""

    interval: Interval
    low: float = 0.0
    high: float = np.inf
    format: str = "+.4f"
    remark: str = ""

    @property
    def verdict(self) -> str:
        if self.low < self.interval.low and self.interval.high < self.high:
            return "holds"
        return "fails" if self.interval.high <= self.low or self.high <= self.interval.low else "inconclusive"

    def __str__(self) -> str:
        estimate, low, high = (format(value, self.format) for value in self.interval)
        return f"{self.verdict}: {estimate}" + f" ({low} to {high})" * (self.interval.radius > 0) + self.remark


def exactly(value: float) -> Interval:
    return Interval(value, value, value)


def least_of(intervals: Iterable[Interval]) -> Interval:
    """For a claim that must hold in every one of several cases."""
    return Interval(*np.min(list(intervals), axis=0).tolist())
