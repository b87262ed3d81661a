"""Exact single linkage over the edges of a bipartite graph, without listing pairs of edges.

Two edges that meet at a node (the keystone) are as similar as their other ends, by Jaccard. Single linkage
needs only a maximum spanning forest, which is found in two stages:

1. Kruskal's algorithm on the band of the most similar node pairs, for 64 keystones at a time in bit masks.
   This usually gathers most edges into one giant community.
2. Borůvka's algorithm for what is left: every other community finds its best link out, round after round.

The band only saves time; any band gives the same forest weights. Similarities are float64 quotients of
integers below 2²⁵, so equal fractions are equal floats and unequal ones keep their order.
"""

from collections.abc import Callable

import numpy as np

from ..similarity.cooccurrence import Product
from ..similarity.measures import with_padding
from ..sparse.csr import Csr, transpose
from .band import WORD, band_links, choose_band
from .exits import boruvka
from .forest import (
    Links,
    Side,
    joined,
    keep_joining,
    room_for,
)

_BAND_PAIRS_PER_EDGE = 2


def spanning_forest(graph: Csr, advance: Callable[[float], object] = lambda _: None) -> Links:
    """The links of single linkage over the graph's entries, by falling similarity."""
    by_user, n_edges = graph.with_ones(), len(graph.indices)
    numbers = np.arange(n_edges, dtype=np.int32)
    indptr, users, by_item_numbers = transpose(graph.indptr, graph.indices, numbers, graph.n_columns)
    by_item = Csr(indptr, users, by_user.values, graph.n_rows)
    sides = (
        Side(by_user, by_item, by_item_numbers, with_padding(by_user.degrees), Product(by_user, by_item, by_user)),
        Side(by_item, by_user, numbers, with_padding(by_item.degrees), Product(by_item, by_user, by_item)),
    )
    parents, forest, floor = np.full(n_edges, -1, np.int32), [room_for(0)], 1.0
    # A band pair is tried at every word of keystones. It should not cost more than a round of Borůvka's.
    n_nodes, round_cost = graph.n_rows + graph.n_columns, sum(np.square(side.nodes.degrees).sum() for side in sides)
    budget = int(min(_BAND_PAIRS_PER_EDGE * n_edges, round_cost * WORD / n_nodes))
    if budget > n_nodes:
        floor, bands = choose_band(sides, budget)
        forest.append(keep_joining(parents, band_links(sides, bands)))
        del bands
        advance(len(forest[-1].first))

    for links in boruvka(sides, parents, floor):
        forest.append(links)
        advance(len(links.first))
    links = joined(forest)
    return links.take(np.argsort(-links.similarity, kind="stable").astype(np.int32))
