"""What a model lists from, and what may not be listed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrec.core.feedback import Feedback
from fastrec.core.labels import Labels, caps_for, titles_of
from fastrec.data.ids import Ids
from fastrec_kernels.factor.dense import unit_rows
from fastrec_kernels.factor.svd import right_vectors
from fastrec_kernels.ranking.caps import Caps
from fastrec_kernels.ranking.scores import Filters, Panels, Signed, Stretches, Votes, no_penalty, only_positive
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.cooccurrence import Product
from fastrec_kernels.similarity.scatter import plus_row
from fastrec_kernels.sparse.csr import Csr, empty_csr

_N_HITS = 128
_N_TASTES, _N_ROUNDS = 32, 4


class Catalog:
    """The ``targets``, which are items or tags, and what the ``known`` entries of the ``users`` say about them."""

    def __init__(
        self, users: Ids, targets: Ids, known: Csr, dislikes: bool = False, labels: Labels | None = None
    ) -> None:
        self.users, self.targets, self.known, self.dislikes = users, targets, known, dislikes
        self.labels = labels
        self._titles: dict[bool | str, Any] = {}
        self._caps: dict[str, Caps] = {}

    def __len__(self) -> int:
        return len(self.targets.values)

    def carry_on(self, earlier: "Catalog", targets: Array, added: Csr) -> None:
        """Spare two passes over the entries, which are the earlier ones, now at these targets, and those added."""
        extremes = np.append(added.values, [earlier.feedback.low, earlier.feedback.high])
        self.feedback, self.counts = Feedback(self.known.values, self.dislikes, extremes), added.column_degrees
        self.counts[targets] += earlier.counts

    @derived
    def feedback(self) -> Feedback:
        return Feedback(self.known.values, self.dislikes)

    @derived
    def seen(self) -> Csr:
        return self.feedback.seen(self.known)

    @derived
    def likes(self) -> Csr:
        return self.feedback.likes(self.known)

    @derived
    def counts(self) -> Array:
        """How many entries each target has."""
        return self.known.column_degrees

    @derived
    def popularity(self) -> Array:
        """How many users like each target."""
        return self.counts if self.likes is self.known else self.likes.column_degrees

    # Scores that fall back on popularity.

    @derived
    def _by_popularity(self) -> Array:
        return np.argsort(-self.popularity, kind="stable").astype(np.int32)

    @derived
    def _popularity_scores(self) -> Array:
        return self.popularity.astype(np.float32)

    @derived
    def zeros(self) -> Array:
        return np.zeros(len(self), np.float32)

    def popular(self, rows: Array) -> Votes:
        """Each target's number of users, for every row."""
        return Votes(empty_csr(len(rows), len(self)), self._by_popularity, self._popularity_scores)

    def votes(self, scores: Array | Csr | Panels) -> Votes:
        """Scores that count where positive, followed by the popular targets at a score of 0."""
        return Votes(scores, self._by_popularity, self.zeros)

    def signed(self, scores: Array | Csr | Panels) -> Signed:
        """Scores of either sign. Where nothing speaks for or against targets, the popular come first."""
        return Signed(scores, self._popularity_scores)

    @derived
    def _hits(self) -> tuple[Array, Array]:
        """The most popular targets, and the share of users who have each. The others' are too small to matter."""
        hits = np.sort(self._by_popularity[:_N_HITS])
        return hits, self._popularity_scores[hits] / np.float32(len(self.users))

    def with_prior(self, votes: Array | Csr, weights: Array) -> Array | Csr:
        """Each row's votes plus its weight × the share of users who have a target."""
        return plus_row(votes, weights.astype(np.float32), *self._hits) if weights.any() else votes

    def prior_of(self, target: int) -> float:
        hits, shares = self._hits
        return float(shares[hits == target].sum())

    # Filters.

    @derived
    def _usual_penalty(self) -> Array:
        """A target that nobody has, and that is known by its attributes alone, is ranked only on request."""
        penalty = no_penalty(len(self))
        penalty[np.flatnonzero(self.counts == 0)] = -np.inf
        return penalty

    def penalty(self, allowed: Any = None, excluded: Any = None) -> Array:
        """-inf for each target that nobody may get, and 0 for the others."""
        if allowed is None and excluded is None:
            return self._usual_penalty
        penalty = self._usual_penalty.copy()
        if allowed is not None:
            positions = self.targets.positions(allowed)
            penalty[:] = -np.inf
            penalty[positions[positions >= 0]] = 0
        if excluded is not None:
            positions = self.targets.positions(excluded)
            penalty[positions[positions >= 0]] = -np.inf
        return penalty

    @derived
    def seen_or_nothing(self) -> Csr:
        """``seen`` with an empty row after the last, for those who are unknown."""
        return self.seen.with_empty_row()

    def filters(self, users: Array, exclude_seen: bool) -> Filters:
        is_plain = exclude_seen and len(users) == 1 and users.item() >= 0
        rows = users if is_plain else np.where((users >= 0) & exclude_seen, users, np.int32(len(self.users)))
        return Filters(self.seen_or_nothing, rows, self._usual_penalty)

    # Titles, caps and likeness.

    def titles(self, which: bool | str) -> Any:
        if which not in self._titles:
            self._titles[which] = titles_of(self.labels, self.targets, which)
        return self._titles[which]

    def caps(self, max_per: Mapping[str, Any]) -> Caps:
        if (key := repr(max_per)) not in self._caps:
            self._caps[key] = caps_for(self.labels, self.targets, max_per)
        return self._caps[key]

    @derived
    def _unit_users(self) -> Csr:
        return self.likes.with_unit_ones()

    @derived
    def _to_users(self) -> Product:
        return Product(self._unit_users, typical=self.likes)

    def user_cosines(self, users: Array) -> Stretches:
        """How much of what some users like each other user likes too."""
        rows = self._unit_users.take_rows(users)
        return Stretches(lambda *span: only_positive(self._to_users(rows.slice_rows(*span))), self._to_users.block_size)

    @derived
    def directions(self) -> Array:
        """A unit vector for each target, along the leading tastes. Those with the same users have the same one."""
        weights = (np.maximum(self.popularity, 1) ** -0.5).astype(np.float32)
        rows = self._unit_users.with_values(self._unit_users.values * weights[self.likes.indices])
        squares, vectors = right_vectors(rows, rows.transposed(), _N_TASTES, _N_ROUNDS, np.random.default_rng(0))
        return unit_rows(vectors * np.sqrt(squares).astype(np.float32))
