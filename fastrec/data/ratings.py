"""The table of ratings that every model learns from."""

import copy
import sys
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from fastrec._checks import check
from fastrec._messages import Message, Option
from fastrec._runtime import require_memory
from fastrec.data.attribute_ids import index_attributes
from fastrec.data.columns import Column, pick_columns
from fastrec.data.ids import Ids, Places
from fastrec.data.interactions import MAX_ROWS, Interactions, require_mask
from fastrec.data.rows import Missing, Row, complete_rows, with_coded_ids
from fastrec.data.timeline import Timeline
from fastrec.data.times import times_of
from fastrec_kernels.runtime.forks import imported
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, sort_pairs, take, writable
from fastrec_kernels.sparse.events import inserted, latest_of_pairs

if TYPE_CHECKING:
    import scipy.sparse

Duplicates = Literal["last", "mean", "sum", "error"]
# Sums of squared ratings must stay within float32.
MAX_RATING = 1e15


class History(NamedTuple):
    """Every event of each user, on positions, by time and then by row. Without times they go by item."""

    indptr: Array
    items: Array
    values: Array
    times: Array | None


class Ratings(Interactions):
    """Who rated what, from a pandas, polars or Arrow frame, or from a SciPy sparse matrix.

    ``user``, ``item``, ``rating`` and ``time`` name the columns; usual names such as ``userId`` or
    ``timestamp`` need no argument, and False ignores an optional column. Without ratings, or with nothing but
    ones, the data is implicit feedback. A sparse matrix's ids are its row and column numbers.
    Attributes are frames indexed by id. ``missing="drop"`` passes over rows that lack an id or a rating.

    Every row is kept as one of ``events()``. Everywhere else a repeated pair counts once, with the value that
    ``duplicates`` says: the ``"last"`` by time (else by row), the ``"mean"``, the ``"sum"``, or an ``"error"``.

    >>> Ratings({"user": ["ann", "ann", "bob"], "item": [7, 9, 7], "rating": [5, 3, 4]})
    Ratings(3 ratings from 3 to 5, 2 users, 2 items)
    """

    is_implicit = False
    has_rating_column = True
    duplicates: Duplicates = "last"
    column_names: dict[str, str | int]
    user_attributes: pd.DataFrame | None = None
    item_attributes: pd.DataFrame | None = None
    _repeats: Csr | None = None

    def __init__(
        self,
        data: Any,
        *,
        user: Column = None,
        item: Column = None,
        rating: Column = None,
        time: Column = None,
        user_attributes: Any = None,
        item_attributes: Any = None,
        duplicates: Duplicates | None = None,
        missing: Missing = "error",
        dayfirst: bool | None = None,
    ) -> None:
        check("duplicates", duplicates, Duplicates | None)
        check("missing", missing, Missing)
        check("dayfirst", dayfirst, bool | None)
        if isinstance(data, Ratings):
            vars(self).update(vars(data))
            if (user, item, rating, time) != (None,) * 4:
                raise ValueError("These are Ratings already; to choose columns anew, pass their events()")
            if duplicates not in (None, self.duplicates):
                self._take_log(self.log, duplicates)
        elif is_sparse(data):
            self._read_sparse(data, rating is not False, duplicates, missing)
        else:
            columns = pick_columns(data, {"user": user, "item": item, "rating": rating, "time": time})
            self._read_columns(complete_rows(with_coded_ids(columns), missing), duplicates, dayfirst)
        if user_attributes is not None:
            self.user_attributes = index_attributes(user_attributes, self.user_ids, self.column_names.get("user"))
        if item_attributes is not None:
            self.item_attributes = index_attributes(item_attributes, self.item_ids, self.column_names.get("item"))

    @classmethod
    def from_columns(cls, columns: Mapping[str, pd.Series], duplicates: Duplicates, dayfirst: bool | None) -> Self:
        """From complete columns by role, as a reader has them."""
        ratings = object.__new__(cls)
        ratings._read_columns(columns, duplicates, dayfirst)
        return ratings

    @classmethod
    def from_matrix(cls, matrix: Csr, users: Ids, items: Ids, times: Array | None = None) -> Self:
        """Wrap arrays that are already sorted and free of duplicates. Nothing is checked."""
        ratings = object.__new__(cls)
        ratings.matrix, ratings.user_ids, ratings.item_ids, ratings.column_names = matrix, users, items, {}
        ratings.timeline = None if times is None else Timeline.plain(times)
        return ratings

    def _read_columns(
        self, columns: Mapping[str, pd.Series], duplicates: Duplicates | None, dayfirst: bool | None
    ) -> None:
        self.column_names = {
            role: column.name
            for role, column in columns.items()
            if role != "date" and isinstance(column.name, str | int)
        }
        self.user_ids, users = Ids.encode(columns["user"], "user")
        self.item_ids, items = Ids.encode(columns["item"], "item")
        values = as_ratings(columns["rating"], columns["rating"].index) if "rating" in columns else None
        self._arrange(users, items, values, times_of(columns, dayfirst), duplicates)

    def _read_sparse(self, matrix: Any, has_ratings: bool, duplicates: Duplicates | None, missing: Missing) -> None:
        if matrix.ndim != 2:
            raise ValueError(f"Expected a matrix of users by items, not one of shape {matrix.shape}")
        require_memory(32 * sum(matrix.shape), f"A matrix of shape {matrix.shape}", "Pass its entries as a frame.")
        if matrix.format in ("csr", "csc"):  # SciPy would follow a broken index out of its arrays
            type(matrix)((matrix.data, matrix.indices, matrix.indptr), matrix.shape).check_format()
        pairs = matrix.tocoo()
        if not pairs.nnz:
            raise ValueError("The matrix is empty: it stores no entry")
        for positions, size in zip((pairs.row, pairs.col), matrix.shape, strict=True):
            if positions.min() < 0 or positions.max() >= size:
                raise ValueError(f"The matrix has an entry outside its shape {matrix.shape}")
        self.user_ids = Ids(np.arange(matrix.shape[0]), "user")
        self.item_ids = Ids(np.arange(matrix.shape[1]), "item")
        self.column_names = {}
        stored = pairs.data if pairs.dtype == bool else slice(None)
        if has_ratings and missing == "drop" and pairs.dtype.kind == "f":
            stored = complete_rows({"rating": pd.Series(pairs.data)}, missing)["rating"].index.to_numpy()
        users, items = pairs.row[stored].astype(np.int32), pairs.col[stored].astype(np.int32)
        has_ratings &= pairs.dtype != bool
        values = as_ratings(pd.Series(pairs.data[stored], copy=False), users) if has_ratings else None
        self._arrange(users, items, values, None, duplicates)

    def _arrange(
        self, users: Array, items: Array, values: Array | None, times: Array | None, duplicates: Duplicates | None
    ) -> None:
        """Sort the rows by user, item and arrival."""
        if len(users) > MAX_ROWS:
            raise ValueError(f"The table has {len(users):,} rows, and the limit is {MAX_ROWS:,}")
        indptr, items, order = sort_pairs(users, items, self.n_users, self.n_items)
        self.has_rating_column = values is not None
        if values is None:
            values = np.ones(len(items), np.float32)
        elif order is not None:
            values = take(values, order)
        self.timeline = None if times is None else Timeline.packed(times)
        if self.timeline is not None and order is not None:
            self.timeline = self.timeline.arranged(indptr, order)
        self.is_implicit = bool((values[:1] == 1).all() and (values == 1).all())
        self._take_log(Csr(indptr, items, values, self.n_items), duplicates)

    def _take_log(self, log: Csr, duplicates: Duplicates | None) -> None:
        """Merge the events by a newly chosen rule, and report repeated ratings."""
        self.duplicates = duplicates or "last"
        self._merge(log)
        if self.has_repeats and (self.duplicates == "error" or not self.is_implicit):
            place = int(log.starts_pair().argmin())
            user, item = log.indptr.searchsorted([place], "right") - 1, log.indices[[place]]
            pair = (*self.user_ids.values[user].tolist(), *self.item_ids.values[item].tolist())
            report = f"{self.n_duplicates:,} of the rows repeat a user-item pair, such as {pair!r}"
            if self.duplicates == "error":
                raise ValueError(Message(report, "; pass ", Option("duplicates", "last"), ", 'mean' or 'sum' to merge"))
            warnings.warn(Message(report, "; merged by ", Option("duplicates", self.duplicates)), stacklevel=5)
        self.is_implicit &= not (self.has_repeats and self.duplicates == "sum")

    def _merge(self, log: Csr) -> None:
        starts_pair = log.starts_pair()[:-1]
        self.matrix, self._repeats = log, None
        if starts_pair.all():
            return
        if self.duplicates in ("sum", "mean"):
            starts = np.flatnonzero(starts_pair)
            values = np.add.reduceat(log.values, starts, dtype=np.float64)
            values /= np.diff(starts, append=len(starts_pair)) if self.duplicates == "mean" else 1
        else:
            values = take(log.values, latest_of_pairs(starts_pair, self.timeline.ticks if self.timeline else None))
        self.matrix, self._repeats = log.keep(starts_pair).with_values(values), log

    @property
    def log(self) -> Csr:
        return self.matrix if self._repeats is None else self._repeats

    @property
    def has_repeats(self) -> bool:
        return self._repeats is not None

    @property
    def n_duplicates(self) -> int:
        """How many events repeat a pair."""
        return len(self.log.indices) - len(self)

    @property
    def times(self) -> Array | None:
        """The latest time of each entry of ``matrix``. They may be unpacked at each access, so keep the result."""
        if self.timeline is None or not self.has_repeats:
            return super().times
        return self.timeline.times(latest_of_pairs(self.log.starts_pair()[:-1], self.timeline.ticks))

    def history(self) -> History:
        """Every event of each user, in order. It is built at each call, and may share arrays with the ratings."""
        log = self.log
        if self.timeline is None:
            return History(log.indptr, log.indices, log.values, None)
        order = self.timeline.order(log.indptr)
        return History(log.indptr, take(log.indices, order), take(log.values, order), self.timeline.times(order))

    def select(self, keep: Array) -> Self:
        """The rows of ``to_frame()`` at which a mask is true, with all their events. Attributes come along whole."""
        require_mask(keep := np.asarray(keep), len(self))
        if not self.has_repeats:
            return self._part(keep)
        part = self.select_events(keep[np.cumsum(self.log.starts_pair()[:-1], dtype=np.int32) - 1])
        part.matrix = part.matrix.with_values(self.matrix.values[keep])  # an update wins whatever its time
        return part

    def select_events(self, keep: Array) -> Self:
        """The entries of ``log`` at which a mask is true, merged anew."""
        part = self._part(keep)
        if self.has_repeats:
            part._merge(part.matrix)
        return part

    def placed(self, users: Places, items: Places) -> Self:
        """The same ratings, with positions among more users and items."""
        wider = copy.copy(self)
        if users.ids is not self.user_ids or items.ids is not self.item_ids:
            places = users.positions, len(users.ids), items.positions, len(items.ids)
            wider.matrix, wider.user_ids, wider.item_ids = self.matrix.placed(*places), users.ids, items.ids
            wider._repeats = self.log.placed(*places) if self.has_repeats else None
        return wider

    def aligned(self, other: "Ratings") -> tuple[Self, "Ratings", tuple[Array, Array]]:
        """These ratings and the others, each among the ids of both; and where these users and items now are."""
        users, items = self.user_ids.union(other.user_ids), self.item_ids.union(other.item_ids)
        other = other.placed(other.user_ids.among(users.ids), other.item_ids.among(items.ids))
        return self.placed(users, items), other, (users.positions, items.positions)

    def updated(self, new: "Ratings") -> Self:
        """These ratings and the new ones, which add to a pair that was summed, and otherwise replace it.

        The new events count as later rows. Times are kept if both sides have them.
        """
        both, new, _ = self.aligned(new)
        adds_up, old = self.duplicates == "sum", both.matrix
        if adds_up and new.duplicates != "sum":
            new.duplicates = "sum"
            new._merge(new.log)
        log, places = inserted(both.log, new.log)
        both.timeline = self.timeline and new.timeline and self.timeline.inserted(log.indptr, places, new.timeline)
        known = old.places(new.matrix.row_of_entries, new.matrix.indices)
        if not (self.has_repeats or new.has_repeats or (known >= 0).any()):
            both.matrix = log
            return both
        values = old.values.copy()
        values[known[known >= 0]] = new.matrix.values[known >= 0] + adds_up * values[known[known >= 0]]
        both.matrix, both._repeats = inserted(old.with_values(values), new.matrix.keep(known < 0))[0], log
        return both

    def with_unrated(self, users: bool, items: bool) -> Self:
        """Add empty rows, or columns, for the users, or items, that only the attributes know."""
        sides = (self.user_ids, users, self.user_attributes), (self.item_ids, items, self.item_attributes)
        places = [ids.union(table.index if is_wanted and table is not None else ids) for ids, is_wanted, table in sides]
        is_wider = len(places[0].ids) > self.n_users or len(places[1].ids) > self.n_items
        return self.placed(*places) if is_wider else self

    def events(self) -> pd.DataFrame:
        """Every row, repeats included, as ``user, item, rating[, time]``, sorted by user, time and then row."""
        history = self.history()
        return self._frame(Csr(history.indptr, history.items, history.values, self.n_items), history.times)

    def to_frame(self) -> pd.DataFrame:
        """A row for each pair, as ``user, item, rating[, time]``, sorted by user and then item."""
        return self._frame(self.matrix, self.times)

    def _frame(self, entries: Csr, times: Array | None) -> pd.DataFrame:
        columns = {
            "user": self.user_ids.take(entries.row_of_entries),
            "item": self.item_ids.take(entries.indices),
            "rating": entries.values.copy(),
        }
        return pd.DataFrame(columns if times is None else {**columns, "time": times.copy()}, copy=False)

    def to_csr(self) -> "scipy.sparse.csr_matrix":
        """A copy as a SciPy matrix, with a row for each of ``users`` and a column for each of ``items``."""
        return to_scipy(self.matrix).copy()

    def __repr__(self) -> str:
        values = self.matrix.values
        what = "interactions" if self.is_implicit else f"ratings from {values.min():g} to {values.max():g}"
        return f"Ratings({len(self):,} {what}, {self.n_users:,} users, {self.n_items:,} items)"


def is_sparse(data: Any) -> bool:
    # Whoever holds a sparse matrix has imported SciPy; nobody else should wait for it.
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def to_scipy(matrix: Csr) -> "scipy.sparse.csr_matrix":
    return imported("scipy.sparse").csr_matrix(
        (matrix.values, matrix.indices, matrix.indptr), (matrix.n_rows, matrix.n_columns)
    )


def as_ratings(column: pd.Series, rows: Any = None) -> Array:
    """A float32 copy of a column. Anything but a finite number raises, naming its row."""
    if column.dtype.kind in "Mmc":
        raise TypeError(f"Ratings must be real numbers, not {column.dtype}")
    numbers = column if column.dtype.kind in "iufb" else pd.to_numeric(column.astype(object), errors="coerce")
    with np.errstate(over="ignore"):
        values = numbers.to_numpy(np.float32, copy=True, na_value=np.nan)
    if len(values) and not (values.min() >= -MAX_RATING and values.max() <= MAX_RATING):
        bad = int(np.argmin(np.abs(values) <= MAX_RATING))
        value = column.iloc[bad : bad + 1].tolist()[0]
        rule = f"ratings must be finite numbers, at most {MAX_RATING:g} in size"
        row, shown = Row.at(bad if rows is None else rows[bad]), "NaN" if pd.isna(value) else repr(value)
        raise ValueError(Message("The rating in ", row, f" is {shown}; {rule}"))
    return writable(values)
