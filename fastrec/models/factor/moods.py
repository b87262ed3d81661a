"""How far above their usual a user rated within one day, ten minutes, or second."""

from typing import Self

import numpy as np

from fastrec.core.model import Update
from fastrec.core.state import Part, fitted
from fastrec.data.times import to_seconds
from fastrec.models.factor.sampler import Periods
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr

_SECONDS = (86_400, 600, 1)
_TIME_BITS = 32  # a period is known by the last bits of its number, which repeat after 136 years of seconds


def _keys(users: Array, seconds: Array, length: int) -> Array:
    return users.astype(np.int64) << _TIME_BITS | (seconds // length).astype(np.int64) % 2**_TIME_BITS


def periods_of(users: Array, seconds: Array) -> list[Periods]:
    """For ratings in order of user and time."""
    changes = (np.flatnonzero(np.diff(_keys(users, seconds, length))) + 1 for length in _SECONDS)
    return [Periods(np.concatenate([[0], starts, [len(users)]]), users) for starts in changes]


class Moods(Part):
    """``times`` are rising keys of a user and a period, for one length of period after the other.
    ``seconds`` has each rating's moment, for sampling anew."""

    seconds: Array = fitted("float64", "entries of ratings_")
    counts: Array = fitted("int64", len(_SECONDS))
    times: Array = fitted("int64", "moods")
    biases: Array = fitted("float32", "moods")

    @classmethod
    def of(cls, seconds: Array, order: Array, periods: list[Periods], unit: float) -> Self:
        keys = [
            _keys(p.users, seconds[order[p.starts[:-1]]], length) for p, length in zip(periods, _SECONDS, strict=True)
        ]
        orders = [np.argsort(each, kind="stable") for each in keys]
        return cls(
            seconds=seconds,
            counts=np.array([len(each) for each in keys]),
            times=np.concatenate([each[order] for each, order in zip(keys, orders, strict=True)]),
            biases=np.concatenate([p.sums[order] for p, order in zip(periods, orders, strict=True)]) * np.float32(unit),
        )

    def updated(self, old: Csr, update: Update, ratings: Csr) -> Self:
        """For the ``old`` ratings and an update's. Ratings that come without a time follow all others."""
        new, times = update.new.matrix, update.new.times
        added = old.places(new.row_of_entries, new.indices) < 0
        places = ratings.places(new.row_of_entries, new.indices)
        seconds = np.insert(self.seconds, places[added] - np.arange(added.sum()), 0)
        seconds[places] = self.seconds.max() + _SECONDS[0] if times is None else to_seconds(times)
        keys = update.users[self.times >> _TIME_BITS].astype(np.int64) << _TIME_BITS | self.times % 2**_TIME_BITS
        return type(self)(seconds=seconds, counts=self.counts, times=keys, biases=self.biases)

    def check(self) -> None:
        if self.counts.min() < 1 or self.counts.sum() != len(self.biases):
            raise ValueError("the periods do not match their counts")

    def at(self, users: Array, seconds: Array) -> Array:
        """A period in which the user rated nothing adds 0."""
        found, cuts = np.zeros(len(users)), np.cumsum(self.counts)[:-1]
        for length, keys, biases in zip(_SECONDS, np.split(self.times, cuts), np.split(self.biases, cuts), strict=True):
            wanted = _keys(users, seconds, length)
            places = keys.searchsorted(wanted).clip(max=len(keys) - 1)
            found += biases[places] * (keys[places] == wanted)
        return found
