"""BCF's two ways to serve a user who has attributes and few ratings, or none."""

from functools import cached_property

import numpy as np

from fastrec.mining import profiles
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.simd import pad_rows
from fastrec_kernels.runtime.threads import blas_limit
from fastrec_kernels.sparse.csr import Csr, as_rows, places_of
from fastrec_kernels.sparse.products import pair_dots, sparse_times_dense

_ITEM_SHRINKAGE = 100.0


class AttributeEffects:
    """The default: ridge regressions on the leaves move popularity and the bias estimate."""

    def __init__(self, leaves: Array, branches: Array, by_item: Csr, residuals: Csr, user_biases: Array) -> None:
        self.leaves, self.by_item, self.residuals, self.user_biases = leaves, by_item, residuals, user_biases
        self.branch_starts, self.branches = np.unique(branches, return_index=True, return_inverse=True)[1:]
        self.is_rated = residuals.degrees > 0
        self.shares = (by_item.degrees / self.is_rated.sum()).astype(np.float32)
        rated = leaves[self.is_rated]
        self.means = (rated.sum(axis=0) / np.maximum(self._has_value(rated).sum(axis=0), 1)).astype(np.float32)

    def _has_value(self, leaves: Array) -> Array:
        return np.logical_or.reduceat(leaves > 0, self.branch_starts, axis=1)[:, self.branches]

    def features(self, leaves: Array) -> Array:
        """Leaves less their means. A branch with no known value stays 0, and so says nothing."""
        leaves = leaves[:, : len(self.means)]
        return (leaves - self.means) * self._has_value(leaves)

    def _regress(self, targets: Csr, total_squares: float) -> Array:
        with blas_limit(1):
            return profiles.regress(self.features(self.leaves) * self.is_rated[:, None], targets, total_squares)

    @cached_property
    def choice_slopes(self) -> Array:
        variation = self.is_rated.sum() * float((self.shares * (1 - self.shares)).sum())
        return pad_rows(self._regress(self.by_item.with_ones(), variation))

    @cached_property
    def rating_slopes(self) -> Array:
        """Items by leaves. A missing rating enters the regression as a residual of 0, which is then undone."""
        slopes = self._regress(self.residuals.transposed(), self.residuals.row_norms().sum())
        slopes *= self.is_rated.sum() / (self.by_item.degrees + _ITEM_SHRINKAGE)
        level = self._regress(as_rows(self.user_biases[None]), float(np.square(self.user_biases).sum()))
        return pad_rows((slopes + level).T)

    def choices(self, leaves: Array) -> Array:
        """For each user and item, the share of such users who have the item."""
        return (
            self.shares + sparse_times_dense(as_rows(self.features(leaves)), self.choice_slopes)[:, : len(self.shares)]
        )

    def rating_shifts(self, leaves: Array, rows: Array, items: Array) -> Array:
        return pair_dots(pad_rows(self.features(leaves)), self.rating_slopes, rows, items)


class CommunityMatch:
    """As published: an item gets S_a × its rating in whichever of its communities best matches the user."""

    def __init__(self, features: Array, users: Csr, items: Csr, ratings: Csr) -> None:
        self.features, self.items = features.astype(np.float32), items
        self.means, self.votes = np.empty((2, len(items.indices)))
        for community in range(items.n_rows):
            theirs, span = ratings.take_rows(users.row(community)[0]), slice(*items.indptr[community : community + 2])
            sums = np.bincount(theirs.indices, theirs.values, ratings.n_columns)[items.indices[span]]
            self.means[span] = sums / theirs.column_degrees[items.indices[span]]
            self.votes[span] = sums / theirs.n_rows

    def similarity(self, leaves: Array) -> Array:
        """S_a: the cosine of each community's features with each user's leaves, masked to those features."""
        return np.sqrt(np.einsum("ul,cl->uc", leaves, self.features) / np.maximum(self.features.sum(axis=1), 1))

    def estimates(self, leaves: Array, rows: Array, items: Array, as_votes: bool) -> Array:
        """NaN where the item lies in none of the communities."""
        asked = places_of(items, self.items.n_columns)
        similarity, values = self.similarity(leaves), self.votes if as_votes else self.means
        best, estimates = np.full(len(rows), -1.0), np.full(len(rows), np.nan)
        for community in range(self.items.n_rows):
            span = slice(*self.items.indptr[community : community + 2])
            pairs = asked.take_rows(self.items.indices[span])
            match = similarity[rows[pairs.indices], community]
            better = match > best[pairs.indices]
            best[pairs.indices[better]] = match[better]
            estimates[pairs.indices[better]] = (match * np.repeat(values[span], pairs.degrees))[better]
        return estimates
