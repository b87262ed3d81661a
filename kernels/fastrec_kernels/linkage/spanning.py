"""Exact single linkage over the edges of a bipartite graph, without listing pairs of edges.

Two edges that meet at a node (the keystone) are as similar as their other ends, by Jaccard. Single linkage needs
only a maximum spanning forest. By Borůvka's algorithm, communities take their best link out, round after round.
The links on offer are the trees of the small keystones (keystones.py), and the exits at the others (exits.py).

Which keystones count as small only changes the time. Similarities are float64 quotients of integers below 2²⁴,
so equal fractions are equal floats and unequal ones keep their order.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..runtime.bits import prefetch
from ..runtime.jit import Array, kernel
from ..similarity.cooccurrence import Product
from ..similarity.measures import with_padding
from ..similarity.panels import BITS
from ..sparse.csr import Csr, entries, take, transpose
from .exits import UNKNOWN, Exits, exits_at, list_length, scan, walk
from .forest import Links, Side, find_root, room_for, unite
from .keystones import cycles_to_span, spanning_trees

_MEMBERS_IN_A_LIST = 4  # a keystone that puts so many of its nodes in a list is better walked
# What an edge costs, in cycles, unless its keystone is spanned whole: a walk, its share of some passes over the
# nodes' rows, and at a keystone that lists rarely meet, scans of its members.
_WALK, _PASSES, _SPARSE_ROWS, _SCANS = 500.0, 2.0, 1500.0, 5.0
_CHUNK = 1 << 22  # serial passes return to Python this often, for Ctrl-C
_GROWTH = 64  # of the largest community whose doubts are settled, from one time to the next
_SURE = 2.0


class _Round(NamedTuple):
    """Each edge's community, numbered from 0, and each community's size, best link so far, and highest open bound."""

    labels: Array
    sizes: Array
    best: Links
    doubts: Array


@kernel(inline=True)
def _offer(best: Links, community: int, first: int, second: int, similarity: float) -> None:
    if similarity > best.similarity[community]:
        best.first[community], best.second[community], best.similarity[community] = first, second, similarity


@kernel
def _offer_links(links: Links, now: _Round) -> int:
    """Offer each link to both its communities, and keep only those that are still between two."""
    count = 0
    for link in range(len(links.first)):
        prefetch(now.labels, links.first[min(link + 16, len(links.first) - 1)])
        prefetch(now.labels, links.second[min(link + 16, len(links.first) - 1)])
        first, second, similarity = links.first[link], links.second[link], links.similarity[link]
        if now.labels[first] != now.labels[second]:
            _offer(now.best, now.labels[first], first, second, similarity)
            _offer(now.best, now.labels[second], first, second, similarity)
            links.first[count], links.second[count], links.similarity[count] = first, second, similarity
            count += 1
    return count


@kernel
def _offer_exits(exits: Exits, now: _Round) -> None:
    for keystone in range(len(exits.keystones.indptr) - 1):
        for entry in entries(exits.keystones.indptr, keystone):
            community, target, similarity = exits.labels[entry], exits.targets[entry], exits.similarity[entry]
            if similarity < 0:  # all edges here are in one community
                break
            prefetch(now.best.similarity, exits.labels[min(entry + 16, len(exits.edges) - 1)])
            if similarity > now.best.similarity[community]:
                if target == UNKNOWN:
                    now.doubts[community] = max(now.doubts[community], similarity)
                else:
                    _offer(now.best, community, exits.edges[entry], exits.edges[target], similarity)


@kernel
def _join(parents: Array, now: _Round, start: int, stop: int, count: int, forest: Links) -> int:
    best = now.best
    for community in range(start, stop):
        first, second, similarity = best.first[community], best.second[community], best.similarity[community]
        is_sure = 0 < similarity < _SURE and similarity >= now.doubts[community]
        if is_sure and unite(parents, now.labels[first], now.labels[second]):
            forest.first[count], forest.second[count], forest.similarity[count] = first, second, similarity
            count += 1
    return count


@kernel
def _renumber(parents: Array, sizes: Array, numbers: Array, new_sizes: Array) -> None:
    count = 0
    for community in range(len(parents)):
        numbers[community] = count
        count += parents[community] < 0
    for community in range(len(parents)):
        numbers[community] = numbers[find_root(parents, community)]
        new_sizes[numbers[community]] += sizes[community]


def _new_round(labels: Array, sizes: Array) -> _Round:
    best = room_for(len(sizes))
    best.similarity[:] = 0
    best.similarity[sizes.argmax()] = _SURE  # the largest community only waits for the others
    return _Round(labels, sizes, best, np.zeros(len(sizes)))


def _after(now: _Round, parents: Array) -> _Round:
    numbers, sizes = np.empty_like(parents), np.zeros(np.count_nonzero(parents < 0), np.int32)
    _renumber(parents, now.sizes, numbers, sizes)
    return _new_round(take(numbers, now.labels), sizes)


def _settle_doubts(sides: list[Side], all_exits: list[Exits], now: _Round, largest: float) -> None:
    """Scan what could beat the best link of each community of up to this size."""
    is_asked = now.sizes <= largest
    for side, exits in zip(sides, all_exits, strict=True):
        open_entries = np.flatnonzero((exits.targets == UNKNOWN) & (exits.similarity > 0)).astype(np.int32)
        communities = exits.labels[open_entries]
        asked = open_entries[
            is_asked[communities] & (exits.similarity[open_entries] > now.best.similarity[communities])
        ]
        if len(asked):
            scan(side, exits, asked, now.best.similarity)
            _offer_exits(exits, now)
    now.doubts[is_asked] = 0


def _sides(graph: Csr) -> list[Side]:
    by_user, numbers = graph.with_ones(), np.arange(len(graph.indices), dtype=np.int32)
    indptr, users, by_item_numbers = transpose(graph.indptr, graph.indices, numbers, graph.n_columns)
    by_item = Csr(indptr, users, by_user.values, graph.n_rows)
    return [
        Side(by_user, by_item, by_item_numbers, with_padding(by_user.degrees), Product(by_user, by_item, by_user)),
        Side(by_item, by_user, numbers, with_padding(by_item.degrees), Product(by_item, by_user, by_item)),
    ]


def _offers(side: Side) -> tuple[Links, Exits]:
    degrees, cycles = side.keystones.degrees, cycles_to_span(side)
    n_nodes, n_edges = side.nodes.n_rows, len(side.edges)
    row_cycles = (
        _SPARSE_ROWS if side.overlaps.is_sparse else n_nodes * (1.5 * n_nodes / n_edges + BITS.cycles / BITS.n_lanes)
    )
    is_rare = side.overlaps.is_sparse | (degrees * list_length(n_nodes) < _MEMBERS_IN_A_LIST * n_nodes)
    is_small = cycles <= degrees * (_WALK + _PASSES * row_cycles + _SCANS * degrees * is_rare)
    trees = spanning_trees(side, np.flatnonzero(is_small & (degrees > 1)), cycles)
    return trees, exits_at(side, ~is_small & (degrees > 1))


def spanning_forest(graph: Csr, advance: Callable[[float], object] = lambda _: None) -> Links:
    """The links of single linkage over the graph's entries, by falling similarity."""
    sides, n_edges = _sides(graph), len(graph.indices)
    trees, all_exits = map(list, zip(*map(_offers, sides), strict=True))
    now, forest = _new_round(np.arange(n_edges, dtype=np.int32), np.ones(n_edges, np.int32)), room_for(n_edges)
    count, largest = 0, 1.0
    while True:
        trees = [links.until(_offer_links(links, now)) for links in trees]
        for exits in all_exits:
            walk(exits, now.labels, now.best.similarity)
            _offer_exits(exits, now)
        # A scan is costly, so a community in doubt waits while others can merge, and the smaller goes first.
        is_in_doubt = now.doubts > now.best.similarity
        n_sure = np.count_nonzero((now.best.similarity > 0) & ~is_in_doubt) - 1
        if not n_sure and not is_in_doubt.any():
            break
        if n_sure < np.count_nonzero(is_in_doubt):
            largest = max(_GROWTH * largest, now.sizes[is_in_doubt].min())
            _settle_doubts(sides, all_exits, now, largest)
        parents, before = np.full(len(now.sizes), -1, np.int32), count
        for start in range(0, len(parents), _CHUNK):
            count = _join(parents, now, start, min(len(parents), start + _CHUNK), count, forest)
        advance(count - before)
        now = _after(now, parents)
    del trees, all_exits, now
    return forest.take(np.argsort(-forest.similarity[:count]).astype(np.int32))
