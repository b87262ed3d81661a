"""The first stage of single linkage: Kruskal's algorithm on the most similar pairs of nodes."""

from typing import NamedTuple

import numpy as np

from ..runtime.bits import count_bits, lowest_bit
from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, lanes_above, load, splat
from ..runtime.threads import spread
from ..similarity.cooccurrence import PRODUCTS
from ..similarity.measures import with_padding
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
_ROOM_A_NODE = 4096
WORD = 64


class _Above(NamedTuple):
    """Counts the pairs of ``nodes`` with later ones above the floor, and keeps those that fit."""

    nodes: Array
    own_bars: Array
    degrees: Array
    floor: float
    n_found: Array
    out: Links

    @kernel(inline=True)
    def take(self, tile: Array, first: int, n_lanes: int) -> None:
        for place in range(LANES):
            bar = splat(screen_of(self.floor) * self.degrees[first + place])
            for lane in range(0, n_lanes, LANES):
                hits = lanes_above(load(tile, place * tile.shape[1] + lane), bar + load(self.own_bars, lane))
                while hits:
                    query, hits = lane + lowest_bit(hits), hits & hits - 1
                    _consider(self, self.nodes[query], first + place, tile[place, query])


@kernel(inline=True)
def _consider(above: _Above, node: int, other: int, overlap: float) -> None:
    similarity, count = overlap / (np.float64(above.degrees[node]) + above.degrees[other] - overlap), above.n_found[0]
    if other > node and similarity > above.floor:
        if count < len(above.out.first):
            above.out.first[count], above.out.second[count], above.out.similarity[count] = node, other, similarity
        above.n_found[0] += 1


@kernel
def _consider_sparse(above: _Above, overlaps: Csr) -> None:
    for row in range(len(above.nodes)):
        for entry in entries(overlaps.indptr, row):
            _consider(above, above.nodes[row], overlaps.indices[entry], overlaps.values[entry])


def _collect(side: Side, nodes: Array, floor: float, room: int) -> Links:
    queries, bars = side.nodes.take_rows(nodes), with_padding(side.degrees[nodes] * (floor / (1 + floor) * (1 - 1e-5)))
    above = _Above(nodes, bars, side.degrees, floor, np.zeros(1, np.int64), room_for(room))
    if side.overlaps.is_sparse:
        _consider_sparse(above, side.overlaps(queries))
    else:
        side.overlaps.sweep(queries, PRODUCTS, lambda *_: above, int(nodes[0]))
    if (count := int(above.n_found[0])) > room:
        return _collect(side, nodes, floor, count)
    return Links(*(part[:count].copy() for part in above.out))


def _pairs_above(side: Side, nodes: Array, floor: float, limit: int) -> Links | None:
    """The pairs of these nodes with later ones, or None if there are more than ``limit``."""
    found = 0

    def collect(start: int, stop: int) -> Links:
        nonlocal found
        links = (
            room_for(0) if found > limit else _collect(side, nodes[start:stop], floor, _ROOM_A_NODE * (stop - start))
        )
        found += len(links.first)
        return links

    parts = spread(
        collect, len(nodes), side.overlaps.block_size if side.overlaps.is_sparse else side.overlaps.panel_size
    )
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
