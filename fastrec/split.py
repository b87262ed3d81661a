"""Ways to split ratings or tags into ``(train, test)``. Each is an exact partition.

Random splits move user-item pairs whole. Splits by time cut the events, and each part merges its own, so a pair
may be in both. Tags are split by post, so the tags that a user gave one item stay together. Sizes are counts or
fractions.
"""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np

from fastrec._checks import Between, Count, Fraction, Seed, checked
from fastrec._messages import Message, Option
from fastrec.data.interactions import Interactions, SplitKind, choose
from fastrec.data.ratings import Ratings
from fastrec.data.timeline import Timeline
from fastrec.data.times import is_before
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import side_by_side
from fastrec_kernels.sparse.csr import group, stretches
from fastrec_kernels.sparse.shuffling import shuffle

__all__ = ["by_time", "cold_users", "kfold", "last_basket", "leave_last", "per_user", "random"]

Size = Count | Fraction
Split = tuple[Any, Any]


def as_interactions(data: Any) -> Interactions:
    return data if isinstance(data, Interactions) else Ratings(data)


def partition(data: Interactions, is_test: Array, kind: SplitKind = "random") -> Split:
    """Split by a mask: over the pairs for a random split, and otherwise over the events."""
    if is_test.all() or not is_test.any():
        raise ValueError(f"This split leaves the {'training' if is_test.all() else 'test'} part empty")
    select = data.select if kind == "random" else data.select_events
    train, test = side_by_side([lambda: select(~is_test), lambda: select(is_test)], len(is_test))
    train.split_kind, test.split_kind = kind, None
    return train, test


def _timeline(data: Interactions) -> Timeline:
    if data.timeline is None:
        raise ValueError(Message("This split needs times, and the data has none; read it with ", Option("time")))
    return data.timeline


def _last_of_each_user(indptr: Array, order: Array, size: Size) -> Array:
    """A mask of the end of each user's stretch of ``order``. A user keeps at least one."""
    degrees = np.diff(indptr)
    held = np.minimum(degrees - 1, min(size, len(order)) if size >= 1 else np.floor(size * degrees + 1e-9))
    is_test = np.zeros(len(order), bool)
    is_test[order[stretches(indptr[1:] - held.clip(0).astype(np.int64), indptr[1:])[1]]] = True
    return is_test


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
    shuffle(np.random.default_rng(random_state), order := np.arange(len(data.matrix.indices), dtype=np.int32))
    indptr, by_user = group(data.matrix.row_of_entries[order], data.n_users)
    return partition(data, _last_of_each_user(indptr, order[by_user], test_size))


@checked
def leave_last(data: Any, test_size: Size = 1) -> Split:
    """Hold out each user's latest events, rounded down. Every user keeps at least one.

    Equal times keep the order of their rows; for tags, that of their item ids.
    """
    data = as_interactions(data)
    indptr = data.log.indptr
    return partition(data, _last_of_each_user(indptr, _timeline(data).order(indptr), test_size), "last")


def last_basket(data: Any) -> Split:
    """Hold out all of each user's events at their latest time. A user with no earlier one is not tested."""
    data = as_interactions(data)
    ticks, degrees = _timeline(data).ticks, data.log.degrees
    starts, degrees = data.log.indptr[:-1][degrees > 0], degrees[degrees > 0]
    first, last = np.minimum.reduceat(ticks, starts), np.maximum.reduceat(ticks, starts)
    return partition(data, (ticks == np.repeat(last, degrees)) & np.repeat(first < last, degrees), "last-basket")


@checked
def by_time(data: Any, test_size: Size = 0.2, *, cutoff: Any = None) -> Split:
    """Hold out every event from one moment on: ``cutoff``, or the moment that leaves about ``test_size``."""
    data = as_interactions(data)
    timeline = _timeline(data)
    if cutoff is not None:
        return partition(data, ~is_before(timeline.times(), cutoff), "time")
    ticks = timeline.ticks
    n_test = test_size if test_size >= 1 else max(1, round(test_size * len(ticks)))
    first_test = max(0, len(ticks) - int(n_test))
    return partition(data, ticks >= np.partition(ticks, first_test)[first_test], "time")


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
    labels = np.tile(np.arange(n_splits, dtype=np.int16), -(-size // n_splits))[:size]
    shuffle(np.random.default_rng(random_state), labels)
    return np.repeat(labels, data.matrix.degrees) if by_user else labels


def kfold(data: Any, n_splits: int = 5, *, by_user: bool = False, random_state: Seed = 0) -> Iterator[Split]:
    """Yield splits whose test parts cover the data once. ``by_user`` holds users out whole."""
    data = as_interactions(data)
    labels = fold_labels(data, n_splits, by_user, random_state)
    return (partition(data, labels == fold) for fold in range(n_splits))
