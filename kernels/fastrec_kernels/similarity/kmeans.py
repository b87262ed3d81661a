"""Lloyd's k-means with a greedy k-means++ start, for sparse or dense rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..runtime.bits import lowest_bit, prefetch
from ..runtime.jit import Array, kernel
from ..runtime.simd import (
    LANES,
    aligned_zeros,
    highest,
    lanes_above,
    load,
    maximum,
    minimum,
    padded,
    splat,
    store,
    where_above,
)
from ..runtime.threads import side_by_side, spread
from ..sparse.csr import Csr, count_keys, cut_by_work, entries
from ..sparse.products import PANEL, multiply_panel, pack_panels, row_times_dense, row_times_lanes

_WORK_PER_PART = 1.2e7


class Clusters(NamedTuple):
    """Each row's cluster, the centres, the sum of squared distances to them, and the rounds that it took."""

    labels: Array
    centers: Array
    inertia: float
    n_iter: int


@kernel(inline=True)
def _best(scores: Array, offsets: Array, width: int) -> tuple[int, float]:
    best = splat(-np.inf)
    for lane in range(0, width, LANES):
        best = maximum(best, load(scores, lane) + load(offsets, lane))
    top, winner = highest(best), 0
    for lane in range(width - LANES, -1, -LANES):
        ties = ~lanes_above(splat(top), load(scores, lane) + load(offsets, lane)) & 0xFFFF
        winner = lane + lowest_bit(ties | 1 << LANES) if ties else winner
    return winner, top


@kernel
def _assign_sparse(rows: Csr, span: Array, by_column: Array, offsets: Array, room: Array, out: Array) -> None:
    for row in range(span[0], span[1]):
        row_times_dense(rows, row, by_column, room)
        out[0, row], out[1, row] = _best(room, offsets, len(offsets))


@kernel
def _assign_dense(panels: Array, span: Array, centers: Array, offsets: Array, room: Array, out: Array) -> None:
    """Here the lanes are rows, so finding their best centres needs no step across lanes."""
    zeros = splat(0), splat(0), splat(0), splat(0)
    for panel in range(span[0], span[1]):
        multiply_panel(centers, panels, panel, zeros, room, 0)
        for lane in range(0, PANEL, LANES):
            best, winner = splat(-np.inf), splat(0)
            for center in range(len(centers)):
                score = load(room, center * PANEL + lane) + splat(offsets[center])
                best, winner = maximum(best, score), where_above(score, best, splat(center), winner)
            store(out, panel * PANEL + lane, winner)
            store(out, out.shape[1] + panel * PANEL + lane, best)


@kernel
def _move(rows: Csr, moved: Array, before: Array, after: Array, first: int, last: int, sums: Array) -> None:
    """Update the sums of a range of clusters for the rows that changed cluster."""
    for place, row in enumerate(moved):
        ahead = rows.indptr[moved[min(place + 8, len(moved) - 1)]]
        prefetch(rows.values, ahead)
        prefetch(rows.values, ahead + LANES)
        for cluster, sign in ((before[row], -1.0), (after[row], 1.0)):
            if first <= cluster < last:
                cluster_sums, values = sums[cluster], rows.values[rows.indptr[row] : rows.indptr[row + 1]]
                if len(values) == len(cluster_sums):
                    for column in range(len(values)):
                        cluster_sums[column] += sign * values[column]
                else:
                    for entry in entries(rows.indptr, row):
                        cluster_sums[np.uint32(rows.indices[entry])] += sign * rows.values[entry]


@kernel
def _try(rows: Csr, span: Array, trials: Array, trial_norms: Array, norms: Array, nearest: Array, out: Array) -> None:
    """Each row's squared distance to its nearest centre, were each of 16 trial centres added."""
    for row in range(span[0], span[1]):
        products = row_times_lanes(rows, row, trials, 0)
        squares = maximum(splat(norms[row]) + load(trial_norms, 0) - products - products, splat(0))
        store(out, row * LANES, minimum(squares, splat(nearest[row])))


def _parts(rows: Csr, width: int) -> Array:
    work = len(rows.values) * (width + 32) / 8 + rows.n_rows * width
    return cut_by_work(rows.indptr, work / _WORK_PER_PART)


def plus_plus(rows: Csr, n_clusters: int, rng: np.random.Generator) -> Array:
    """Starting centres. Each is the best of a few rows, drawn by squared distance from those before."""
    norms = rows.row_squares().astype(np.float32)
    nearest, bounds = np.full(rows.n_rows, np.inf, np.float32), _parts(rows, LANES)
    trials, trial_norms = aligned_zeros(rows.n_columns, LANES), aligned_zeros(LANES)
    distances = aligned_zeros(rows.n_rows, LANES)
    n_trials = min(LANES, 2 + int(math.log(n_clusters)))

    def try_part(part: int, _: int) -> Array:
        _try(rows, bounds[part : part + 2], trials, trial_norms, norms, nearest, distances)
        return np.einsum("ij->j", distances[bounds[part] : bounds[part + 1]])

    chosen, candidates = [], rng.integers(rows.n_rows, size=1)
    for _ in range(n_clusters):
        trials[:, : len(candidates)], trial_norms[: len(candidates)] = (
            rows.take_rows(candidates).to_dense().T,
            norms[candidates],
        )
        best = np.sum(spread(try_part, len(bounds) - 1), axis=0)[: len(candidates)].argmin()
        chosen.append(candidates[best])
        nearest[:] = distances[:, best]
        weights = np.cumsum(nearest, dtype=np.float64)
        candidates = np.minimum(weights.searchsorted(rng.random(n_trials) * weights[-1], "right"), rows.n_rows - 1)
    return rows.take_rows(np.array(chosen)).to_dense()


def _assigner(rows: Csr, n_clusters: int) -> Callable[[Array], tuple[Array, Array]]:
    """A function from centres to each row's nearest, which has the highest x · c - |c|² / 2, and that score."""
    is_dense, bounds = len(rows.values) == rows.n_rows * rows.n_columns, _parts(rows, n_clusters)
    out = np.empty((2, -(-rows.n_rows // PANEL) * PANEL), np.float32)
    offsets = np.full(padded(n_clusters), -np.inf, np.float32)
    data: Array | Csr
    if is_dense:
        kind, data, bounds = _assign_dense, pack_panels(rows.values.reshape(rows.n_rows, -1)), -(-bounds // PANEL)
        laid_out = by_center = aligned_zeros(n_clusters, rows.n_columns)
    else:
        kind, data, laid_out = _assign_sparse, rows, aligned_zeros(rows.n_columns, len(offsets))
        by_center = laid_out[:, :n_clusters].T

    def assign_part(part: int, _: int) -> None:
        kind(data, bounds[part : part + 2], laid_out, offsets, np.empty((n_clusters, PANEL), np.float32), out)

    def assign(centers: Array) -> tuple[Array, Array]:
        jobs: list = [partial(np.einsum, "ij,ij->i", centers, centers), partial(np.copyto, by_center, centers)]
        offsets[:n_clusters] = -0.5 * side_by_side(jobs, centers.size)[0]
        spread(assign_part, len(bounds) - 1)
        return out[0, : rows.n_rows].astype(np.int32), out[1, : rows.n_rows]

    return assign


def _fill_empty(labels: Array, counts: Array, distances: Array) -> None:
    """Give each empty cluster the row farthest from its centre, among those that can be spared."""
    empty = np.flatnonzero(counts == 0).tolist()
    for row in np.argsort(-distances, kind="stable"):
        if not empty or distances[row] <= 0:  # the rest lie on their centres
            return
        if counts[labels[row]] > 1:
            counts[labels[row]] -= 1
            labels[row] = empty.pop(0)
            counts[labels[row]] = 1


def lloyd(rows: Csr, centers: Array, max_iter: int, tolerance: float = 0.0) -> Clusters:
    """Refine centres until no row moves, or they shift by less than ``tolerance`` of a column's variance."""
    n_clusters, norms, assign = len(centers), rows.row_squares(), _assigner(rows, len(centers))
    labels, centers, sums = np.full(rows.n_rows, -1, np.int32), centers.astype(np.float64), np.zeros(centers.shape)
    earlier = np.empty_like(centers)

    def move_to(nearest: Array) -> int:
        """After the first rounds few rows move, so updating the sums is far cheaper than redoing them."""
        moved = np.flatnonzero(nearest != labels)
        share = n_clusters if len(moved) * len(rows.values) < 500_000 * rows.n_rows else -(-n_clusters // 4)
        spread(lambda first, last: _move(rows, moved, labels, nearest, first, last, sums), n_clusters, share)
        labels[:] = nearest
        return len(moved)

    for n_iter in range(1, max_iter + 1):
        nearest, scores = assign(centers)
        counts = count_keys(nearest, n_clusters)
        if not counts.all():
            _fill_empty(nearest, counts, norms * (1 - 1e-6) - 2 * scores)
        if not move_to(nearest):
            break
        earlier, centers = centers, np.divide(sums, np.maximum(counts, 1.0)[:, None], out=earlier)
        centers[counts == 0] = earlier[counts == 0]
        shift = np.einsum("ij,ij->", np.subtract(centers, earlier, out=earlier), earlier) if tolerance else np.inf
        if n_iter == 1:
            variance = (norms.mean() - np.square(sums.sum(axis=0) / rows.n_rows).sum()) / rows.n_columns
        if shift <= tolerance * variance or n_iter == max_iter:
            move_to(assign(centers)[0])
            break
    counts = np.bincount(labels, minlength=n_clusters)
    inertia = norms.sum() + np.einsum("ij,ij->", centers, counts[:, None] * centers - 2 * sums)
    return Clusters(labels, centers, max(0.0, float(inertia)), n_iter)
