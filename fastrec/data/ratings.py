"""The table of ratings that every model learns from."""

import sys
import warnings
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from fastrec._checks import check
from fastrec._runtime import require_memory
from fastrec.data.columns import Column, as_frame, find_column, pick_columns
from fastrec.data.ids import Ids
from fastrec.data.interactions import MAX_ROWS, Interactions
from fastrec.data.times import as_times
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, sort_pairs, take, writable

if TYPE_CHECKING:
    import scipy.sparse

Duplicates = Literal["last", "mean", "sum", "error"]
# Sums of squared ratings must stay within float32.
MAX_RATING = 1e15


class Ratings(Interactions):
    """Who rated what, from a pandas, polars or Arrow frame, or from a SciPy sparse matrix.

    ``user``, ``item``, ``rating`` and ``time`` name the columns; usual names such as ``userId`` or
    ``timestamp`` need no argument, and False ignores an optional column. Without ratings the data is
    implicit feedback, and every pair counts as 1. A sparse matrix's ids are its row and column numbers.
    Attributes are frames indexed by id. ``duplicates`` says what becomes of a repeated pair: the
    ``"last"`` by time (else by row), the ``"mean"``, the ``"sum"``, or an ``"error"``.

    >>> Ratings({"user": ["ann", "ann", "bob"], "item": [7, 9, 7], "rating": [5, 3, 4]})
    Ratings(3 ratings from 3 to 5, 2 users, 2 items)
    """

    is_implicit: bool
    n_duplicates: int
    user_attributes: pd.DataFrame | None
    item_attributes: pd.DataFrame | None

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
        duplicates: Duplicates = "last",
    ) -> None:
        check("duplicates", duplicates, Duplicates)
        self.user_attributes = self.item_attributes = None
        if isinstance(data, Ratings):
            vars(self).update(vars(data))
            if (user, item, rating, time) != (None,) * 4:
                raise ValueError("These are Ratings already; to choose columns anew, pass their to_frame()")
        elif is_sparse(data):
            self._read_sparse(data, rating is not False, duplicates)
        else:
            columns = pick_columns(data, {"user": user, "item": item, "rating": rating, "time": time})
            self.user_ids, users = Ids.encode(columns["user"], "user")
            self.item_ids, items = Ids.encode(columns["item"], "item")
            values = as_ratings(columns["rating"]) if "rating" in columns else None
            self._arrange(users, items, values, as_times(columns["time"]) if "time" in columns else None, duplicates)
        if user_attributes is not None:
            self.user_attributes = _index_attributes(user_attributes, self.user_ids)
        if item_attributes is not None:
            self.item_attributes = _index_attributes(item_attributes, self.item_ids)

    @classmethod
    def from_matrix(cls, matrix: Csr, users: Ids, items: Ids, times: Array | None = None) -> Self:
        """Wrap arrays that are already sorted and free of duplicates. Nothing is checked."""
        ratings = object.__new__(cls)
        ratings.matrix, ratings.user_ids, ratings.item_ids, ratings.times = matrix, users, items, times
        ratings.is_implicit, ratings.n_duplicates = False, 0
        ratings.user_attributes = ratings.item_attributes = None
        return ratings

    def _read_sparse(self, matrix: Any, has_ratings: bool, duplicates: Duplicates) -> None:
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
        has_ratings &= pairs.dtype != bool
        values = as_ratings(pd.Series(pairs.data, copy=False), pairs.row) if has_ratings else None
        stored = pairs.data if pairs.dtype == bool else slice(None)
        self._arrange(pairs.row[stored].astype(np.int32), pairs.col[stored].astype(np.int32), values, None, duplicates)

    def _arrange(
        self, users: Array, items: Array, values: Array | None, times: Array | None, duplicates: Duplicates
    ) -> None:
        """Sort the rows into a matrix, and merge repeated pairs."""
        if len(users) > MAX_ROWS:
            raise ValueError(f"The table has {len(users):,} rows, and the limit is {MAX_ROWS:,}")
        indptr, items, order = sort_pairs(users, items, self.n_users, self.n_items)
        self.is_implicit = values is None
        if values is None:
            values = np.ones(len(items), np.float32)
        elif order is not None:
            values = take(values, order)
        self.matrix = Csr(indptr, items, values, self.n_items)
        self.times = None if times is None else times.copy() if order is None else take(times, order)

        is_first = self.matrix.starts_pair()
        self.n_duplicates = len(is_first) - int(np.count_nonzero(is_first))
        if self.n_duplicates:
            self._merge_repeats(is_first[:-1], duplicates)

    def _merge_repeats(self, is_first: Array, duplicates: Duplicates) -> None:
        user, item = self.to_frame().iloc[[is_first.argmin()], :2].astype(object).iloc[0]
        report = f"{self.n_duplicates:,} of the rows repeat a user-item pair, such as ({user!r}, {item!r})"
        if duplicates == "error":
            raise ValueError(f"{report}; pass duplicates='last', 'mean' or 'sum' to merge them")
        warnings.warn(f"{report}; merged by duplicates={duplicates!r}", stacklevel=4)
        starts = np.flatnonzero(is_first)
        sizes = np.diff(starts, append=len(is_first))
        last = starts + sizes - 1
        if self.times is not None:
            latest = np.maximum.reduceat(self.times, starts)
            places = np.where(self.times == np.repeat(latest, sizes), np.arange(len(is_first)), -1)
            last, self.times = np.maximum.reduceat(places, starts), latest
        if duplicates == "last":
            values = self.matrix.values[last]
        else:
            values = np.add.reduceat(self.matrix.values, starts, dtype=np.float64)
            values /= sizes if duplicates == "mean" else 1
        self.is_implicit &= duplicates != "sum"
        self.matrix = self.matrix.keep(is_first).with_values(values)

    def select(self, keep: Array) -> Self:
        """The rows of ``to_frame()`` at which a mask is true. Attributes come along whole."""
        return self._select_pairs(np.asarray(keep))

    def placed(self, users: Ids, items: Ids) -> Self:
        """The same ratings, with positions among more users and items."""
        wider = type(self)(self)
        rows, columns = users.positions(self.user_ids), items.positions(self.item_ids)
        wider.matrix = self.matrix.placed(rows, len(users), columns, len(items))
        wider.user_ids, wider.item_ids = users, items
        return wider

    def updated(self, new: "Ratings") -> Self:
        """These ratings and the new ones, which win where a pair is in both. Times are dropped."""
        users, items = self.user_ids.union(new.user_ids.values), self.item_ids.union(new.item_ids.values)
        parts = [part.placed(users, items).matrix for part in (self, new)]
        rows, columns, values = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("row_of_entries", "indices", "values")
        )
        indptr, columns, order = sort_pairs(rows, columns, len(users), len(items))
        matrix = Csr(indptr, columns, values if order is None else take(values, order), len(items))
        return self.from_matrix(matrix.keep(matrix.starts_pair()[1:]), users, items)

    def with_unrated(self, users: bool, items: bool) -> Self:
        """Add empty rows, or columns, for the users, or items, that only the attributes know."""
        user_ids, item_ids = self.user_ids, self.item_ids
        if users and self.user_attributes is not None:
            user_ids = user_ids.union(self.user_attributes.index)
        if items and self.item_attributes is not None:
            item_ids = item_ids.union(self.item_attributes.index)
        is_wider = len(user_ids) > self.n_users or len(item_ids) > self.n_items
        return self.placed(user_ids, item_ids) if is_wider else self

    def to_frame(self) -> pd.DataFrame:
        """Columns ``user, item, rating[, time]``, sorted by user and then item."""
        columns = {
            "user": self.user_ids.take(self.matrix.row_of_entries),
            "item": self.item_ids.take(self.matrix.indices),
            "rating": self.matrix.values.copy(),
        }
        if self.times is not None:
            columns["time"] = self.times.copy()
        return pd.DataFrame(columns, copy=False)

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
    import scipy.sparse

    return scipy.sparse.csr_matrix((matrix.values, matrix.indices, matrix.indptr), (matrix.n_rows, matrix.n_columns))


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
        raise ValueError(
            f"The rating in row {bad if rows is None else rows[bad]} is {'NaN' if pd.isna(value) else repr(value)}; "
            f"ratings must be finite numbers, at most {MAX_RATING:g} in size"
        )
    return writable(values)


def _index_attributes(attributes: Any, ids: Ids) -> pd.DataFrame:
    """A copy of the attributes, indexed by sorted id. A column named like the ids becomes the index."""
    frame = as_frame(attributes)
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        names = frame.columns.tolist()
        number = find_column(names, ids.noun, None) if "id" not in names else names.index("id")
        frame = frame if number is None else frame.set_index(names[number])
    own, positions = Ids.encode(frame.index, ids.noun)
    if len(own) < len(frame):
        repeated = frame.index[frame.index.duplicated()].tolist()[0]
        raise ValueError(f"The {ids.noun} attributes have several rows for {repeated!r}")
    if not (ids.positions(own) >= 0).any():
        raise ValueError(f"No id in the {ids.noun} attributes is in the ratings; index the frame by {ids.noun} id")
    if not frame.columns.is_unique:
        raise ValueError(f"The {ids.noun} attributes have two columns of the same name")
    return frame.iloc[positions.argsort()].set_axis(own.index).rename(columns=str)
