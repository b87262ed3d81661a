"""The lists to be judged, from a model or from any tool's frame, and what each should hold."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec._messages import Message, Option
from fastrec.core.catalog import Catalog
from fastrec.core.feedback import Feedback
from fastrec.core.recommender import Recommender, rank_users
from fastrec.core.tag_model import TagModel, rank_posts
from fastrec.data.columns import as_frame, pick_columns
from fastrec.data.ids import Ids
from fastrec.data.tags import Tags
from fastrec_kernels.ranking.metrics import are_new
from fastrec_kernels.ranking.rules import Rules
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, count_keys, empty_csr, offsets, take


class Lists(NamedTuple):
    """Ranked positions among the targets, padded with -1, each with its row of ``relevant`` and its user."""

    columns: Array
    relevant: Csr
    rows: Array
    users: Array
    catalog: Catalog


def _among(targets: Ids, matrix: Csr, columns: Ids) -> Csr:
    """With its columns as positions among the targets, and -1 for one that is not among them."""
    return matrix._replace(indices=take(targets.positions(columns), matrix.indices), n_columns=len(targets))


def _liked_in(test: Any, threshold: float | None, catalog: Catalog) -> Csr:
    if isinstance(test, Tags):
        if threshold is not None:
            raise ValueError(Message(Option("relevant"), " is a rating, and tags have none"))
        return _among(catalog.targets, test.user_tag_counts(), test.tag_ids)
    matrix, own = test.matrix, Feedback(test.matrix.values)
    if threshold is None:
        # A part of 0s and 1s, or of dislikes alone, may be a small sample of something else.
        training = catalog.feedback if len(catalog.known.values) else own
        is_binary = training.is_binary and np.isin(matrix.values, (0, 1)).all()
        threshold = 1 if is_binary else 0 if max(own.high, training.high) >= 0 else own.low
    return _among(
        catalog.targets, matrix.keep(matrix.values >= threshold) if own.low < threshold else matrix, test.item_ids
    )


def _wanted(test: Any, threshold: float | None, exclude_seen: bool, catalog: Catalog) -> tuple[Csr, Array]:
    """For each test user the targets that a list may and should hold, and the users who have any."""
    liked = wanted = _liked_in(test, threshold, catalog)
    if exclude_seen:
        is_new = are_new(liked, catalog.users.positions(test.user_ids), catalog.seen)
        wanted = liked if is_new.all() else liked.keep(is_new)
    if len(liked.indices) and not len(wanted.indices):
        cause = "Users have every relevant test pair in training too, so no list may hold one; to count repeats, pass "
        raise ValueError(Message(cause, Option("exclude_seen", False)))
    if not len(wanted.indices):
        advice = () if threshold is None else ("; lower ", Option("relevant"))
        raise ValueError(Message("Nothing in the test data is relevant", *advice))
    return wanted, np.flatnonzero(wanted.degrees)


def for_users(state: Recommender, test: Any, n: int, threshold: float | None, exclude_seen: bool) -> Lists:
    catalog = state.catalog_
    wanted, rows = _wanted(test, threshold, exclude_seen, catalog)
    users = catalog.users.positions(test.user_ids)[rows]
    return Lists(
        rank_users(state, users, n, Rules(catalog.filters(users, exclude_seen))).columns, wanted, rows, rows, catalog
    )


def for_posts(state: Any, test: Any, n: int) -> Lists:
    if not isinstance(state, TagModel):
        raise ValueError("per_post is for tag models")
    owners = test.matrix.row_of_entries
    users = state.user_ids_.positions(test.user_ids)[owners]
    ranking = rank_posts(state, users, state.item_ids_.positions(test.item_ids)[test.matrix.indices], n)
    given = _among(state.tag_ids_, test.post_tags, test.tag_ids)
    return Lists(ranking.columns, given, np.arange(len(owners)), owners, state.catalog_)


def _catalog_of(train: Any, test: Any, listed: Any) -> Catalog:
    """The training data, if there is any, among all the targets that occur."""
    own = [part.tag_ids if isinstance(part, Tags) else part.item_ids for part in (test, train or test)]
    targets = own[0].union(own[1]).ids.union(Ids.encode(listed, own[0].noun)[0]).ids
    if train is None:
        return Catalog(test.user_ids, targets, empty_csr(test.n_users, len(targets)))
    known = train.user_tag_counts() if isinstance(train, Tags) else train.matrix
    return Catalog(train.user_ids, targets, _among(targets, known, own[1]), dislikes=True)


def from_frame(table: Any, test: Any, train: Any, n: int, threshold: float | None, exclude_seen: bool) -> Lists:
    """A user's rows go by ``rank``, or else by falling ``score``, or else as they come. No rows is an empty list."""
    frame, noun = as_frame(table), "tag" if isinstance(test, Tags) else "item"
    columns, names = pick_columns(frame, {"user": None, noun: None}), {str(name).lower(): name for name in frame}
    catalog = _catalog_of(train, test, columns[noun])
    wanted, rows = _wanted(test, threshold, exclude_seen and train is not None, catalog)
    keys = next(
        (
            sign * pd.to_numeric(frame[names[name]]).to_numpy(float)
            for name, sign in (("rank", 1), ("score", -1))
            if name in names
        ),
        np.zeros(len(frame)),
    )
    users = test.user_ids.positions(columns["user"])
    if (users < 0).all():
        raise ValueError("No user of these lists is in the test data")
    order = np.lexsort((keys, users))[np.count_nonzero(users < 0) :]
    users, targets = users[order], catalog.targets.positions(columns[noun])[order]
    places = np.arange(len(users)) - offsets(count_keys(users, test.n_users))[users]
    lists, fits = np.full((test.n_users, min(n, places.max() + 1)), -1, np.int32), places < n
    lists[users[fits], places[fits]] = targets[fits]
    return Lists(lists[rows], wanted, rows, rows, catalog)
