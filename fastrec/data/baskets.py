"""Baskets of items, from whatever form they come in."""

import functools
import itertools
import operator
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from fastrec.data.columns import as_frame, pick_columns
from fastrec.data.ids import Ids
from fastrec.data.interactions import MAX_ROWS, Interactions
from fastrec.data.ratings import Ratings, is_sparse
from fastrec.data.rows import is_blank
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, empty_csr, group, offsets


class Baskets:
    """Sets of items: ``by_item`` lists the baskets that hold each of ``items``.

    It takes lists of integers or strings, a pandas ``groupby``, a one-hot frame or array, a sparse matrix, or
    ``Ratings``, where a basket is a user's items. An item counts once in a basket, blanks that pad a list are no
    items, and an empty basket counts as a basket.

    >>> list(Baskets([["tea", "jam", "tea"], []]))
    [['jam', 'tea'], []]
    """

    items: Array
    by_item: Csr

    def __init__(self, data: Any) -> None:
        if isinstance(data, Baskets):
            vars(self).update(vars(data))
        elif isinstance(data, Interactions):
            matrix, is_zero = data.matrix, data.matrix.values == 0
            says_whether = is_zero.any() and (is_zero | (matrix.values == 1)).all()
            self._hold(matrix.keep(~is_zero) if says_whether else matrix, data.item_ids.values)
        elif isinstance(data, SeriesGroupBy | DataFrameGroupBy):
            vars(self).update(vars(self._from_groups(data)))
        elif is_sparse(data):
            matrix = Ratings(data).matrix if data.count_nonzero() else empty_csr(*data.shape)
            self._hold(matrix.keep(matrix.values != 0), np.arange(matrix.n_columns))
        elif hasattr(data, "columns") or (isinstance(data, np.ndarray) and data.dtype == bool):
            self._read_one_hot(pd.DataFrame(data) if isinstance(data, np.ndarray) else as_frame(data))
        else:
            self._read_lists(data)
        if not len(self):
            raise ValueError("There are no baskets")

    @classmethod
    def from_rows(cls, indptr: Array, positions: Array, items: Array) -> Self:
        """From each basket's stretch of item positions, which may repeat and come in any order."""
        baskets = object.__new__(cls)
        baskets._hold(Csr(indptr, positions, positions.view(np.float32), len(items)), items)
        return baskets

    @classmethod
    def from_items(cls, indptr: Array, items: Any) -> Self:
        """From each basket's stretch of item ids."""
        ids, positions = Ids.encode(items, "item")
        return cls.from_rows(indptr, positions, ids.values)

    @classmethod
    def from_columns(cls, keys: Sequence[pd.Series], items: pd.Series) -> Self:
        """From a row for each item in a basket. Rows that agree in all the ``keys`` are one basket."""
        rows = np.zeros(len(items), np.int64)
        for key in keys:
            is_id = key.dtype.kind in "iu" or isinstance(key.dtype, pd.CategoricalDtype)
            codes = Ids.encode(key, "basket")[1] if is_id else pd.factorize(key, sort=True)[0]
            distinct, rows = Ids.encode(rows * np.int64(codes.max() + 1) + codes, "basket")
        ids, positions = Ids.encode(items, "item")
        indptr, order = group(rows, len(distinct))
        return cls.from_rows(indptr, positions[order], ids.values)

    @classmethod
    def _from_groups(cls, groups: Any) -> Self:
        items = groups.head(len(groups.obj))  # the selected columns, in the rows that have a group
        if items.ndim == 2:
            items = items.iloc[:, 0] if items.shape[1] == 1 else pick_columns(items, {"item": None})["item"]
        return cls.from_columns([groups.ngroup().dropna()], items)

    def _hold(self, rows: Csr, items: Array) -> None:
        if len(rows.indices) > MAX_ROWS:
            raise ValueError(f"The baskets hold {len(rows.indices):,} items, and the limit is {MAX_ROWS:,}")
        by_item = rows.transposed()
        is_first = by_item.starts_pair()[:-1]
        self.items, self.by_item = items, by_item if is_first.all() else by_item.keep(is_first)

    def _read_one_hot(self, frame: pd.DataFrame) -> None:
        if not frame.columns.is_unique:
            raise ValueError("The one-hot frame has two columns of the same name")
        holders = [np.empty(0, np.int32)]
        for name, column in frame.items():
            values = np.asarray(column)
            if values.dtype != bool and not column.isin([0, 1]).all():
                raise ValueError(
                    f"The column {name!r} is not one-hot: it holds {column[~column.isin([0, 1])].tolist()[0]!r}. For a "
                    "table with a row for each purchase, pass frame.groupby('basket')['item']"
                )
            holders.append(np.flatnonzero(values).astype(np.int32))
        baskets = np.concatenate(holders)
        self.items = np.fromiter(frame.columns.tolist(), object, frame.shape[1])
        self.by_item = Csr(
            offsets(np.array([len(rows) for rows in holders[1:]], int)), baskets, baskets.view(np.float32), len(frame)
        )

    def _read_lists(self, data: Any) -> None:
        if isinstance(data, str | Mapping) or not hasattr(data, "__iter__"):
            raise TypeError(
                f"Expected baskets, such as lists of items, not a {type(data).__name__}; read a file with read_baskets"
            )
        if isinstance(data, np.ndarray) and data.ndim == 2 and np.isin(data, (0, 1)).all():
            raise ValueError("An array of 0s and 1s could be one-hot or item ids; pass .astype(bool) or .tolist()")
        lists = data if isinstance(data, list) else list(data)
        kinds = set(map(type, lists))
        if any(issubclass(kind, str | bytes) or not hasattr(kind, "__len__") for kind in kinds):
            raise TypeError("Each basket must be a list or a set of items, and not itself a string or a number")
        indptr = offsets(np.fromiter(map(len, lists), np.int64, len(lists)))
        column: Any = functools.reduce(operator.iadd, map(list, lists) if kinds - {list, tuple} else lists, [])
        try:  # the quickest way from Python's integers to an array
            column = np.frombuffer(struct.pack(f"{len(column)}q", *column), np.int64)
        except struct.error:
            column, distinct = pd.factorize(np.fromiter(column, object, len(column)))
            is_item = np.append(~is_blank(pd.Series(distinct, dtype=object)), False)
            ids, places = Ids.encode(distinct[is_item[:-1]], "item")
            filled = np.flatnonzero(is_item[column])
            positions = places[np.cumsum(is_item)[column[filled]] - 1]
            vars(self).update(vars(self.from_rows(filled.searchsorted(indptr), positions, ids.values)))
        else:
            vars(self).update(vars(self.from_items(indptr, column)))

    def __len__(self) -> int:
        return self.by_item.n_columns

    def __iter__(self) -> Iterator[list[Any]]:
        rows = self.by_item.transposed()
        items = self.items[rows.indices].tolist()
        return (items[start:stop] for start, stop in itertools.pairwise(rows.indptr.tolist()))

    def __repr__(self) -> str:
        return f"Baskets({len(self):,} baskets, {len(self.items):,} items)"
