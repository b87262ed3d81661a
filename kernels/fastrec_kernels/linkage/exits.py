"""The second stage of single linkage: Borůvka's algorithm on the communities that the first one leaves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..ranking.scores import no_penalty, only_positive, only_themselves
from ..ranking.topn import top_n
from ..runtime.jit import Array, kernel
from ..similarity.row_blocks import RowBlock, by_blocks, close_row, open_row
from ..sparse.csr import Csr, entries, find, take
from .forest import Links, Side, joined, keep_joining, label_roots, room_for, screen_of

_WALK_STEPS = 128
_SCANS_PER_STEP = 20  # a step of a walk is a binary search, and costs as much as scanning this many entries


@kernel
def _screen(overlaps: Array, nodes: Array, degrees: Array, ceiling: float, out: Array) -> None:
    """overlap / (a + b), which rises with the similarity; 0 for pairs so similar that the band has joined them."""
    for row in range(len(nodes)):
        degree, top = degrees[nodes[row]], np.float32(screen_of(ceiling) * (1 + 1e-4))
        for other in range(overlaps.shape[1]):
            value = overlaps[row, other] / (degree + degrees[other])
            out[row, other] = value if value <= top else np.float32(0)


class _Search(NamedTuple):
    """What the search for exits reads. ``labels`` has the community of each entry of ``keystones``."""

    keystones: Csr
    labels: Array
    degrees: Array
    asked_keystones: Array
    asked_labels: Array
    walk_from: float


@kernel(inline=True)
def _better(search: _Search, overlaps: Array, degree: float, entry: int, best: tuple) -> tuple:
    """``best`` is (the similarity, its entry, the screen that a rival must reach)."""
    other = np.uint32(search.keystones.indices[entry])
    similarity = overlaps[other] / (degree + search.degrees[other] - overlaps[other])
    return (similarity, entry, np.float32(screen_of(similarity))) if similarity > best[0] else best


@kernel
def _best_exits(block: RowBlock, nodes: Array, screens: Array, closest: Array, search: _Search, out: Links) -> None:
    """For each asked edge, the most similar entry at its keystone that is in another community.

    A popular keystone is soon met on a walk down the node's closest others. Any other is scanned whole.
    """
    keystones = search.keystones
    for row in range(len(nodes)):
        overlaps, degree = block.dense[open_row(block, row)], np.float64(search.degrees[nodes[row]])
        screen = screens[min(row, len(screens) - 1)]
        for place in entries(block.indptr, row):
            index = block.order[place]
            keystone, label = search.asked_keystones[index], search.asked_labels[index]
            best, is_settled = (0.0, -1, np.float32(1e-30)), False
            if keystones.indptr[keystone + 1] - keystones.indptr[keystone] >= search.walk_from:
                for other in closest[row]:
                    is_settled = other < 0 or screen[other] < best[2]
                    if is_settled:
                        break
                    entry = find(keystones, keystone, other)
                    if entry >= 0 and search.labels[entry] != label:
                        best = _better(search, overlaps, degree, entry, best)
            if not is_settled:
                for entry in entries(keystones.indptr, keystone):
                    value = screen[np.uint32(keystones.indices[entry])]
                    if (value if search.labels[entry] != label else np.float32(0)) >= best[2]:
                        best = _better(search, overlaps, degree, entry, best)
            out.similarity[index], out.second[index] = best[0], best[1]
        close_row(block, row)


def _exits(side: Side, nodes: Array, keystones: Array, labels: Array, edges: Array, ceiling: float) -> Links:
    n_nodes, out = side.nodes.n_rows, room_for(len(edges))
    walk_from = (_SCANS_PER_STEP * n_nodes) ** 0.5
    search = _Search(
        side.keystones, take(labels, side.keystone_edges), side.degrees, keystones, labels[edges], walk_from
    )
    may_walk = side.keystones.degrees[keystones].max() >= walk_from

    def answer(block: RowBlock, rows: Array) -> None:
        screens, closest = np.ones_like(block.dense[:1]), np.empty((len(rows), 0), np.int32)
        if not side.overlaps.is_sparse:
            _screen(block.dense, rows, side.degrees, ceiling, screens := np.empty_like(block.dense))
            if may_walk:
                filters = only_themselves(rows, no_penalty(n_nodes))
                closest = top_n(only_positive(screens), filters, _WALK_STEPS).columns
        _best_exits(block, rows, screens, closest, search, out)

    by_blocks(lambda rows: side.overlaps(side.nodes.take_rows(rows)), side.overlaps.block_size, nodes, answer)
    return Links(edges, side.keystone_edges[out.second], out.similarity)


def boruvka(sides: tuple[Side, Side], parents: Array, ceiling: float) -> Iterator[Links]:
    """Round after round, every community but the giant takes its best exit, on either side."""
    ends, labels = (sides[0].nodes.row_of_entries, sides[0].nodes.indices), np.empty_like(parents)
    label_roots(parents, labels)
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
                found = _exits(sides[side], ends[side][edges], ends[1 - side][edges], labels, edges, ceiling)
                known.second[stale], known.similarity[stale], is_valid[stale] = *found[1:], found.similarity > 0
                np.maximum.at(best, owner[stale], found.similarity)
        tied = joined(
            [
                known.keep(is_valid & (known.similarity == best[owner]))
                for known, owner, is_valid in zip(exits, owners, leads_out, strict=True)
            ]
        )
        # Only one exit each: two tied ones could join communities that have a stronger link of their own.
        yield keep_joining(parents, tied.keep(np.unique(labels[tied.first], return_index=True)[1]))
        best[np.concatenate(owners)] = 0
        label_roots(parents, labels)
        exits = [known.keep((known.similarity > 0) & (labels[known.first] != labels[giant])) for known in exits]
