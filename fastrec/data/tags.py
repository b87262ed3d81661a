"""The table of tag assignments."""

import datetime
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from fastrec._checks import Count, checked
from fastrec._messages import Message, Option
from fastrec._runtime import require_memory
from fastrec.data.baskets import Baskets
from fastrec.data.columns import Column, pick_columns
from fastrec.data.ids import Ids
from fastrec.data.interactions import Interactions
from fastrec.data.rows import Missing, complete_rows, with_coded_ids
from fastrec.data.timeline import Timeline
from fastrec.data.times import doubt_about_unit, times_of, to_seconds
from fastrec_kernels.itemsets.windows import sliding_windows
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, count_pairs, group, sort_pairs, stretches, take

_MAX_OVERLAP = 1000
_DAY = 86_400


def duration_seconds(name: str, value: Any) -> float:
    has_unit = isinstance(value, datetime.timedelta | np.timedelta64) or (
        isinstance(value, str) and value[-1:].isalpha()
    )
    try:
        seconds = pd.Timedelta(value).total_seconds() if has_unit else 0
    except ValueError:
        seconds = 0
    if not seconds >= 1:
        raise ValueError(f"{name} must be a duration of a second or more, with its unit, such as '50D', not {value!r}")
    return seconds


class Tags(Interactions):
    """Who gave which tag to which item, and when, from a frame. Columns are found as for ``Ratings``.

    A post is a user-item pair with its tags, and its time is that of its first tag. Times may be dates, or
    seconds or milliseconds since 1970. A repeated assignment counts once, at its earliest time.

    >>> Tags({"user": [1, 1, 2], "item": [7, 7, 7], "tag": ["jazz", "live", "jazz"]})
    Tags(3 assignments, 2 users, 1 items, 2 tags)
    """

    tag_ids: Ids
    post_tags: Csr
    tag_times: Array | None
    is_implicit = True

    def __init__(
        self,
        data: Any,
        *,
        user: Column = None,
        item: Column = None,
        tag: Column = None,
        time: Column = None,
        missing: Missing = "error",
        dayfirst: bool | None = None,
    ) -> None:
        columns = pick_columns(data, {"user": user, "item": item, "tag": tag, "time": time})
        self._read_columns(complete_rows(with_coded_ids(columns), missing), dayfirst)

    @classmethod
    def from_columns(cls, columns: Mapping[str, pd.Series], dayfirst: bool | None = None) -> Self:
        """From complete columns by role, as a reader has them."""
        tags = object.__new__(cls)
        tags._read_columns(columns, dayfirst)
        return tags

    def _read_columns(self, columns: Mapping[str, pd.Series], dayfirst: bool | None) -> None:
        (self.user_ids, users), (self.item_ids, items), (self.tag_ids, tags) = (
            Ids.encode(columns[role], role) for role in ("user", "item", "tag")
        )
        by_tag = group(tags, len(self.tag_ids))[1]
        indptr, items, order = sort_pairs(take(users, by_tag), take(items, by_tag), self.n_users, self.n_items)
        order = by_tag if order is None else take(by_tag, order)
        pairs = Csr(indptr, items, np.ones(len(items), np.float32), self.n_items)
        starts_post = pairs.starts_pair()
        repeated = Csr(np.flatnonzero(starts_post), take(tags, order), pairs.values, len(self.tag_ids))
        is_first = repeated.starts_pair()[:-1]
        self.matrix, self.post_tags = (
            pairs.keep(starts_post[:-1]),
            repeated if is_first.all() else repeated.keep(is_first),
        )
        self.timeline = self.tag_times = None
        if (times := times_of(columns, dayfirst)) is not None:
            self.tag_times = np.minimum.reduceat(take(times, order), np.flatnonzero(is_first))
            self.timeline = Timeline.plain(np.minimum.reduceat(self.tag_times, self.post_tags.indptr[:-1]))
        if n_repeats := len(tags) - len(self):
            warnings.warn(f"{n_repeats:,} of the rows repeat a tag assignment, and count once", stacklevel=3)

    @property
    def tags(self) -> pd.Index:
        return self.tag_ids.index

    @property
    def n_tags(self) -> int:
        return len(self.tag_ids)

    def __len__(self) -> int:
        return len(self.post_tags.indices)

    def __repr__(self) -> str:
        return f"Tags({len(self):,} assignments, {self.n_users:,} users, {self.n_items:,} items, {self.n_tags:,} tags)"

    def select(self, keep: Array) -> Self:
        """The posts, sorted by user and then item, at which a mask is true."""
        part = self._part(keep := np.asarray(keep))
        is_kept = np.repeat(keep, self.post_tags.degrees)
        post_tags = self.post_tags.keep(is_kept)
        has_tag = post_tags.column_degrees > 0
        part.tag_ids, part.post_tags = self.tag_ids.subset(has_tag), post_tags.without_empty(keep, has_tag)
        part.tag_times = None if self.tag_times is None else self.tag_times[is_kept]
        return part

    def _users_and_items(self) -> tuple[Array, Array]:
        sizes = self.post_tags.degrees
        return np.repeat(self.matrix.row_of_entries, sizes), np.repeat(self.matrix.indices, sizes)

    def user_tag_counts(self) -> Csr:
        return count_pairs(self._users_and_items()[0], self.post_tags.indices, self.n_users, self.n_tags)

    def item_tag_counts(self) -> Csr:
        return count_pairs(self._users_and_items()[1], self.post_tags.indices, self.n_items, self.n_tags)

    def to_frame(self) -> pd.DataFrame:
        """Columns ``user, item, tag[, time]``, sorted in that order."""
        users, items = self._users_and_items()
        columns = {"user": self.user_ids.take(users), "item": self.item_ids.take(items)}
        columns["tag"] = self.tag_ids.take(self.post_tags.indices)
        return pd.DataFrame(columns if self.tag_times is None else {**columns, "time": self.tag_times})

    @checked
    def frequent_by_user(self, n: Count = 5) -> pd.DataFrame:
        """Each user's ``n`` commonest tags, as a frame that can serve as user attributes."""
        counts = self.user_tag_counts()
        order = np.lexsort((-counts.values, counts.row_of_entries))
        lists = np.split(self.tag_ids.values[counts.indices[order]], counts.indptr[1:-1])
        return pd.DataFrame({"tags": [tags[:n].tolist() for tags in lists]}, self.users)

    def baskets(self, window: Any = None, step: Any = None) -> Baskets:
        """The tags of one user in one window as a basket; with no window, each post's tags.

        Windows, such as ``"50D"``, begin every ``step`` (by default half a window), counted from 1970.
        """
        return self.owned_baskets(window, step)[0]

    def owned_baskets(self, window: Any, step: Any) -> tuple[Baskets, Array]:
        """The baskets, and the position of each one's user."""
        if window is None:
            if step is not None:
                raise ValueError("A step needs a window")
            return Baskets.from_rows(
                self.post_tags.indptr, self.post_tags.indices, self.tag_ids.values
            ), self.matrix.row_of_entries
        length = duration_seconds("window", window)
        stride = length / 2 if step is None else duration_seconds("step", step)
        if not length / _MAX_OVERLAP <= stride <= length:
            raise ValueError(f"step must be from a {_MAX_OVERLAP}th of the window to the whole window, not {step!r}")
        if self.tag_times is None:
            raise ValueError(
                Message("Windows need times, and these tags have none; pass ", Option("window", None), " to use posts")
            )
        require_memory(36 * len(self) * length / stride, "Making these windows", "Take a longer step.")
        seconds = to_seconds(self.tag_times)
        if np.abs(seconds).max() > 2**50:
            raise ValueError("The times mix units: some are a million times larger than most")
        if length >= _DAY and (doubt := doubt_about_unit(seconds)):
            raise ValueError(doubt)
        order = np.argsort(seconds)
        indptr, by_user = group(self._users_and_items()[0][order], self.n_users)
        order = order[by_user]
        starts, stops = sliding_windows(indptr, seconds[order], length, stride).T
        bounds, places = stretches(starts, stops)
        owners = (indptr.searchsorted(starts, "right") - 1).astype(np.int32)
        return Baskets.from_rows(bounds, self.post_tags.indices[order][places], self.tag_ids.values), owners
