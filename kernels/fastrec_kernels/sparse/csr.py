"""The sparse matrix that every kernel takes, and the counting sorts that build it."""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.threads import spread


class Csr(NamedTuple):
    """Compressed rows. Unlike in SciPy, a stored zero is an observation."""

    indptr: Array
    indices: Array
    values: Array
    n_columns: int

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def degrees(self) -> Array:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def column_degrees(self) -> Array:
        return count_keys(self.indices, self.n_columns)

    @property
    def row_of_entries(self) -> Array:
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), self.degrees)

    def with_values(self, values: Array) -> "Csr":
        return self._replace(values=np.ascontiguousarray(values, np.float32))

    def with_ones(self) -> "Csr":
        return self.with_values(np.ones(len(self.indices), np.float32))

    def row(self, row: int) -> tuple[Array, Array]:
        span = slice(self.indptr[row], self.indptr[row + 1])
        return self.indices[span], self.values[span]

    def to_dense(self) -> Array:
        dense = np.zeros((self.n_rows, self.n_columns), np.float32)
        dense[self.row_of_entries, self.indices] = self.values
        return dense

    def less_by_row(self, amounts: Array) -> "Csr":
        return self.with_values(self.values - np.repeat(amounts, self.degrees))

    def normalized(self, prior: float = 0.0) -> "Csr":
        """With each value divided by its row's sum plus ``prior``, unless that is 0."""
        sums = self.row_sums() + prior
        return self.with_values(self.values / np.repeat(np.where(sums, sums, 1), self.degrees))

    def with_unit_ones(self) -> "Csr":
        """Equal values in each row, which give it a length of 1."""
        return self.with_values(np.repeat(np.maximum(self.degrees, 1) ** -0.5, self.degrees))

    def row_sums(self) -> Array:
        return self._row_moments()[0]

    def row_squares(self) -> Array:
        return self._row_moments()[1]

    def row_means(self) -> Array:
        return self.row_sums() / np.maximum(self.degrees, 1)

    def _row_moments(self) -> Array:
        moments = np.empty((2, self.n_rows))
        _sum_rows(self.indptr, self.values, moments)
        return moments

    def slice_rows(self, start: int, stop: int) -> "Csr":
        span = slice(self.indptr[start], self.indptr[stop])
        return Csr(self.indptr[start : stop + 1] - span.start, self.indices[span], self.values[span], self.n_columns)

    def take_rows(self, rows: Array) -> "Csr":
        if len(rows) and (rows[1:] - rows[:-1] == 1).all():
            return self.slice_rows(rows[0], rows[-1] + 1)
        return self._take_stretches(self.indptr[rows], self.indptr[rows + 1])

    def take_rows_or_empty(self, rows: Array) -> "Csr":
        """With an empty row for each -1."""
        return self._take_stretches(self.indptr[rows], self.indptr[np.where(rows < 0, rows, rows + 1)])

    def _take_stretches(self, starts: Array, stops: Array) -> "Csr":
        indptr = offsets(stops - starts)
        taken = Csr(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32), self.n_columns)
        _copy_rows(self, starts, taken)
        return taken

    def keep(self, mask: Array) -> "Csr":
        """The entries at which ``mask`` is true."""
        kept = np.flatnonzero(mask)
        return Csr(np.searchsorted(kept, self.indptr), self.indices.take(kept), self.values.take(kept), self.n_columns)

    def with_empty_row(self) -> "Csr":
        return self._replace(indptr=np.append(self.indptr, self.indptr[-1]))

    def places(self, rows: Array, columns: Array) -> Array:
        """Where each pair is stored, or -1. A row or column of -1 is nowhere."""
        out = np.empty(len(rows), np.int64)
        _find_all(self, rows, columns, out)
        return out

    def take_columns(self, columns: Array) -> "Csr":
        """The submatrix of these rising columns."""
        places = np.full(self.n_columns, -1, np.int32)
        places[columns] = np.arange(len(columns))
        renumbered = take(places, self.indices)
        return Csr(self.indptr, renumbered, self.values, len(columns)).keep(renumbered >= 0)

    def is_canonical(self) -> bool:
        """Whether the offsets are sound, and each row's columns rise within bounds. It trusts nothing."""
        indptr, indices = self.indptr, self.indices
        if not (len(indptr) and indptr[0] == 0 and indptr[-1] == len(indices) == len(self.values)):
            return False
        if self.degrees.min(initial=0) < 0 or indices.min(initial=0) < 0 or indices.max(initial=-1) >= self.n_columns:
            return False
        rises = np.concatenate([[True], indices[1:] > indices[:-1], [True]])
        rises[indptr] = True
        return bool(rises.all())

    def starts_pair(self) -> Array:
        """Whether each entry, and the end after the last, differs in row or column from the entry before."""
        starts = np.ones(len(self.indices) + 1, bool)
        np.not_equal(self.indices[1:], self.indices[:-1], out=starts[1:-1])
        starts[self.indptr] = True
        return starts

    def without_empty(self, has_row: Array, has_column: Array) -> "Csr":
        """Renumber without the rows and columns that are false in the masks, which must hold no entry."""
        renumbered = np.cumsum(has_column, dtype=np.int32) - 1
        indices = self.indices if has_column.all() else take(renumbered, self.indices)
        return Csr(self.indptr[np.append(True, has_row)], indices, self.values, int(has_column.sum()))

    def placed(self, rows: Array, n_rows: int, columns: Array, n_columns: int) -> "Csr":
        """Renumber into a larger matrix. ``rows`` and ``columns`` give the new, rising positions."""
        degrees = np.zeros(n_rows, np.int64)
        degrees[rows] = self.degrees
        indices = self.indices if n_columns == self.n_columns else take(columns, self.indices)
        return Csr(offsets(degrees), indices, self.values, n_columns)

    def __reduce__(self) -> tuple:
        return _unpickle, tuple(self)

    def sorted(self) -> "Csr":
        """With each row's columns rising. It is for rows of about one length, such as lists."""
        keys = np.full((self.n_rows, self.degrees.max(initial=0)), np.iinfo(np.int64).max)
        is_filled = np.arange(keys.shape[1]) < self.degrees[:, None]
        keys[is_filled] = self.indices.astype(np.int64) << 32 | self.values.view(np.uint32)
        keys.sort(axis=1)
        keys = keys[is_filled]
        return self._replace(indices=(keys >> 32).astype(np.int32), values=keys.astype(np.uint32).view(np.float32))

    def transposed(self) -> "Csr":
        indptr, rows, values = transpose(self.indptr, self.indices, self.values, self.n_columns)
        return Csr(indptr, rows, values, self.n_rows)


def _unpickle(indptr: Array, indices: Array, values: Array, n_columns: int) -> Csr:
    # Worker processes receive read-only arrays, for which every kernel would compile again.
    return Csr(writable(indptr), writable(indices), writable(values), n_columns)


def writable(array: Array) -> Array:
    return np.require(array, requirements=["C", "W", "E"])


def empty_csr(n_rows: int, n_columns: int) -> Csr:
    return Csr(np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), n_columns)


def as_rows(dense: Array) -> Csr:
    """A dense float32 matrix as compressed rows that store every cell."""
    n_rows, n_columns = dense.shape
    columns = np.tile(np.arange(n_columns, dtype=np.int32), n_rows)
    return Csr(np.arange(n_rows + 1) * n_columns, columns, dense.reshape(-1), n_columns)


def places_among(matrix: Csr, columns: Array) -> Array:
    """Where each row stores each of its own row of ``columns``, or -1."""
    rows = np.repeat(np.arange(len(columns), dtype=np.int32), columns.shape[1])
    return matrix.places(rows, columns.ravel()).reshape(columns.shape)


def stack(blocks: list[Csr]) -> Csr:
    """Matrices one under the other."""
    degrees, indices, values = (
        np.concatenate(parts) for parts in zip(*((b.degrees, b.indices, b.values) for b in blocks), strict=True)
    )
    return Csr(offsets(degrees), indices, values, blocks[0].n_columns)


def offsets(lengths: Array) -> Array:
    """Where each of consecutive runs starts, and where the last one ends."""
    result = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=result[1:])
    return result


def stretches(starts: Array, stops: Array) -> tuple[Array, Array]:
    """The offsets of ranges laid end to end, and all their numbers."""
    indptr = offsets(stops - starts)
    return indptr, np.repeat(starts - indptr[:-1], stops - starts) + np.arange(indptr[-1])


def balanced_bounds(indptr: Array, n_parts: int) -> Array:
    """Cut the rows into ranges with about as many entries each."""
    if n_parts == 1:
        return np.array([0, len(indptr) - 1])
    bounds = np.searchsorted(indptr, np.arange(n_parts + 1) * indptr[-1] // n_parts)
    bounds[-1] = len(indptr) - 1
    return bounds


def cut_by_work(indptr: Array, loads: float) -> Array:
    """An even number of row ranges of at most a load each, or just one if waking a thread would not pay."""
    return balanced_bounds(indptr, 2 * math.ceil(loads / 2) if loads > 0.25 else 1)


def part_bounds(indptr: Array, n_sums: int = 0) -> Array:
    """Row ranges worth a thread each, and few enough that ``n_sums`` private sums apiece cost little."""
    n_parts = int(min(16, indptr[-1] // max(200_000, 8 * n_sums)))
    return balanced_bounds(indptr, max(1, n_parts - n_parts % 2))


@kernel(inline=True)
def entries(indptr: Array, row: int) -> range:
    # A start known not to be negative spares every access Numba's check for an index from the end.
    return range(max(indptr[row], 0), indptr[row + 1])


@kernel(inline=True)
def search(indices: Array, start: int, stop: int, wanted: int) -> int:
    """The first place in a sorted stretch whose value is at least ``wanted``."""
    while start < stop:
        middle = (start + stop) >> 1
        below = indices[middle] < wanted
        start = middle + 1 if below else start
        stop = stop if below else middle
    return start


@kernel(inline=True)
def find(matrix: Csr, row: int, column: int) -> int:
    """The place of an entry, or -1."""
    stop = matrix.indptr[row + 1]
    place = search(matrix.indices, matrix.indptr[row], stop, column)
    return place if place < stop and matrix.indices[place] == column else -1


@kernel
def _copy_rows(matrix: Csr, starts: Array, out: Csr) -> None:
    for row in range(len(starts)):
        span = entries(out.indptr, row)
        indices, values = matrix.indices[starts[row] :], matrix.values[starts[row] :]
        for place in range(len(span)):
            out.indices[span.start + place] = indices[place]
        for place in range(len(span)):
            out.values[span.start + place] = values[place]


@kernel
def _find_all(matrix: Csr, rows: Array, columns: Array, out: Array) -> None:
    for pair in range(len(out)):
        out[pair] = find(matrix, rows[pair], columns[pair]) if rows[pair] >= 0 else -1


@kernel
def _sum_rows(indptr: Array, values: Array, moments: Array) -> None:
    for row in range(len(indptr) - 1):
        row_sum = squares = 0.0
        for entry in entries(indptr, row):
            row_sum += values[entry]
            squares += np.float64(values[entry]) * values[entry]
        moments[0, row], moments[1, row] = row_sum, squares


@kernel
def _count(keys: Array, counts: Array) -> None:
    for key in keys:
        counts[np.uint32(key)] += 1


def count_keys(keys: Array, n_keys: int) -> Array:
    """``np.bincount`` without its int64 copy of the keys."""
    counts = np.zeros(n_keys, np.int64)
    _count(keys, counts)
    return counts


@kernel
def _place(keys: Array, cursors: Array, order: Array) -> None:
    for index in range(len(keys)):
        key = np.uint32(keys[index])
        order[cursors[key]] = index
        cursors[key] += 1


def group(keys: Array, n_keys: int) -> tuple[Array, Array]:
    """A stable counting sort: each key's offset, and the order that sorts the keys."""
    indptr = offsets(count_keys(keys, n_keys))
    order = np.empty(len(keys), np.int32)
    _place(keys, indptr.copy(), order)
    return indptr, order


def places_of(keys: Array, n_keys: int) -> Csr:
    """A row for each key, holding the places at which it occurs."""
    return Csr(*group(keys, n_keys), np.ones(len(keys), np.float32), len(keys))


@kernel
def _scatter(
    indptr: Array, indices: Array, cargo: Array, first: int, last: int, cursors: Array, out: tuple[Array, Array]
) -> None:
    rows, moved = out
    for row in range(first, last):
        for entry in entries(indptr, row):
            column = np.uint32(indices[entry])
            place = np.uint64(cursors[column])
            rows[place] = row
            moved[place] = cargo[entry]
            cursors[column] += 1


def transpose(indptr: Array, indices: Array, cargo: Array, n_columns: int) -> tuple[Array, Array, Array]:
    """Regroup entries, each with four bytes of cargo, by column. Rows come out in rising order."""
    bounds = part_bounds(indptr, n_columns)
    n_parts, ends = len(bounds) - 1, indptr[bounds]
    counts = np.array(spread(lambda a, b: count_keys(indices[ends[a] : ends[b]], n_columns), n_parts))
    by_column = offsets(counts.sum(axis=0))
    cursors = by_column[:-1] + counts.cumsum(axis=0) - counts
    rows, moved = np.empty_like(indices), np.empty_like(cargo)
    words, out = cargo.view(np.int32), (rows, moved.view(np.int32))
    spread(lambda a, b: _scatter(indptr, indices, words, bounds[a], bounds[b], cursors[a], out), n_parts)
    return by_column, rows, moved


def sort_pairs(rows: Array, columns: Array, n_rows: int, n_columns: int) -> tuple[Array, Array, Array | None]:
    """Sort pairs by row, then column, then arrival: the offsets, the columns and the order (None if kept)."""
    if (rows[1:] >= rows[:-1]).all():
        indptr = np.searchsorted(rows, np.arange(n_rows + 1, dtype=np.int32))
        if ((columns[1:] >= columns[:-1]) | (rows[1:] != rows[:-1])).all():
            return indptr, columns, None
        order = np.arange(len(rows), dtype=np.int32)
        by_column, rows, order = transpose(indptr, columns, order, n_columns)
    else:
        by_column, order = group(columns, n_columns)
        rows = take(rows, order)
    return transpose(by_column, rows, order, n_rows)


def count_pairs(rows: Array, columns: Array, n_rows: int, n_columns: int) -> Csr:
    """How often each pair occurs."""
    indptr, columns, _ = sort_pairs(rows, columns, n_rows, n_columns)
    starts = np.flatnonzero(Csr(indptr, columns, columns, n_columns).starts_pair())
    return Csr(starts.searchsorted(indptr), columns[starts[:-1]], np.diff(starts).astype(np.float32), n_columns)


@kernel
def _take(source: Array, order: Array, out: Array) -> None:
    for index in range(len(order)):
        out[index] = source[np.uint32(order[index])]


def take(source: Array, order: Array) -> Array:
    """``source[order]`` for elements of four or eight bytes, on all threads."""
    out = np.empty(len(order), source.dtype)
    words, out_words = (array.view(f"i{source.itemsize}") for array in (np.ascontiguousarray(source), out))
    words.flags.writeable = False  # one compilation, whether or not the source is read-only
    spread(lambda a, b: _take(words, order[a:b], out_words[a:b]), len(order), 1 << 18)
    return out
