"""Scores that are linear in a user's row: through a dense matrix, or along the paths of a graph."""

from typing import NamedTuple

import numpy as np

from ..runtime.bits import prefetch
from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_zeros, load_part, padded, store
from ..runtime.threads import spread
from ..sparse.csr import Csr, entries
from ..sparse.products import PANEL, sparse_times_dense
from .scores import Panels

_USES_WORTH_PACKING = 8  # of each row of the dense matrix
_CACHED_CELLS = 1 << 20


@kernel
def _pack(dense: Array, first: int, start: int, stop: int, out: Array) -> None:
    width = dense.shape[1]
    for row in range(start, stop):
        for lane in range(0, min(PANEL, width - first), LANES):
            prefetch(dense, (row + 16) * width + first + lane)
            store(out, row * PANEL + lane, load_part(dense, row * width + first + lane, width - first - lane))


def is_worth_packing(n_entries: int, dense: Array) -> bool:
    return n_entries > _USES_WORTH_PACKING * len(dense) and dense.shape[1] >= PANEL


def through_matrix(rows: Csr, dense: Array) -> Array | Panels:
    """``rows @ dense``. For many rows, its columns are copied side by side, since each row is on a page of its own."""
    if not is_worth_packing(len(rows.indices), dense):
        return sparse_times_dense(rows, dense)
    room = aligned_zeros(len(dense), PANEL)

    def panel(first: int) -> Array:
        spread(lambda start, stop: _pack(dense, first, start, stop, room), len(dense), 4096)
        return room

    return Panels(rows, panel)


@kernel
def _add_edges(edges: Csr, nodes: Array, lanes: Array, weights: Array, state: Array) -> None:
    for seed in range(len(nodes)):
        for entry in entries(edges.indptr, nodes[seed]):
            state[np.uint32(edges.indices[entry]), lanes[seed]] += weights[seed] * edges.values[entry]


class Paths(NamedTuple):
    """Σ c(l) Aˡ × seeds over lengths l from 1, read at the first ``n_targets`` nodes."""

    matrix: Csr
    transpose: Csr
    coefficients: list[float]
    n_targets: int

    def forwards(self, seeds: Csr) -> Array:
        """From each row's seeds. The first step reads only their edges, and the last reaches only the targets."""
        state = aligned_zeros(self.matrix.n_rows, padded(seeds.n_rows))
        _add_edges(self.transpose, seeds.indices, seeds.row_of_entries, seeds.values, state)
        scores = np.float32(self.coefficients[0]) * state[: self.n_targets]
        for length, coefficient in enumerate(self.coefficients[1:], 2):
            is_last = length == len(self.coefficients)
            state = sparse_times_dense(self.matrix.slice_rows(0, self.n_targets) if is_last else self.matrix, state)
            scores += np.float32(coefficient) * state[: self.n_targets]
        return np.ascontiguousarray(scores.T[: seeds.n_rows])

    def backwards(self, seeds: Csr) -> Panels:
        """From the targets, 64 at a time, so that the cost grows with them and not with the rows."""
        steps, reached = [], seeds.indices
        for _ in self.coefficients[1:]:  # each step is needed only at the nodes that the next one reads
            low, high = (int(reached.min()), int(reached.max()) + 1) if len(reached) else (0, 0)
            steps.append((low, self.transpose.slice_rows(low, high)))
            reached = steps[-1][1].indices
        rooms = [aligned_zeros(self.matrix.n_rows, PANEL) for _ in range(2)]

        def panel(first: int) -> Array:
            targets = np.arange(first, min(self.n_targets, first + PANEL), dtype=np.int32)
            lanes, (state, spare) = targets - np.int32(first), rooms
            state[:] = 0
            _add_edges(self.matrix, targets, lanes, np.full(len(targets), self.coefficients[-1], np.float32), state)
            for (low, rows), coefficient in zip(steps[::-1], self.coefficients[-2::-1], strict=True):
                state[targets, lanes] += coefficient
                sparse_times_dense(rows, state, spare[low : low + rows.n_rows])
                state, spare = spare, state
            return state

        return Panels(seeds, panel)
