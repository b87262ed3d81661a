"""What a model lists from, and what may not be listed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrec.core.feedback import Feedback
from fastrec.core.source import remembered
from fastrec.data.columns import as_frame, pick_columns
from fastrec.data.ids import Ids
from fastrec.data.interactions import Interactions
from fastrec_kernels.ranking.scores import Filters, Panels, Signed, Votes, no_penalty
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.scatter import plus_row
from fastrec_kernels.sparse.csr import Csr, empty_csr, sort_pairs

_N_HITS = 128


class Catalog:
    """The ``targets``, which are items or tags, and what the ``known`` entries of the ``users`` say about them."""

    def __init__(self, users: Ids, targets: Ids, known: Csr, dislikes: bool = False) -> None:
        self.users, self.targets, self.known, self.dislikes = users, targets, known, dislikes

    def __len__(self) -> int:
        return len(self.targets)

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
        rows = np.where((users >= 0) & exclude_seen, users, np.int32(len(self.users)))
        return Filters(self.seen_or_nothing, rows, self._usual_penalty)

    def without_pairs(self, filters: Filters, asked: Any, pairs: Any, names: Mapping[str, Any]) -> Filters:
        """Filters for the users ``asked``, by id, that also bar a table's pairs."""
        noun = self.targets.noun
        pairs = pairs.to_frame() if isinstance(pairs, Interactions) else pairs
        if not len(asked) or not len(pairs):
            return filters
        columns = pick_columns(pairs := as_frame(pairs), remembered(pairs, names, "user", noun))
        distinct, rows = Ids.encode(asked, "user")
        seen_rows = np.empty(len(distinct), np.int32)
        seen_rows[rows] = filters.rows
        seen = filters.seen.take_rows(seen_rows)
        users, targets = distinct.positions(columns["user"]), self.targets.positions(columns[noun])
        known = (users >= 0) & (targets >= 0)
        users, targets = np.append(seen.row_of_entries, users[known]), np.append(seen.indices, targets[known])
        indptr, targets, _ = sort_pairs(users, targets, len(distinct), seen.n_columns)
        return filters._replace(seen=seen._replace(indptr=indptr, indices=targets), rows=rows)
