"""Users as signals see them: their items, weighed in several ways, which are called views."""

from typing import NamedTuple

import numpy as np

from fastrec.models.blend.events import Events
from fastrec.models.descriptions import ItemDescriptions, UserDescriptions
from fastrec_kernels.ranking.scores import BARRED, Filters, no_penalty
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, count_pairs, places_among

# How fast an event fades with each later one of its user.
STEP_RATES = {"last": np.inf, "latest few": 1 / 2, "recent": 1 / 10}
# Half-lives, in periods.
HALF_LIVES = {"short": 1 / 8, "medium": 1 / 2, "long": 2.0}
_NEGLIGIBLE = 0.01


class Traits(NamedTuple):
    """What the data has. They are decided once, so that hiding some of it changes no feature."""

    has_order: bool
    period: float  # 0 without a clock
    has_repeats: bool
    has_opinions: bool

    @property
    def views(self) -> list[str]:
        return ["all", "rare", *(STEP_RATES if self.has_order else ()), *["opinion"] * self.has_opinions]


class Histories:
    """Some users' ``seen`` items, with an array of weights over those entries for each view, and their ``words``."""

    def __init__(self, seen: Csr, views: dict[str, Array], words: Csr | None) -> None:
        self.seen, self.views, self.words = seen, views, words
        self.whole: Histories | None = None  # the one user whose items these rows are, if so
        self.shared: dict[object, Array] = {}  # what a signal computes once, for its proposals and its features

    def __len__(self) -> int:
        return self.seen.n_rows

    @derived
    def n_likes(self) -> Array:
        return self.seen.with_values(self.views["all"]).row_sums()

    def weights(self, views: list[str]) -> Array:
        return np.stack([self.views[view] for view in views], axis=1)

    def rows(self, view: str) -> Csr:
        weights = self.views[view]
        return self.seen.with_values(weights) if weights.all() else self.seen.with_values(weights).keep(weights != 0)

    def places(self, candidates: Array) -> Array:
        return places_among(self.seen, candidates)

    def unseen(self, penalty: Array) -> Filters:
        return Filters(self.seen, np.arange(len(self), dtype=np.int32), penalty)

    def item_by_item(self) -> "Histories":
        """A row for each entry. The rows' signals add up to those of the whole."""
        singles = Histories(self.seen._replace(indptr=np.arange(len(self.seen.indices) + 1)), self.views, None)
        singles.whole = self
        return singles

    def forgotten(self) -> "Histories":
        """The same users as newcomers, though what they have stays out of their lists."""
        return Histories(self.seen, {view: np.zeros_like(weights) for view, weights in self.views.items()}, self.words)


class Evidence:
    """All that signals learn from. ``events`` are the likes; the other entries of ``seen`` are dislikes."""

    def __init__(
        self,
        traits: Traits,
        seen: Csr,
        likes: Csr,
        events: Events | None,
        descriptions: tuple[UserDescriptions | None, ItemDescriptions | None],
    ) -> None:
        self.traits, self.seen, self.likes, self._events = traits, seen, likes, events
        self.user_words, self.item_words = descriptions

    @derived
    def events(self) -> Events:
        return self._events or Events(lengths=self.likes.degrees, items=self.likes.indices, seconds=np.empty(0))

    def check(self) -> None:
        """Raise unless the events are those of the likes, and have what the traits say."""
        events = self.events
        counts_agree = events.lengths.sum(dtype=float) == len(events.items) and events.lengths.min() >= 0
        if not counts_agree or len(events.seconds) != len(events.items) * self.traits.has_order:
            raise ValueError("the events do not match the users")
        if self.traits.period < 0 or (self.likes.places(events.users, events.items) < 0).any():
            raise ValueError("the events do not match the ratings")

    @derived
    def popularity(self) -> Array:
        return self.likes.column_degrees

    @derived
    def rarity(self) -> Array:
        return (np.maximum(self.popularity, 1) ** -0.5).astype(np.float32)

    @derived
    def penalty(self) -> Array:
        """Bars the items that nobody likes."""
        penalty = no_penalty(len(self.popularity))
        penalty[np.flatnonzero(self.popularity == 0)] = BARRED
        return penalty

    def sample(self, size: int) -> Array:
        """So many liked items, evenly spread, and padded with -1."""
        items = np.flatnonzero(self.popularity).astype(np.int32)
        items = items[:: 1 + len(items) // size]
        return np.pad(items, (0, size - len(items)), constant_values=-1)

    @derived
    def normalized(self) -> tuple[Csr, Csr]:
        """Du^-½ X Di^-½, by user and by item."""
        degrees = self.likes.degrees
        by_user = self.likes.with_values(
            np.repeat((np.maximum(degrees, 1) ** -0.5).astype(np.float32), degrees) * self.rarity[self.likes.indices]
        )
        return by_user, by_user.transposed()

    @derived
    def item_contexts(self) -> Array:
        """Each item's log popularity, around that of the average like's item. The 0 at the end is for padding."""
        logs = np.log1p(self.popularity)
        return np.append((logs - np.average(logs, weights=self.popularity + 1e-9)) / 2, 0).astype(np.float32)

    @derived
    def _typical_log_degree(self) -> float:
        return float(np.average(np.log1p(self.likes.degrees), weights=(self.likes.degrees > 0) + 1e-9))

    def user_contexts(self, users: Histories) -> Array:
        contexts = np.where(users.n_likes > 0, np.log1p(users.n_likes) - self._typical_log_degree, 0)
        return (contexts.clip(-3, 3) / 2).astype(np.float32)

    def without(self, hidden: Array) -> tuple["Evidence", Csr]:
        """What is left when a mask of events is hidden, and the pairs of those events."""
        events, shape = self.events, (self.likes.n_rows, self.likes.n_columns)
        left, targets = events.keep(~hidden), count_pairs(events.users[hidden], events.items[hidden], *shape)
        users, items = targets.row_of_entries, targets.indices
        if self.traits.has_repeats:
            is_gone = count_pairs(left.users, left.items, *shape).places(users, items) < 0
            users, items = users[is_gone], items[is_gone]
        likes = _less(self.likes, users, items)
        seen = likes if self.seen is self.likes else _less(self.seen, users, items)
        return Evidence(self.traits, seen, likes, left, (self.user_words, self.item_words)), targets

    def of_users(self, users: Array) -> Histories:
        words = self.user_words.vectors.take_rows(users) if self.user_words else None
        return self.histories(self.seen.take_rows(users), self.events.of_users(users), words)

    def histories(self, seen: Csr, events: Events, words: Csr | None) -> Histories:
        """The views of anyone's events. Those without times count as evenly spread over the last period."""
        users, traits = events.users, self.traits
        places = seen.places(users, events.items)

        def summed(weights: Array | None = None) -> Array:
            return np.bincount(places, weights, len(seen.indices)).astype(np.float32)

        counts, steps = summed(), events.indptr[1:][users] - 1 - np.arange(len(users))
        views = {"all": (liked := np.minimum(counts, np.float32(1))), "rare": liked * self.rarity[seen.indices]}
        for view, rate in STEP_RATES.items() if traits.has_order else ():
            faded = np.exp(-rate) ** np.minimum(steps, 100)
            views[view] = summed(faded * (faded > _NEGLIGIBLE))
        if traits.has_opinions:
            above_mean = np.sign(seen.values - np.repeat(seen.row_means(), seen.degrees).astype(np.float32))
            views["opinion"] = np.where(counts > 0, above_mean, np.float32(-1))
        if traits.has_repeats:
            returns = events.lengths / np.maximum(seen.with_values(liked).row_sums(), 1) - 1
            views |= {"count": counts, "returns": np.repeat(returns.astype(np.float32), seen.degrees)}
        if traits.has_repeats and traits.period:
            ages = self.ages(events) if events.has_order else steps / events.lengths[users]
            views |= {view: summed(np.exp2(-ages / life)) for view, life in HALF_LIVES.items()}
        return Histories(seen, views, words)

    def ages(self, events: Events) -> Array:
        return (self.events.now - events.seconds).clip(0) / self.traits.period


def _less(pairs: Csr, users: Array, items: Array) -> Csr:
    is_kept = np.ones(len(pairs.indices), bool)
    is_kept[pairs.places(users, items)] = False
    return pairs.keep(is_kept)
