"""Exact single linkage over the edges of a bipartite graph, without listing pairs of edges.

Two edges that meet at a node (the keystone) are as similar as their other ends, by Jaccard. Single linkage
needs only a maximum spanning forest, which is found in two stages:

1. Kruskal's algorithm on the band of the most similar node pairs, for 64 keystones at a time in bit masks.
   This usually gathers most edges into one giant community.
2. Borůvka's algorithm for what is left: every other community finds its best link out, round after round.

The band only saves time; any band gives the same forest weights. Similarities are float64 quotients of
integers below 2²⁵, so equal fractions are equal floats and unequal ones keep their order.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .bits import count_bits, lowest_bit
from .cooccurrence import Product
from .csr import Csr, entries, group, take, transpose
from .jit import Array, kernel
from .row_blocks import RowBlock, by_blocks, close_row, open_row, split_block
from .simd import LANES, lanes_above, load, pad_rows, splat
from .threads import spread

_BAND_PAIRS_PER_EDGE = 2
_SAMPLED_ROWS = 64
_WORD = 64
_CHUNK = 1 << 22  # serial passes return to Python this often, for Ctrl-C


class Links(NamedTuple):
    """Pairs of edges, and their similarity."""

    first: Array
    second: Array
    similarity: Array

    def take(self, order: Array) -> "Links":
        return Links(*(take(part, order) for part in self))

    def keep(self, mask: Array) -> "Links":
        return Links(*(part[mask] for part in self))


def _joined(parts: list[Links]) -> Links:
    return Links(*map(np.concatenate, zip(*parts, strict=True)))


class _Side(NamedTuple):
    """Users, compared through items as keystones, or the reverse. ``keystone_edges`` numbers its entries."""

    nodes: Csr
    keystones: Csr
    keystone_edges: Array
    degrees: Array
    overlaps: Product


@kernel(inline=True)
def _find(parents: Array, node: int) -> int:
    """A root holds minus its tree's size. Paths are halved on the way."""
    while parents[np.uint32(node)] >= 0:
        parent = parents[np.uint32(node)]
        if parents[np.uint32(parent)] < 0:
            return parent
        parents[np.uint32(node)] = node = parents[np.uint32(parent)]
    return node


@kernel(inline=True)
def _unite(parents: Array, a: int, b: int) -> int:
    large, small = (a, b) if parents[a] <= parents[b] else (b, a)
    parents[large] += parents[small]
    parents[small] = large
    return large


@kernel(inline=True)
def _screen_of(similarity: float) -> float:
    """What overlap / (a + b) must reach, in float32, for overlap / (a + b - overlap) to reach a similarity."""
    return similarity / (1 + similarity) * (1 - 1e-5)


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
            share = splat(_screen_of(floor))
            for start in range(node - node % LANES, dense.shape[1], LANES):
                bar = share * (splat(degrees[node]) + load(degrees, start))
                hits = lanes_above(load(dense, row * dense.shape[1] + start), bar)
                while hits:
                    other, hits = start + lowest_bit(hits), hits & hits - 1
                    count = _consider(node, other, dense[row, other], degrees, floor, count, out)
    return count


def _padded_degrees(nodes: Csr) -> Array:
    return pad_rows(nodes.degrees[None])[0]


def _room(size: int) -> Links:
    return Links(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size))


def _pairs_above(side: _Side, nodes: Array, floor: float, limit: int) -> Links | None:
    """The pairs of these nodes with later ones, or None if there are more than ``limit``."""
    found = 0

    def collect(start: int, stop: int) -> Links:
        nonlocal found
        if found > limit:
            return _room(0)
        rows = nodes[start:stop]
        block = split_block(side.overlaps(side.nodes.take_rows(rows), int(rows[0])), len(rows))
        count = _collect(*block, rows, side.degrees, floor, out := _room(256 * len(rows)))
        if count > len(out.first):
            _collect(*block, rows, side.degrees, floor, out := _room(count))
        found += count
        return Links(*(part[:count].copy() for part in out))

    parts = spread(collect, len(nodes), side.overlaps.block_size)
    return None if found > limit else _joined(parts)


def _band(sides: tuple[_Side, _Side], budget: int) -> list[Links]:
    """For each side, its node pairs above one floor, which a sample puts where about ``budget`` pairs pass."""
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
            return bands  # type: ignore[return-value]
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
            root, other_root = _find(parents, a), _find(parents, b)
            if root != other_root:
                root = _unite(parents, root, other_root)
                out[0, count], out[1, count], out[2, count] = masks.edges[a], masks.edges[b], pairs[2][pair]
                count += 1
            anchor = root if masks.anchors[place] < 0 else _find(parents, masks.anchors[place])
            if anchor != root and parents[root] < 2 * parents[anchor]:
                for entry in entries(keystones.indptr, first + place):
                    bits[keystones.indices[entry], 1] &= ~bit
                anchor = root
            masks.anchors[place] = anchor
            if anchor == root:
                bits[x, 1] |= bit
                bits[y, 1] |= bit
    return count


def _band_links(sides: tuple[_Side, _Side], bands: list[Links]) -> Links:
    """Every keystone's spanning forest within the band, by falling similarity."""
    pairs = _joined(bands)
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


def _span_side(side: _Side, pairs: tuple[Array, Array, Array]) -> list[Array]:
    def span(first: int, last: int) -> Array:
        n_nodes, n_edges = side.nodes.n_rows, side.keystones.indptr[last] - side.keystones.indptr[first]
        numbers = np.empty(n_nodes, np.int32), np.empty(n_edges, np.int32)
        masks = _Masks(np.zeros((n_nodes, 2), np.int64), *numbers, np.full(n_edges, -1, np.int32), np.full(_WORD, -1))
        out = np.empty((3, n_edges), np.int32)
        return out[:, : _span_word(side.keystones, side.keystone_edges, first, last, pairs, masks, out)]

    return spread(span, side.keystones.n_rows, _WORD)


@kernel
def _join(parents: Array, first: Array, second: Array, is_new: Array) -> None:
    for link in range(len(first)):
        a, b = _find(parents, first[link]), _find(parents, second[link])
        is_new[link] = a != b
        if a != b:
            _unite(parents, a, b)


def _keep_joining(parents: Array, links: Links) -> Links:
    """Apply links in order, and return those that joined two communities."""
    is_new = np.empty(len(links.first), np.bool_)
    for start in range(0, len(is_new), _CHUNK):
        span = slice(start, start + _CHUNK)
        _join(parents, links.first[span], links.second[span], is_new[span])
    return links.keep(is_new)


@kernel
def _label(parents: Array, labels: Array) -> None:
    for edge in range(len(labels)):
        labels[edge] = _find(parents, edge)


@kernel
def _best_exits(
    block: RowBlock, nodes: Array, asked: tuple, keystones: Csr, labels: Array, degrees: Array, out: tuple
) -> None:
    """For each asked edge, the most similar edge at its keystone that is in another community."""
    screen = out[2]
    for row in range(len(nodes)):
        overlaps, degree = block.dense[open_row(block, row)], np.float64(degrees[nodes[row]])
        # Taken once for a dense row, this screens each candidate with a single load.
        is_dense = not block.sparse.n_columns
        for column in range(len(overlaps) * is_dense):
            screen[column] = overlaps[column] / (np.float32(degree) + degrees[column])
        for place in entries(block.indptr, row):
            index = block.order[place]
            label, best, best_entry, bar = asked[1][index], 0.0, -1, np.float32(0)
            for entry in entries(keystones.indptr, asked[0][index]):
                other = np.uint32(keystones.indices[entry])
                if (screen[other] if labels[entry] != label else np.float32(-1)) >= bar:
                    similarity = overlaps[other] / (degree + degrees[other] - overlaps[other])
                    if similarity > best:
                        best, best_entry, bar = similarity, entry, np.float32(_screen_of(similarity))
            out[0][index], out[1][index] = best_entry, best
        close_row(block, row)


def _exits(side: _Side, nodes: Array, keystones: Array, labels: Array, edges: Array) -> Links:
    out = np.empty(len(edges), np.int32), np.empty(len(edges))
    asked, keystone_labels = (keystones, labels[edges]), take(labels, side.keystone_edges)
    by_blocks(
        lambda rows: side.overlaps(side.nodes.take_rows(rows)),
        side.overlaps.block_size,
        nodes,
        lambda block, rows: _best_exits(
            block, rows, asked, side.keystones, keystone_labels, side.degrees, (*out, np.ones_like(side.degrees))
        ),
    )
    return Links(edges, side.keystone_edges[out[0]], out[1])


def _boruvka(sides: tuple[_Side, _Side], parents: Array) -> Iterator[Links]:
    """Round after round, every community but the giant takes its best exit, on either side."""
    ends, labels = (sides[0].nodes.row_of_entries, sides[0].nodes.indices), np.empty_like(parents)
    _label(parents, labels)
    giant = parents.argmin()  # it stays the giant even if another outgrows it, since its exits are not tracked
    edges = np.flatnonzero(labels != giant).astype(np.int32)
    # An exit stays an edge's best until it leads inside. After that, its similarity is still an upper bound.
    exits = [Links(edges, edges.copy(), np.full(len(edges), 2.0)) for _ in sides]
    best = np.zeros(len(parents))
    while any(len(known.first) for known in exits):
        owners = [labels[known.first] for known in exits]
        leads_out = [labels[known.second] != owner for known, owner in zip(exits, owners, strict=True)]
        for known, owner, is_valid in zip(exits, owners, leads_out, strict=True):
            np.maximum.at(best, owner[is_valid], known.similarity[is_valid])
        for side, known, owner, is_valid in zip((0, 1), exits, owners, leads_out, strict=True):
            stale = np.flatnonzero(~is_valid & (known.similarity > best[owner]))
            if len(stale):
                edges = known.first[stale]
                found = _exits(sides[side], ends[side][edges], ends[1 - side][edges], labels, edges)
                known.second[stale], known.similarity[stale], is_valid[stale] = *found[1:], found.similarity > 0
                np.maximum.at(best, owner[stale], found.similarity)
        chosen = zip(exits, owners, leads_out, strict=True)
        yield _keep_joining(
            parents, _joined([known.keep(valid & (known.similarity == best[owner])) for known, owner, valid in chosen])
        )
        best[np.concatenate(owners)] = 0
        _label(parents, labels)
        exits = [known.keep((known.similarity > 0) & (labels[known.first] != labels[giant])) for known in exits]


def spanning_forest(graph: Csr, advance: Callable[[float], object] = lambda _: None) -> Links:
    """The links of single linkage over the graph's entries, by falling similarity."""
    by_user, n_edges = graph.with_ones(), len(graph.indices)
    numbers = np.arange(n_edges, dtype=np.int32)
    indptr, users, by_item_numbers = transpose(graph.indptr, graph.indices, numbers, graph.n_columns)
    by_item = Csr(indptr, users, by_user.values, graph.n_rows)
    sides = (
        _Side(by_user, by_item, by_item_numbers, _padded_degrees(by_user), Product(by_item, by_user)),
        _Side(by_item, by_user, numbers, _padded_degrees(by_item), Product(by_user, by_item)),
    )
    parents, forest = np.full(n_edges, -1, np.int32), [_room(0)]
    # A band pair is tried at every word of keystones. It should not cost more than a round of Borůvka's.
    n_nodes, round_cost = graph.n_rows + graph.n_columns, sum(np.square(side.nodes.degrees).sum() for side in sides)
    budget = int(min(_BAND_PAIRS_PER_EDGE * n_edges, round_cost * _WORD / n_nodes))
    if budget > n_nodes:
        forest.append(_keep_joining(parents, _band_links(sides, _band(sides, budget))))
        advance(len(forest[-1].first))

    for links in _boruvka(sides, parents):
        forest.append(links)
        advance(len(links.first))
    links = _joined(forest)
    return links.take(np.argsort(-links.similarity, kind="stable").astype(np.int32))
