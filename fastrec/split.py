"""Ways to split ratings or tags into ``(train, test)``. Each is an exact partition.

Tags are split by post, so the tags that a user gave one item stay together. Sizes are counts or fractions.
"""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np

from fastrec._checks import Between, Count, Fraction, Seed, checked
from fastrec.data.interactions import Interactions, choose
from fastrec.data.ratings import Ratings
from fastrec.data.times import is_before
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import group

__all__ = ["by_time", "cold_users", "kfold", "leave_last", "per_user", "random"]

Size = Count | Fraction
Split = tuple[Any, Any]


def as_interactions(data: Any) -> Interactions:
    return data if isinstance(data, Interactions) else Ratings(data)


def partition(data: Interactions, is_test: Array) -> Split:
    if is_test.all() or not is_test.any():
        raise ValueError(f"This split leaves the {'training' if is_test.all() else 'test'} part empty")
    return data.select(~is_test), data.select(is_test)


def _times(data: Interactions) -> Array:
    if data.times is None:
        raise ValueError("This split needs times, and the data has no time column")
    return data.times


def _last_of_each_user(data: Interactions, order: Array, size: Size) -> Split:
    """Hold out the end of each user's pairs, taken in the given order. A user keeps at least one."""
    matrix, degrees = data.matrix, data.matrix.degrees
    order = order[group(matrix.row_of_entries[order], matrix.n_rows)[1]]
    held = np.minimum(degrees - 1, min(size, len(order)) if size >= 1 else np.floor(size * degrees + 1e-9))
    is_test = np.empty(len(order), bool)
    is_test[order] = np.arange(len(order)) >= np.repeat(matrix.indptr[1:] - held, degrees)
    return partition(data, is_test)


@checked
def random(data: Any, test_size: Size = 0.2, *, random_state: Seed = 0) -> Split:
    """Hold out random user-item pairs.

    >>> import fastrec as fr
    >>> [len(part) for part in fr.split.random(fr.datasets.synthetic((50, 40, 1000)))]
    [800, 200]
    """
    data = as_interactions(data)
    return partition(data, choose(np.random.default_rng(random_state), len(data.matrix.indices), test_size, "pairs"))


@checked
def per_user(data: Any, test_size: Size = 0.2, *, random_state: Seed = 0) -> Split:
    """Hold out a random part of each user's pairs, rounded down. Every user keeps at least one."""
    data = as_interactions(data)
    order = np.random.default_rng(random_state).permutation(len(data.matrix.indices))
    return _last_of_each_user(data, order, test_size)


@checked
def leave_last(data: Any, test_size: Size = 1) -> Split:
    """Hold out each user's latest pairs, rounded down, with ties by item id. Every user keeps at least one."""
    data = as_interactions(data)
    return _last_of_each_user(data, np.argsort(_times(data), kind="stable"), test_size)


@checked
def by_time(data: Any, test_size: Size = 0.2, *, cutoff: Any = None) -> Split:
    """Hold out everything from one moment on: ``cutoff``, or the moment that leaves about ``test_size``."""
    data = as_interactions(data)
    times = _times(data)
    if cutoff is not None:
        return partition(data, ~is_before(times, cutoff))
    n_test = test_size if test_size >= 1 else max(1, round(test_size * len(times)))
    first_test = max(0, len(times) - int(n_test))
    return partition(data, times >= np.partition(times, first_test)[first_test])


@checked
def cold_users(data: Any, test_size: Size = 0.2, *, random_state: Seed = 0) -> Split:
    """Hold out random users whole. Their attributes stay with the training part."""
    data = as_interactions(data)
    is_cold = choose(np.random.default_rng(random_state), data.n_users, test_size, "users")
    return partition(data, np.repeat(is_cold, data.matrix.degrees))


@checked
def fold_labels(
    data: Interactions, n_splits: Annotated[int, Between(2, 1000)], by_user: bool = False, random_state: Seed = 0
) -> Array:
    """The fold in which each user-item pair is held out."""
    size = data.n_users if by_user else len(data.matrix.indices)
    if size < n_splits:
        raise ValueError(f"Cannot make {n_splits} folds from {size} {'users' if by_user else 'pairs'}")
    labels = (np.arange(size, dtype=np.int32) % n_splits).astype(np.int16)
    np.random.default_rng(random_state).shuffle(labels)
    return np.repeat(labels, data.matrix.degrees) if by_user else labels


def kfold(data: Any, n_splits: int = 5, *, by_user: bool = False, random_state: Seed = 0) -> Iterator[Split]:
    """Yield splits whose test parts cover the data once. ``by_user`` holds users out whole."""
    data = as_interactions(data)
    labels = fold_labels(data, n_splits, by_user, random_state)
    return (partition(data, labels == fold) for fold in range(n_splits))
