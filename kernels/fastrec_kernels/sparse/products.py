"""Products with a dense matrix: blocked in registers, of sparse rows, and of chosen pairs of rows."""

from typing import Any

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.simd import (
    LANES,
    WIDE_REGISTERS,
    aligned_empty,
    aligned_zeros,
    fma,
    load,
    load_part,
    splat,
    store,
    store_part,
    total,
    transpose_tile,
)
from ..runtime.threads import spread
from .csr import Csr, entries, part_bounds, writable

PANEL = 4 * LANES
STRIP = 4


def pack_panels(rows: Array) -> Array:
    """Lay rows out as (panel, factor, row of the panel), so that a product reads memory in order."""
    n_panels, n_factors = -(-len(rows) // PANEL), rows.shape[1]
    whole = np.zeros((n_panels * PANEL, n_factors), np.float32)
    whole[: len(rows)] = rows
    panels = aligned_zeros(n_panels, n_factors, PANEL)
    panels[...] = whole.reshape(n_panels, PANEL, n_factors).transpose(0, 2, 1)
    return panels


@kernel(inline=True)
def load4(array: Array, at: int) -> tuple:
    return load(array, at), load(array, at + LANES), load(array, at + 2 * LANES), load(array, at + 3 * LANES)


@kernel(inline=True)
def store4(array: Array, at: int, vectors: tuple) -> None:
    store(array, at, vectors[0])
    store(array, at + LANES, vectors[1])
    store(array, at + 2 * LANES, vectors[2])
    store(array, at + 3 * LANES, vectors[3])


@kernel(inline=True)
def fma4(weight: float, vectors: tuple, sums: tuple) -> tuple:
    w = splat(weight)
    return (
        fma(w, vectors[0], sums[0]),
        fma(w, vectors[1], sums[1]),
        fma(w, vectors[2], sums[2]),
        fma(w, vectors[3], sums[3]),
    )


@kernel(inline=True)
def multiply_panel(left: Array, panels: Array, panel: int, start: tuple, out: Array, column: int) -> None:
    """Write ``start + left @ panel.T`` to 64 columns of ``out``."""
    n_rows, n_factors = left.shape
    base, stride = panel * n_factors * PANEL, out.shape[1]
    blocked = n_rows - n_rows % STRIP if WIDE_REGISTERS else 0
    for row in range(0, blocked, STRIP):
        a = b = c = d = start
        for factor in range(n_factors):
            vectors = load4(panels, base + factor * PANEL)
            a = fma4(left[np.uint64(row), factor], vectors, a)
            b = fma4(left[np.uint64(row + 1), factor], vectors, b)
            c = fma4(left[np.uint64(row + 2), factor], vectors, c)
            d = fma4(left[np.uint64(row + 3), factor], vectors, d)
        store4(out, row * stride + column, a)
        store4(out, (row + 1) * stride + column, b)
        store4(out, (row + 2) * stride + column, c)
        store4(out, (row + 3) * stride + column, d)
    for row in range(blocked, n_rows):
        a = start
        for factor in range(n_factors):
            a = fma4(left[np.uint64(row), factor], load4(panels, base + factor * PANEL), a)
        store4(out, row * stride + column, a)


@kernel(inline=True)
def _term(matrix: Csr, entry: int, dense: Array, lane: int, sums: Any) -> Any:
    at = np.int64(np.uint32(matrix.indices[np.uint64(entry)])) * dense.shape[1] + lane
    return fma(splat(matrix.values[np.uint64(entry)]), load_part(dense, at, dense.shape[1] - lane), sums)


@kernel(inline=True)
def row_times_lanes(matrix: Csr, row: int, dense: Array, lane: int) -> Any:
    """A sparse row times 16 columns of ``dense``, in four sums so that no addition waits for the last."""
    a = b = c = d = splat(0)
    entry, stop = matrix.indptr[row], matrix.indptr[row + 1]
    while entry + 4 <= stop:
        a, b = _term(matrix, entry, dense, lane, a), _term(matrix, entry + 1, dense, lane, b)
        c, d = _term(matrix, entry + 2, dense, lane, c), _term(matrix, entry + 3, dense, lane, d)
        entry += 4
    while entry < stop:
        a = _term(matrix, entry, dense, lane, a)
        entry += 1
    return (a + b) + (c + d)


@kernel(inline=True)
def row_times_panel(matrix: Csr, row: int, dense: Array, lane: int) -> tuple:
    """A sparse row times 64 columns of ``dense``, added up in the row's order."""
    sums = splat(0), splat(0), splat(0), splat(0)
    for entry in entries(matrix.indptr, row):
        at = np.int64(np.uint32(matrix.indices[entry])) * dense.shape[1] + lane
        sums = fma4(matrix.values[entry], load4(dense, at), sums)
    return sums


@kernel(inline=True)
def row_times_dense(matrix: Csr, row: int, dense: Array, out: Array) -> None:
    """A sparse row times a matrix with padded rows."""
    width = dense.shape[1]
    for lane in range(0, width - width % PANEL, PANEL):
        store4(out, lane, row_times_panel(matrix, row, dense, lane))
    for lane in range(width - width % PANEL, width, LANES):
        store(out, lane, row_times_lanes(matrix, row, dense, lane))


@kernel(inline=True)
def dot_lanes(left: Array, left_at: int, right: Array, right_at: int, width: int) -> Any:
    """A vector whose total is the dot product of two padded rows."""
    sums = load(left, left_at) * load(right, right_at)
    for lane in range(LANES, width, LANES):
        sums = fma(load(left, left_at + lane), load(right, right_at + lane), sums)
    return sums


@kernel(inline=True)
def dot(left: Array, left_at: int, right: Array, right_at: int, width: int) -> float:
    return total(dot_lanes(left, left_at, right, right_at, width))


@kernel
def _pair_dots(left: Array, right: Array, rows: Array, columns: Array, out: Array) -> None:
    width = left.shape[1]
    for pair in range(len(out)):
        sums, left_at, right_at = splat(0), rows[pair] * width, columns[pair] * width
        for lane in range(0, width, LANES):
            sums = fma(
                load_part(left, left_at + lane, width - lane), load_part(right, right_at + lane, width - lane), sums
            )
        out[pair] = total(sums)


def pair_dots(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    """``left[row] @ right[column]`` for each pair."""
    left, right = (writable(side.astype(np.float32, copy=False)) for side in (left, right))
    out = np.empty(len(rows), np.float32)
    spread(lambda a, b: _pair_dots(left, right, rows[a:b], columns[a:b], out[a:b]), len(out), 1 << 16)
    return out


@kernel
def _sparse_times_dense(matrix: Csr, dense: Array, out: Array) -> None:
    width = dense.shape[1]
    for start in range(0, width if width >= PANEL else 0, PANEL):  # all rows reuse a panel while it is in the cache
        lane = min(start, width - PANEL)
        for row in range(len(out)):
            store4(out, row * width + lane, row_times_panel(matrix, row, dense, lane))
    for lane in range(0, width if width < PANEL else 0, LANES):
        for row in range(len(out)):
            store_part(out, row * width + lane, width - lane, row_times_lanes(matrix, row, dense, lane))


def sparse_times_dense(matrix: Csr, dense: Array, out: Array | None = None) -> Array:
    dense, bounds = writable(dense.astype(np.float32, copy=False)), part_bounds(matrix.indptr)
    out = aligned_empty(matrix.n_rows, dense.shape[1]) if out is None else out

    def multiply(part: int, _: int) -> None:
        start, stop = bounds[part : part + 2]
        _sparse_times_dense(matrix.slice_rows(start, stop), dense, out[start:stop])

    spread(multiply, len(bounds) - 1)
    return out


@kernel
def _mirror_rows(matrix: Array, start: int, stop: int) -> None:
    size = len(matrix)
    whole = stop - (stop - start) % LANES
    for column in range(0, start, LANES):
        for row in range(start, whole, LANES):
            transpose_tile(matrix, column * size + row, matrix, row * size + column)
    for row in range(start, stop):
        for column in range(start if row < whole else 0, row):
            matrix[row, column] = matrix[column, row]


def mirror_upper(matrix: Array) -> None:
    """Copy the upper triangle of a square over the lower one."""
    spread(lambda start, stop: _mirror_rows(matrix, start, stop), len(matrix), PANEL)
