"""Fitted state as named arrays and plain values, and the checks that it passes before any kernel sees it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec.core.state import Layout, layouts_of
from fastrec.data.ids import Ids
from fastrec.data.ratings import is_sparse
from fastrec_kernels.runtime.forks import imported
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr

_CSR_PARTS = {"indptr": "int64", "indices": "int32", "values": "float32"}


class Pieces(NamedTuple):
    """What goes into the members of a file, and what goes into its manifest."""

    arrays: dict[str, Array]
    plain: dict[str, Any]


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def take_apart(holder: object, pieces: Pieces, prefix: str = "") -> Pieces:
    for field, layout in layouts_of(type(holder)).items():
        name = prefix + field
        require(hasattr(holder, field), f"{name} was never set")
        value = getattr(holder, field)
        if layout.kind == "json":
            pieces.plain[name] = value
        elif layout.kind == "table":
            pieces.plain[name] = holder.as_saved()  # type: ignore[attr-defined]
        elif not isinstance(layout.kind, str):
            pieces.plain[name] = value is not None
            if value is not None:
                take_apart(value, pieces, f"{name}.")
        elif layout.kind == "ids" and value.values.dtype == object:
            pieces.plain[name] = value.values.tolist()
        elif layout.kind == "csr":
            if is_sparse(value):
                pieces.plain[name] = {"scipy": type(value).__name__, "n_columns": value.shape[1]}
                value = value.tocsr(copy=True)
                value.sum_duplicates()
                value = Csr(value.indptr.astype(np.int64), value.indices.astype(np.int32), value.data, value.shape[1])
            require(isinstance(value, Csr), f"{name} is declared as 'csr', and is a {type(value).__name__}")
            pieces.arrays.update({f"{name}.{part}": getattr(value, part) for part in _CSR_PARTS})
        else:
            require(not is_sparse(value), f"{name} is a SciPy matrix; declare it as 'csr'")
            pieces.arrays[name] = value.values if layout.kind == "ids" else np.asarray(value, layout.kind, order="C")
    return pieces


def users_own_fields(cls: type) -> set[str]:
    ours = next(base for base in cls.__mro__ if base.__module__.startswith("fastrec."))
    return layouts_of(cls).keys() - layouts_of(ours).keys()


class Assembler:
    """Puts pieces together again. Only the fields of a user's own class may hold NaN, infinity or a SciPy matrix."""

    def __init__(self, pieces: Pieces, version: int, model: type) -> None:
        self.pieces, self.version, self.users_own = pieces, version, users_own_fields(model)
        self.sizes: dict[str | int, int] = {}
        self.highest: list[tuple[str, Any, int]] = []

    def fields(self, cls: type, prefix: str = "") -> dict[str, Any]:
        layouts = {field: layout for field, layout in layouts_of(cls).items() if layout.since <= self.version}
        found = {field: self._piece(prefix + field, layout) for field, layout in layouts.items()}
        for name, dimension, highest in () if prefix else self.highest:
            require(highest < self.sizes.get(dimension, highest + 1), f"{name} points past the last of the {dimension}")
        return found

    def _piece(self, name: str, layout: Layout) -> Any:
        if layout.kind == "json":
            return self.pieces.plain[name]
        if layout.kind == "table":
            index = Ids.encode(self.pieces.plain[name]["ids"], "item")[0].index
            return pd.DataFrame(
                {n: pd.Series(c, index, object) for n, c in self.pieces.plain[name]["columns"].items()}, index
            )
        if not isinstance(layout.kind, str):
            return layout.kind(**self.fields(layout.kind, f"{name}.")) if self.pieces.plain[name] else None
        if layout.kind == "ids":
            return self._ids(name, *layout.shape)
        if layout.kind == "csr":
            return self._csr(name, *layout.shape)
        array = self._array(name, layout.kind, layout.shape)
        if layout.indexes and array.size:
            require(array.min() >= 0, f"{name} holds a negative position")
            self.highest.append((name, layout.indexes, int(array.max())))
        return array if layout.shape else array.item()

    def _array(self, name: str, dtype: str | None, shape: tuple[str | int, ...]) -> Array:
        require(name in self.pieces.arrays, f"{name} is missing")
        array = self.pieces.arrays[name]
        require(
            array.dtype == (dtype or array.dtype) and array.flags.c_contiguous, f"{name} is not an array of {dtype}"
        )
        require(array.ndim == len(shape), f"{name} has {array.ndim} dimensions, not {len(shape)}")
        for dimension, size in zip(shape, array.shape, strict=True):
            self._measure(name, dimension, size)
        if array.dtype.kind == "f" and array.size and name.partition(".")[0] not in self.users_own:
            require(np.isfinite([array.min(), array.max()]).all(), f"{name} holds NaN or infinity")
        return array

    def _measure(self, name: str, dimension: str | int, size: int) -> None:
        expected = dimension if isinstance(dimension, int) else self.sizes.setdefault(dimension, size)
        require(0 <= size == expected, f"{name} has {size} {dimension}, where {expected} are expected")

    def _ids(self, name: str, dimension: Any) -> Ids:
        if name in self.pieces.plain:
            listed = self.pieces.plain[name]
            require({type(value) for value in listed} in ({str}, {int}), f"{name} is not a list of ids")
            self._measure(name, dimension, len(listed))
            values = np.array(listed, object)
        else:
            values = self._array(name, "int64", (dimension,))
        require(len(values) and (values[1:] > values[:-1]).all(), f"{name} is empty or out of order")
        return Ids(values, dimension.removesuffix("s"))

    def _csr(self, name: str, rows: Any, columns: Any) -> Any:
        foreign = self.pieces.plain.get(name) if name in self.users_own else None
        dtypes = _CSR_PARTS | ({"values": None} if foreign else {})
        indptr, indices, values = (
            self._array(f"{name}.{part}", dtype, (f"{'offsets' if part == 'indptr' else 'entries'} of {name}",))
            for part, dtype in dtypes.items()
        )
        self._measure(name, rows, len(indptr) - 1)
        if foreign and "n_columns" in foreign:
            self._measure(name, columns, foreign["n_columns"])
        n_columns = columns if isinstance(columns, int) else self.sizes.get(columns, int(indices.max(initial=-1)) + 1)
        matrix = Csr(indptr, indices, values, n_columns)
        require(matrix.is_canonical(), f"{name} has an index out of range or out of order")
        if not foreign:
            return matrix
        sparse, (layout, _, kind) = imported("scipy.sparse"), foreign["scipy"].partition("_")
        rebuilt = sparse.csr_array if kind == "array" else sparse.csr_matrix
        return rebuilt((values, indices, indptr), (matrix.n_rows, n_columns)).asformat(layout)
