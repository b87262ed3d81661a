"""Users' own ids, and their positions. Everything past this module works on positions."""

import bisect
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import spread
from fastrec_kernels.sparse import integers
from fastrec_kernels.sparse.csr import take

_EXACT_FLOATS = 2**53
_LONG = 100_000  # from here on, a column is worth sharing among threads


def as_column(values: Any) -> Any:
    """One value or many, as a one-dimensional NumPy or pandas array, without changing any value's type."""
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    elif hasattr(values, "__array__") and not isinstance(values, pd.api.extensions.ExtensionArray):
        values = np.atleast_1d(values)
    elif not isinstance(values, pd.api.extensions.ExtensionArray):
        listed = list(values) if pd.api.types.is_list_like(values) else [values]
        values = np.fromiter(listed, object, len(listed))
    if values.ndim != 1:
        raise ValueError(f"Expected one value or a flat sequence, not an array of shape {values.shape}")
    return values


def picked(column: Any, positions: Array) -> Any:
    """The values of a NumPy or pandas array at these positions."""
    if len(positions) > _LONG and isinstance(column, pd.arrays.ArrowExtensionArray):
        texts = pa.array(column)
        parts = spread(lambda start, stop: texts.take(positions[start:stop]), len(positions), _LONG)
        return pd.array(pa.chunked_array(parts), column.dtype)
    is_long = len(positions) > _LONG and column.dtype == np.int64
    return take(column, positions) if is_long else column.take(positions)


def _normalise(ids: Array, noun: str) -> Array:
    """Ids as int64 where they fit, and otherwise as Python integers or strings."""
    if ids.dtype == np.int64:
        return ids
    kind = pd.api.types.infer_dtype(ids, skipna=False) if len(ids) else "integer"
    if kind == "string":
        return ids.astype(object, copy=False)
    if kind == "decimal" and all(value.is_finite() and value == int(value) for value in ids):
        ids, kind = np.array([int(value) for value in ids], object), "integer"
    if kind in ("floating", "mixed-integer-float"):
        floats = ids.astype(np.float64)
        limit = 2 ** (np.finfo(ids.dtype).nmant + 1) if ids.dtype.kind == "f" else _EXACT_FLOATS
        if (inexact := ~((floats == np.floor(floats)) & (np.abs(floats) < limit))).any():
            raise TypeError(f"{noun} ids must be integers or strings, not floats such as {floats[inexact][0]}")
        return floats.astype(np.int64)
    if kind != "integer":
        names = " and ".join(sorted({type(value).__name__ for value in ids}))
        raise TypeError(f"{noun} ids must be all integers or all strings, not {names}; convert them with str")
    if ids.dtype == np.uint64 and len(ids) and ids.max() >= 2**63:
        return ids.astype(object)
    try:
        return ids.astype(np.int64, copy=False)
    except OverflowError:
        return np.array([int(value) for value in ids], object)


def _is_signed_integers(column: Any) -> bool:
    return isinstance(column, np.ndarray) and np.can_cast(column.dtype, np.int64) and column.dtype.kind in "iu"


def _is_narrow(low: int, high: int, count: int) -> bool:
    """Whether a table over the whole range is no larger than a hash table would be."""
    return high - low < 4 * count + 2**18


class Ids:
    """Sorted, distinct ids of one kind (``noun``): all integers or all strings."""

    def __init__(self, values: Array, noun: str) -> None:
        self.values = values
        self.noun = noun

    @classmethod
    def encode(cls, column: Any, noun: str) -> tuple["Ids", Array]:
        """The distinct ids in a column, and each row's position among them."""
        column = as_column(column)
        if _is_signed_integers(column) and len(column):
            low, high = int(column.min()), int(column.max())
            if _is_narrow(low, high, len(column)):
                values, positions = integers.rank_dense(integers.frozen(column), low, high)
                return cls(values, noun), positions
        codes, distinct = _factorize(column, noun)
        values = _normalise(distinct, noun)
        are_strings = len(values) and isinstance(values[0], str)
        order = (pd.array(values, "string[pyarrow]") if are_strings and len(values) > 300 else values).argsort()
        if are_strings and values[order[0]] == "":
            raise ValueError(f"The {noun} id is missing in row {np.argmax(codes == order[0])}")
        rank = np.empty(len(values), np.int32)
        rank[order] = np.arange(len(values))
        return cls(values[order], noun), rank.take(codes)

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ids, (self.values, self.noun)

    @derived
    def are_strings(self) -> bool:
        return len(self) > 0 and isinstance(self.values[0], str)

    @derived
    def index(self) -> pd.Index:
        return pd.Index(self.values.copy(), name=self.noun)

    def take(self, positions: Array) -> Any:
        """The ids at these positions, as a column for a frame."""
        return picked(self._column, positions)

    @derived
    def _column(self) -> Any:
        return as_column(self.index) if self.are_strings else self.values

    def subset(self, keep: Array) -> "Ids":
        return Ids(self.values[keep], self.noun)

    def union(self, others: Any) -> "Places":
        """With other ids too, and where these are among them all."""
        if not isinstance(others, Ids):
            others = Ids.encode(self.same_kind(np.asarray(as_column(others))), self.noun)[0]
        if others is self or not len(new := others.values[self.positions(others) < 0]):
            return self.among(self)
        values = self.values.astype(np.result_type(self.values, new), copy=False)
        places = values.searchsorted(new)
        own = np.delete(np.arange(len(values) + len(new), dtype=np.int32), places + np.arange(len(new)))
        return Places(Ids(np.insert(values, places, new), self.noun), own)

    def among(self, wider: "Ids") -> "Places":
        return Places(wider, wider.positions(self))

    def same_kind(self, ids: Array) -> Array:
        """Normalise ids, and raise if they are strings where ours are integers, or the reverse."""
        ids = _normalise(ids, self.noun)
        if len(ids) and len(self) and isinstance(ids[0], str) != self.are_strings:
            ours, theirs = ("strings", "an integer") if self.are_strings else ("integers", "a string")
            raise TypeError(
                f"The {self.noun} ids are {ours}, such as {self.values[:1].tolist()[0]!r}, "
                f"but {ids[:1].tolist()[0]!r} is {theirs}"
            )
        return ids

    def positions(self, ids: Any) -> Array:
        """Each id's position, or -1 for one that is unknown."""
        if ids is self:
            return np.arange(len(self), dtype=np.int32)
        if type(ids) in (int, str) and isinstance(ids, str) == self.are_strings:
            place = bisect.bisect_left(known := self._sequence, ids)
            return np.array([place if place < len(known) and known[place] == ids else -1], np.int32)
        if isinstance(ids, Ids):  # a few of them are not worth a dictionary of ours
            return (self._search if 8 * len(ids) < len(self) else self._find)(self.same_kind(ids.values))
        column = as_column(ids)
        if _is_signed_integers(column) or len(column) < 100:
            if not _is_signed_integers(column) and (missing := pd.isna(column)).any():
                raise ValueError(f"The {self.noun} id is missing in row {missing.argmax()}")
            return self._find(self.same_kind(np.asarray(column)))
        codes, distinct = _factorize(column, self.noun)
        return self._find(self.same_kind(distinct)).take(codes)

    def require(self, ids: Any) -> Array:
        """Each id's position; an unknown id raises."""
        column = as_column(ids)
        positions = self.positions(column)
        if (unknown := positions < 0).any():
            example = np.asarray(column[unknown][:1]).tolist()[0]
            others = f" (and {unknown.sum() - 1:,} more)" if unknown.sum() > 1 else ""
            raise ValueError(f"Unknown {self.noun} {example!r}{others}: it is not in the training data")
        return positions

    def _find(self, ids: Array) -> Array:
        if ids.dtype == object or self.values.dtype == object or not len(self):
            lookup = self._dictionary.get
            return np.array([lookup(value, -1) for value in ids.tolist()], np.int32)
        if len(ids) > 1000 and self._table is not None:
            return integers.look_up(integers.frozen(ids), int(self.values[0]), self._table)
        return self._search(ids)

    def _search(self, ids: Array) -> Array:
        places = np.minimum(self.values.searchsorted(ids), len(self) - 1)
        return np.where(self.values[places] == ids, places, -1).astype(np.int32)

    @derived
    def _sequence(self) -> Any:
        """The ids as Python's own values, without a copy."""
        return self.values if self.values.dtype == object else self.values.data

    @derived
    def _dictionary(self) -> dict[Any, int]:
        return {value: position for position, value in enumerate(self.values.tolist())}

    @derived
    def _table(self) -> Array | None:
        low, high = int(self.values[0]), int(self.values[-1])
        if not _is_narrow(low, high, len(self)):
            return None
        table = np.full(high - low + 1, -1, np.int32)
        table[self.values - low] = np.arange(len(self))
        return table


class Places(NamedTuple):
    """Ids, and the positions of some of them."""

    ids: Ids
    positions: Array


def _factorize(column: Any, noun: str) -> tuple[Array, Array]:
    is_coded = isinstance(column, pd.Categorical) and len(column) > len(column.categories)
    codes, distinct = (column.codes, column.categories) if is_coded else pd.factorize(column)
    if len(codes) and codes.min() < 0:
        raise ValueError(f"The {noun} id is missing in row {codes.argmin()}")
    if is_coded:  # some categories may have no row
        used, codes = integers.rank_dense(integers.frozen(codes), 0, len(distinct) - 1)
        distinct = distinct.array.take(used)
    return codes, np.asarray(distinct)
