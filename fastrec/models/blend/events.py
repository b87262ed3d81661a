"""Each user's likes in the order that they happened, and the ways to hide some of them."""

from typing import Literal, Self

import numpy as np

from fastrec.core.state import Part, fitted
from fastrec.data.ratings import Ratings
from fastrec.data.times import to_seconds
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, group, offsets, stretches
from fastrec_kernels.sparse.events import order_by_time

Holdout = Literal["random", "last", "last-basket", "time"]

_RANDOM_SHARE, _LAST_PERIOD_SHARE = 0.2, 0.1
_STRAY_DATES = 0.001  # the share of events that may be dated in the future
_SAMPLE = 200_000


class Events(Part):
    """``seconds`` is empty if there are no times."""

    lengths: Array = fitted("int64", "users")
    items: Array = fitted("int32", "events", indexes="items")
    seconds: Array = fitted("float64", "timed events")

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        history = ratings.history()
        seconds = np.empty(0) if history.times is None else to_seconds(history.times)
        return cls(lengths=np.diff(history.indptr), items=history.items, seconds=seconds)

    @derived
    def indptr(self) -> Array:
        return offsets(self.lengths)

    @property
    def users(self) -> Array:
        return np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)

    @property
    def has_order(self) -> bool:
        return len(self.seconds) > 0

    @derived
    def has_clock(self) -> bool:
        """Whether times compare between users. Places in a sequence do not: most users start at the same one."""
        if not self.has_order:
            return False
        firsts = self.seconds[self.indptr[:-1][self.lengths > 0]]
        return bool(np.mean(firsts == firsts.min()) < 0.5)

    def _moment(self, share_after: float) -> float:
        return float(np.quantile(self.seconds[:: 1 + len(self.seconds) // _SAMPLE], 1 - share_after, method="higher"))

    @derived
    def now(self) -> float:
        return self._moment(_STRAY_DATES)

    @derived
    def period(self) -> float:
        """How long the last tenth of the events took: the unit of everything that decays."""
        cutoff = self._moment(_LAST_PERIOD_SHARE)
        return self.now - cutoff or self.now - float(self.seconds.max(where=self.seconds < cutoff, initial=0)) or 1.0

    def _at(self, lengths: Array, places: Array) -> Self:
        seconds = self.seconds[places] if self.has_order else self.seconds
        return type(self)(lengths=lengths, items=self.items[places], seconds=seconds)

    def keep(self, mask: Array) -> Self:
        return self._at(self.lengths - np.bincount(self.users[~mask], minlength=len(self.lengths)), mask)

    def among(self, likes: Csr) -> Self:
        return self.keep(likes.places(self.users, self.items) >= 0)

    def of_users(self, users: Array) -> Self:
        return self._at(self.lengths[users], stretches(self.indptr[users], self.indptr[users + 1])[1])

    def followed_by(self, new: "Events", users: Array, items: Array) -> Self:
        """These events at their new places among ``new``'s users and items. Those without a time happen now."""
        indptr, order = group(np.append(users[self.users], new.users), len(new.lengths))
        seconds = self.seconds
        if self.has_order:
            # Places in a sequence start again in each batch.
            is_dated = new.has_order and (self.has_clock or new.seconds.min() != seconds.min())
            seconds = np.append(seconds, new.seconds if is_dated else np.full(len(new.items), seconds.max()))
            order = order[order_by_time(indptr, seconds[order], None)]
        both = type(self)(lengths=None, items=np.append(items[self.items], new.items), seconds=seconds)
        return both._at(np.diff(indptr), order)

    def hidden(self, holdout: Holdout, max_users: int, rng: np.random.Generator) -> Array:
        """A mask of the events to learn from. But for the last period, they are those of some users only."""
        if holdout == "time":
            return (self.seconds >= self._moment(_LAST_PERIOD_SHARE)) & (self.seconds > self.seconds.min())
        eligible = np.flatnonzero(self.lengths > 1)
        chosen = np.sort(rng.permutation(eligible)[:max_users])
        starts, stops = self.indptr[chosen], self.indptr[chosen + 1]
        places, lengths, mask = stretches(starts, stops)[1], stops - starts, np.zeros(len(self.items), bool)
        if holdout == "last":
            mask[stops - 1] = True
        elif holdout == "last-basket":
            last = np.where(self.seconds[starts] < self.seconds[stops - 1], self.seconds[stops - 1], np.inf)
            mask[places] = self.seconds[places] == np.repeat(last, lengths)
        else:
            pairs, of_events = np.unique(np.repeat(chosen, lengths) << 32 | self.items[places], return_inverse=True)
            mask[places] = (rng.random(len(pairs)) < _RANDOM_SHARE)[of_events]
        return mask
