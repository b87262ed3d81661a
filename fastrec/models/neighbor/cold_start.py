"""BCF's two ways to serve a user who has attributes and few ratings, or none."""

from typing import Self

import numpy as np

from fastrec.core.baseline import Baseline
from fastrec.core.state import Part, fitted
from fastrec.mining import profiles
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import blas_limit
from fastrec_kernels.sparse.csr import Csr, as_rows, places_of
from fastrec_kernels.sparse.products import pair_dots, sparse_times_dense

_ITEM_SHRINKAGE = 100.0


def _has_value(leaves: Array, branches: Array) -> Array:
    """For each user and leaf, whether the user has any leaf of its branch."""
    _, starts, numbers = np.unique(branches, return_index=True, return_inverse=True)
    return np.logical_or.reduceat(leaves > 0, starts, axis=1)[:, numbers]


class AttributeEffects(Part):
    """The default: ridge regressions on the leaves move popularity and the bias estimate."""

    branches: Array = fitted("int32", "attribute leaves", indexes="branches")
    means: Array = fitted("float32", "attribute leaves")
    shares: Array = fitted("float32", "items")
    choice_slopes: Array = fitted("float32", "attribute leaves", "items")
    rating_slopes: Array = fitted("float32", "items", "attribute leaves")

    @classmethod
    def fit(cls, leaves: Array, branches: Array, ratings: Csr, likes: Csr, baseline: Baseline | None) -> Self:
        is_rated, has_value = ratings.degrees > 0, _has_value(leaves, branches)
        means = (leaves[is_rated].sum(axis=0) / np.maximum(has_value[is_rated].sum(axis=0), 1)).astype(np.float32)
        features, n_rated = (leaves - means) * has_value * is_rated[:, None], is_rated.sum()
        residuals = (baseline.residuals(ratings, baseline.users) if baseline else ratings).transposed()
        fans = (residuals if likes is ratings else likes.transposed()).with_ones()
        shares = (fans.degrees / n_rated).astype(np.float32)
        with blas_limit(1):
            choices = profiles.regress(features, fans, n_rated * float((shares * (1 - shares)).sum()))
            shifts = np.zeros_like(choices)
            if baseline:
                # A missing rating enters the regression as a residual of 0, which is then undone.
                shifts = profiles.regress(features, residuals, residuals.row_squares().sum())
                shifts *= n_rated / (residuals.degrees + _ITEM_SHRINKAGE)
                shifts += profiles.regress(
                    features, as_rows(baseline.users[None]), float(np.square(baseline.users).sum())
                )
        slopes = {"choice_slopes": np.ascontiguousarray(choices), "rating_slopes": np.ascontiguousarray(shifts.T)}
        return cls(branches=branches.astype(np.int32), means=means, shares=shares, **slopes)

    def features(self, leaves: Array) -> Array:
        """Leaves less their means. A branch with no known value stays 0, and so says nothing."""
        leaves = leaves[:, : len(self.means)]
        return (leaves - self.means) * _has_value(leaves, self.branches)

    def choices(self, leaves: Array) -> Array:
        """For each user and item, the share of such users who have the item."""
        return self.shares + sparse_times_dense(as_rows(self.features(leaves)), self.choice_slopes)

    def rating_shifts(self, leaves: Array, rows: Array, items: Array) -> Array:
        return pair_dots(self.features(leaves), self.rating_slopes, rows, items)


class CommunityMatch(Part):
    """As published: an item gets S_a × its rating in whichever of its communities best matches the user."""

    features: Array = fitted("float32", "featured communities", "leaves")
    means: Csr = fitted("csr", "featured communities", "items")
    votes: Csr = fitted("csr", "featured communities", "items")

    @classmethod
    def fit(cls, features: Array, users: Csr, items: Csr, ratings: Csr) -> Self:
        means, votes = np.empty((2, len(items.indices)))
        for community in range(items.n_rows):
            theirs, span = ratings.take_rows(users.row(community)[0]), slice(*items.indptr[community : community + 2])
            sums = np.bincount(theirs.indices, theirs.values, ratings.n_columns)[items.indices[span]]
            means[span] = sums / theirs.column_degrees[items.indices[span]]
            votes[span] = sums / theirs.n_rows
        return cls(features=features.astype(np.float32), means=items.with_values(means), votes=items.with_values(votes))

    def similarity(self, leaves: Array) -> Array:
        """S_a: the cosine of each community's features with each user's leaves, masked to those features."""
        return np.sqrt(np.einsum("ul,cl->uc", leaves, self.features) / np.maximum(self.features.sum(axis=1), 1))

    def estimates(self, leaves: Array, rows: Array, items: Array, as_votes: bool) -> Array:
        """NaN where the item lies in none of the communities."""
        values, similarity = self.votes if as_votes else self.means, self.similarity(leaves)
        asked = places_of(items, values.n_columns)
        best, estimates = np.full(len(rows), -1.0), np.full(len(rows), np.nan)
        for community in range(values.n_rows):
            own_items, own_values = values.row(community)
            pairs = asked.take_rows(own_items)
            match = similarity[rows[pairs.indices], community]
            better = match > best[pairs.indices]
            best[pairs.indices[better]] = match[better]
            estimates[pairs.indices[better]] = (match * np.repeat(own_values, pairs.degrees))[better]
        return estimates
