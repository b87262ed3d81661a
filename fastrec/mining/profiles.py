"""What attributes say about users: liked categories, a community's features, and their effect on items."""

from typing import Any

import numpy as np
import pandas as pd

from fastrec._messages import Message, Option
from fastrec.data import attributes
from fastrec.data.ratings import Ratings
from fastrec_kernels.runtime.forks import imported
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr
from fastrec_kernels.sparse.products import sparse_times_dense

LIKES = "likes"
_LIKE_RATIO, _MIN_LIKED_ITEMS = 1.25, 2
_SIGNIFICANCE = 0.05
_RIDGE_STRENGTHS = np.append(np.geomspace(1, 1e6, 25), np.inf)


def liked_categories(ratings: Ratings) -> tuple[list[str], Array]:
    """The item categories, such as genres, and which of them each user likes.

    A user likes a category if it is a quarter more common among the items that the user rates at or above
    their own mean than it is among everyone's, with at least two such items.
    """
    tree = [branch for branch in attributes.learn_tree(ratings.item_attributes) if branch["kind"] == "category"]
    matrix = ratings.matrix
    liked = matrix.keep(matrix.less_by_row(matrix.row_means()).values >= 0).with_ones()
    counts = sparse_times_dense(liked, attributes.encode(tree, ratings.item_attributes, ratings.items))
    expected = np.outer(liked.degrees, counts.sum(axis=0) / max(1, len(liked.indices)))
    names = [leaf for branch in tree for leaf in branch["leaves"]]
    return names, (counts >= np.maximum(_LIKE_RATIO * expected, _MIN_LIKED_ITEMS)).astype(np.float32)


def genre_profiles(ratings: Ratings) -> pd.DataFrame:
    """User attributes for data that has none: a list of the item categories that each user likes.

    Make them from training data only, or they carry the test ratings into the model.
    """
    names, likes = liked_categories(ratings)
    if not names:
        raise ValueError(Message("Profiles need item categories, such as genres; pass ", Option("item_attributes")))
    return pd.DataFrame({"genres": [[names[k] for k in row.nonzero()[0]] for row in likes]}, ratings.users)


def user_leaves(ratings: Ratings) -> tuple[list[attributes.Branch], Array]:
    """The attribute tree of the users, whose last branch is their liked categories, and each user's leaves."""
    tree = attributes.learn_tree(ratings.user_attributes)
    names, likes = liked_categories(ratings)
    leaves = np.hstack([attributes.encode(tree, ratings.user_attributes, ratings.users), likes])
    return [*tree, attributes.Branch(name=LIKES, kind="category", leaves=names)], leaves


def feature_p_values(members: Csr, leaves: Array, is_counted: Array) -> Array:
    """For each group of users and each leaf: the chance of so many holders in as many random users."""
    hypergeom = imported("scipy.stats").hypergeom

    holders = sparse_times_dense(members, leaves).astype(np.int64)
    totals, sizes = leaves[is_counted].sum(axis=0, dtype=np.int64), members.degrees[:, None]
    n_users, p_values = is_counted.sum(), np.ones(holders.shape)
    groups, columns = np.nonzero(holders * n_users > sizes * totals)  # the test is slow, and one-sided
    cases, case_of = np.unique(
        np.c_[holders[groups, columns], totals[columns], sizes[groups]], axis=0, return_inverse=True
    )
    p_values[groups, columns] = hypergeom.sf(cases[:, 0] - 1, n_users, cases[:, 1], cases[:, 2])[case_of.ravel()]
    return p_values


def is_feature(p_values: Array) -> Array:
    return p_values < _SIGNIFICANCE


def feature_names(p_values: Array, tree: Any) -> list[list[str]]:
    """Each group's features, the most significant first."""
    names = attributes.leaf_names(tree)
    return [[names[k] for k in np.argsort(row, kind="stable")[: is_feature(row).sum()]] for row in p_values]


def regress(features: Array, targets: Csr, total_squares: float) -> Array:
    """Ridge slopes of each row of ``targets`` (a column a user) on the users' centred features.

    Generalised cross-validation sets the strength, so features that predict nothing get slopes near 0.
    """
    n_users = np.count_nonzero(features.any(axis=1))
    spreads, axes = np.linalg.eigh(features.T.astype(float) @ features)
    spreads, cross = np.maximum(spreads, 0), sparse_times_dense(targets, features) @ axes
    shrunk = 1 / (spreads + _RIDGE_STRENGTHS[:, None])
    explained = (np.square(cross).sum(axis=0) * shrunk * (2 - spreads * shrunk)).sum(axis=1)
    freedom = 1 - (spreads * shrunk).sum(axis=1) / max(n_users - 1, 1)
    errors = np.where(freedom > 0, (total_squares - explained) / np.maximum(freedom, 1e-9) ** 2, np.inf)
    return ((cross * shrunk[errors.argmin()]) @ axes.T).T.astype(np.float32)
