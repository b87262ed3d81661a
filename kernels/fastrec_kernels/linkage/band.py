"""The first stage of single linkage: Kruskal's algorithm on the most similar pairs of nodes."""

from typing import NamedTuple

import numpy as np

from ..runtime.bits import count_bits, lowest_bit
from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, lanes_above, load, splat
from ..runtime.threads import spread
from ..similarity.row_blocks import split_block
from ..sparse.csr import Csr, entries, group, take
from .forest import (
    Links,
    Side,
    find_root,
    joined,
    room_for,
    screen_of,
    unite,
)

_SAMPLED_ROWS = 64
WORD = 64


@kernel(inline=True)
def _consider(node: int, other: int, overlap: float, degrees: Array, floor: float, count: int, out: Links) -> int:
    union = np.float64(degrees[node]) + degrees[other] - overlap
    if other <= node or not overlap / union > floor:
        return count
    if count < len(out.first):
        out.first[count], out.second[count], out.similarity[count] = node, other, overlap / union
    return count + 1


@kernel
def _collect(dense: Array, sparse: Csr, nodes: Array, degrees: Array, floor: float, out: Links) -> int:
    """Count the pairs with later nodes above the floor, and keep those that fit."""
    count = 0
    for row in range(len(nodes)):
        node = max(nodes[row], 0)
        for entry in entries(sparse.indptr, row):
            count = _consider(node, sparse.indices[entry], sparse.values[entry], degrees, floor, count, out)
        if not sparse.n_columns:
            share = splat(screen_of(floor))
            for start in range(node - node % LANES, dense.shape[1], LANES):
                bar = share * (splat(degrees[node]) + load(degrees, start))
                hits = lanes_above(load(dense, row * dense.shape[1] + start), bar)
                while hits:
                    other, hits = start + lowest_bit(hits), hits & hits - 1
                    count = _consider(node, other, dense[row, other], degrees, floor, count, out)
    return count


def _pairs_above(side: Side, nodes: Array, floor: float, limit: int) -> Links | None:
    """The pairs of these nodes with later ones, or None if there are more than ``limit``."""
    found = 0

    def collect(start: int, stop: int) -> Links:
        nonlocal found
        if found > limit:
            return room_for(0)
        rows = nodes[start:stop]
        block = split_block(side.overlaps(side.nodes.take_rows(rows), int(rows[0])), len(rows))
        count = _collect(*block, rows, side.degrees, floor, out := room_for(256 * len(rows)))
        if count > len(out.first):
            _collect(*block, rows, side.degrees, floor, out := room_for(count))
        found += count
        return Links(*(part[:count].copy() for part in out))

    parts = spread(collect, len(nodes), side.overlaps.block_size)
    return None if found > limit else joined(parts)


def choose_band(sides: tuple[Side, Side], budget: int) -> tuple[float, list[Links]]:
    """A floor, which a sample puts where about ``budget`` node pairs pass, and each side's pairs above it."""
    samples, weights = [], []
    for side in sides:
        step = max(1, side.nodes.n_rows // _SAMPLED_ROWS)
        sample = _pairs_above(side, np.arange(step // 2, side.nodes.n_rows, step, dtype=np.int32), 0.0, 2**62)
        assert sample is not None
        samples.append(np.sort(sample.similarity)[-(budget // step + 1) :])
        weights.append(np.full(len(samples[-1]), step))
    similarities = np.concatenate(samples)
    order = np.argsort(-similarities)
    passing = np.cumsum(np.concatenate(weights)[order]).searchsorted(budget)
    floor = float(similarities[order[passing]]) if passing < len(order) else 0.0
    while True:
        bands = [_pairs_above(side, np.arange(side.nodes.n_rows, dtype=np.int32), floor, 4 * budget) for side in sides]
        if all(band is not None for band in bands):
            return floor, bands  # type: ignore[return-value]
        floor = min(1.0, 1.5 * floor + 0.05)  # the sample missed a clump of similar nodes


class _Masks(NamedTuple):
    """For one word of keystones: each node's bits, and a union-find over just these keystones' edges."""

    bits: Array  # by node: the keystones that it touches, and those at which it is in the largest group
    starts: Array  # by node: the local number of its first edge
    edges: Array
    parents: Array
    anchors: Array  # by keystone: a member of its largest group


@kernel(inline=True)
def _local_edge(masks: _Masks, node: int, bit: int) -> int:
    return masks.starts[node] + count_bits(masks.bits[node, 0] & (bit - 1))


@kernel(inline=True)
def _number_edges(keystones: Csr, keystone_edges: Array, first: int, last: int, masks: _Masks) -> None:
    for keystone in range(first, last):
        for entry in entries(keystones.indptr, keystone):
            masks.bits[keystones.indices[entry], 0] |= 1 << keystone - first
    count = 0
    for node in range(len(masks.starts)):
        masks.starts[node] = count
        count += count_bits(masks.bits[node, 0])
    for keystone in range(first, last):
        for entry in entries(keystones.indptr, keystone):
            masks.edges[_local_edge(masks, keystones.indices[entry], 1 << keystone - first)] = keystone_edges[entry]


@kernel
def _span_word(
    keystones: Csr, keystone_edges: Array, first: int, last: int, pairs: tuple, masks: _Masks, out: Array
) -> int:
    """Kruskal's algorithm at each keystone. Writes rows of (edge, edge, the pair's rank); returns their number."""
    _number_edges(keystones, keystone_edges, first, last, masks)
    bits, parents, count = masks.bits, masks.parents, 0
    for pair in range(len(pairs[0])):
        x, y = np.uint32(pairs[0][pair]), np.uint32(pairs[1][pair])
        # Where both are known to be in the keystone's largest group, there is nothing to join.
        shared = bits[x, 0] & bits[y, 0] & ~(bits[x, 1] & bits[y, 1])
        while shared:
            place = lowest_bit(shared)
            bit, shared = 1 << place, shared & shared - 1
            a, b = _local_edge(masks, x, bit), _local_edge(masks, y, bit)
            root, other_root = find_root(parents, a), find_root(parents, b)
            if root != other_root:
                root = unite(parents, root, other_root)
                out[0, count], out[1, count], out[2, count] = masks.edges[a], masks.edges[b], pairs[2][pair]
                count += 1
            anchor = root if masks.anchors[place] < 0 else find_root(parents, masks.anchors[place])
            if anchor != root and parents[root] < 2 * parents[anchor]:
                for entry in entries(keystones.indptr, first + place):
                    bits[keystones.indices[entry], 1] &= ~bit
                anchor = root
            masks.anchors[place] = anchor
            if anchor == root:
                bits[x, 1] |= bit
                bits[y, 1] |= bit
    return count


def band_links(sides: tuple[Side, Side], bands: list[Links]) -> Links:
    """Every keystone's spanning forest within the band, by falling similarity."""
    pairs = joined(bands)
    order = np.argsort(-pairs.similarity).astype(np.int32)
    found = []
    for side, is_on_side in zip(sides, (order < len(bands[0].first), order >= len(bands[0].first)), strict=True):
        ranked = (
            pairs.first[order[is_on_side]],
            pairs.second[order[is_on_side]],
            np.flatnonzero(is_on_side).astype(np.int32),
        )
        found += _span_side(side, ranked) if len(ranked[0]) else []
    first, second, ranks = np.concatenate([np.empty((3, 0), np.int32), *found], axis=1)
    by_rank = group(ranks, len(order))[1]
    return Links(take(first, by_rank), take(second, by_rank), take(take(pairs.similarity, order), take(ranks, by_rank)))


def _span_side(side: Side, pairs: tuple[Array, Array, Array]) -> list[Array]:
    def span(first: int, last: int) -> Array:
        n_nodes, n_edges = side.nodes.n_rows, side.keystones.indptr[last] - side.keystones.indptr[first]
        numbers = np.empty(n_nodes, np.int32), np.empty(n_edges, np.int32)
        masks = _Masks(np.zeros((n_nodes, 2), np.int64), *numbers, np.full(n_edges, -1, np.int32), np.full(WORD, -1))
        out = np.empty((3, n_edges), np.int32)
        return out[:, : _span_word(side.keystones, side.keystone_edges, first, last, pairs, masks, out)]

    return spread(span, side.keystones.n_rows, WORD)
