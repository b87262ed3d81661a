"""Each edge's best link to another community, at the keystones that are too large to span whole.

An edge walks down its node's list of closest others until one is at its keystone and in another community. Past the
end of the list it has only an upper bound, and is scanned against the node's row of overlaps if that matters.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.bits import prefetch
from ..runtime.jit import Array, kernel
from ..runtime.threads import spread
from ..similarity.measures import JACCARD, Measure, with_padding
from ..similarity.row_blocks import RowBlock, by_blocks, close_row, open_row
from ..sparse.csr import Csr, entries, offsets, part_bounds, take
from .forest import Side, jaccard

LIST_LENGTH, _NODES_A_PLACE = 255, 64
UNKNOWN = -1


class Closest(NamedTuple):
    """Each node's closest others by falling similarity, ended by -1, and a bound on those beyond."""

    others: Array
    overlaps: Array
    bounds: Array


class Exits(NamedTuple):
    """For each entry of ``keystones``: its edge and community, the entry that it links to, and their similarity.

    While that entry is unknown, the similarity is an upper bound. A step is a place in the node's list.
    """

    keystones: Csr
    edges: Array
    labels: Array
    targets: Array
    similarity: Array
    steps: Array
    degrees: Array
    closest: Closest


@kernel(inline=True)
def _overlap(score: float, degree: float, other_degree: float) -> float:
    """From a float32 similarity, which loses nothing for degrees below 2²³."""
    return np.rint(np.float64(score) * (degree + other_degree) / (1 + np.float64(score)))


@kernel
def _make_exact(nodes: Array, others: Array, scores: Array, degrees: Array, out: Closest) -> None:
    """Put lists that float32 has ordered into their true order, and end them where it may have left one out."""
    for row, node in enumerate(nodes):
        degree, listed, overlaps, count = degrees[node], out.others[node], out.overlaps[node], 0
        bound = scores[row, -1] * (1 + 1e-6)
        for place in range(others.shape[1]):
            other = others[row, place]
            overlap = _overlap(scores[row, place], degree, degrees[other])
            if other < 0 or jaccard(overlap, degree, degrees[other]) <= bound:
                continue
            at, count = count, count + 1
            while at and jaccard(overlaps[at - 1], degree, degrees[listed[at - 1]]) < jaccard(
                overlap, degree, degrees[other]
            ):
                listed[at], overlaps[at], at = listed[at - 1], overlaps[at - 1], at - 1
            listed[at], overlaps[at] = other, overlap
        listed[count], out.bounds[node] = -1, bound


def list_length(n_nodes: int) -> int:
    return min(LIST_LENGTH, n_nodes, 16 + n_nodes // _NODES_A_PLACE)


def _measure(side: Side, nodes: Array) -> Measure:
    return Measure(JACCARD, with_padding(side.degrees[nodes]), side.degrees)


def _closest(side: Side, nodes: Array) -> Closest:
    n_nodes, product = side.nodes.n_rows, side.overlaps
    length = 0 if product.is_sparse else list_length(n_nodes)  # a sparse row costs no more than its list
    out = Closest(np.empty((n_nodes, length + 1), np.int32), np.empty((n_nodes, length), np.float32), np.ones(n_nodes))
    out.others[:, 0] = -1

    def find(start: int, stop: int) -> None:
        measure = _measure(side, nodes[start:stop])
        ranking = product.best(side.nodes.take_rows(nodes[start:stop]), nodes[start:stop], measure, length)
        _make_exact(nodes[start:stop], *ranking, side.degrees, out)

    spread(find, len(nodes) * bool(length), product.panel_size)
    return out


def exits_at(side: Side, is_chosen: Array) -> Exits:
    """Nothing known yet, for the edges at the chosen keystones."""
    degrees, is_kept = side.keystones.degrees[is_chosen], np.repeat(is_chosen, side.keystones.degrees)
    members, size = side.keystones.indices[is_kept], int(degrees.sum())
    keystones = Csr(offsets(degrees), members, np.empty(0, np.float32), side.nodes.n_rows)
    closest = _closest(side, np.flatnonzero(keystones.column_degrees).astype(np.int32))
    state = np.empty(size, np.int32), np.full(size, UNKNOWN, np.int32), np.ones(size), np.zeros(size, np.uint8)
    return Exits(keystones, side.edges[is_kept], *state, side.degrees, closest)


@kernel(inline=True)
def _walk_on(exits: Exits, entry: int, label_of: Array, entry_of: Array) -> None:
    """The tables are by node, and their last place, which a list's end points to, has a label of its own."""
    node, step, label = np.uint32(exits.keystones.indices[entry]), np.int64(exits.steps[entry]), exits.labels[entry]
    others = exits.closest.others[node]
    while True:
        found = label_of[others[np.uint64(step)]]
        if min(np.uint32(found - UNKNOWN), np.uint32(found ^ label)):  # one branch, which is rarely taken
            break
        step += 1
    other, exits.steps[entry] = others[step], step
    if other < 0:
        exits.similarity[entry] = min(exits.similarity[entry], exits.closest.bounds[node])
    else:
        exits.targets[entry] = entry_of[other]
        exits.similarity[entry] = jaccard(exits.closest.overlaps[node, step], exits.degrees[node], exits.degrees[other])


@kernel(inline=True)
def _tighten(exits: Exits, own: range) -> None:
    """A link is an exit for both its ends, so no exit is better than the best of the other communities' here."""
    top, top_label, runner_up = 0.0, -1, 0.0
    for entry in own:
        if exits.similarity[entry] > top:
            top, top_label = exits.similarity[entry], exits.labels[entry]
    for entry in own:
        runner_up = max(runner_up, exits.similarity[entry] if exits.labels[entry] != top_label else 0.0)
    for entry in own:
        exits.similarity[entry] = min(exits.similarity[entry], runner_up)


@kernel
def _walk(exits: Exits, span: Array, labels: Array, best: Array, tables: Array) -> None:
    members, others, label_of, entry_of = exits.keystones.indices, exits.closest.others, tables[0], tables[1]
    label_of[-1] = UNKNOWN - 1
    for keystone in range(span[0], span[1]):
        own, is_mixed = entries(exits.keystones.indptr, keystone), False
        if exits.similarity[own.start] < 0:
            continue
        for entry in own:
            prefetch(labels, exits.edges[min(entry + 16, len(members) - 1)])
            exits.labels[entry] = labels[np.uint32(exits.edges[entry])]
            label_of[np.uint32(members[entry])], entry_of[np.uint32(members[entry])] = exits.labels[entry], entry
            is_mixed |= exits.labels[entry] != exits.labels[own.start]
        for entry in own:
            ahead = min(entry + 8, len(members) - 1)
            prefetch(others, members[ahead] * others.shape[1] + exits.steps[ahead])
            prefetch(best, exits.labels[ahead])
            target = exits.targets[entry]
            if not is_mixed:
                exits.targets[entry], exits.similarity[entry] = UNKNOWN, -1
            elif target == UNKNOWN or exits.labels[target] == exits.labels[entry]:
                exits.targets[entry] = UNKNOWN
                if exits.similarity[entry] > best[exits.labels[entry]]:
                    _walk_on(exits, entry, label_of, entry_of)
        for entry in own:
            label_of[np.uint32(members[entry])] = UNKNOWN
        _tighten(exits, own)


def walk(exits: Exits, labels: Array, best: Array) -> None:
    """Bring up to date each exit that could beat its community's ``best``."""
    bounds, n_nodes = part_bounds(16 * exits.keystones.indptr), exits.keystones.n_columns
    spread(
        lambda a, b: _walk(exits, bounds[a : b + 1], labels, best, np.full((2, n_nodes + 1), UNKNOWN, np.int32)),
        len(bounds) - 1,
    )


@kernel
def _scan(block: RowBlock, nodes: Array, asked: Array, keystones: Array, floors: Array, exits: Exits) -> None:
    members = exits.keystones.indices
    for row in range(len(nodes)):
        scores, degree = block.dense[open_row(block, row)], exits.degrees[nodes[row]]
        for place in entries(block.indptr, row):
            entry = asked[block.order[place]]
            label, target, ceiling = exits.labels[entry], UNKNOWN, exits.similarity[entry]
            best = floors[label]
            screen = max(np.float32(best), np.float32(1e-30))  # rounding keeps the order, so nothing better is missed
            for rival in entries(exits.keystones.indptr, keystones[block.order[place]]):
                other = np.uint32(members[rival])
                if scores[other] >= screen and exits.labels[rival] != label:
                    similarity = jaccard(
                        _overlap(scores[other], degree, exits.degrees[other]), degree, exits.degrees[other]
                    )
                    if similarity > best:
                        best, target, screen = similarity, rival, scores[other]
                        if best >= ceiling:
                            break
            exits.targets[entry], exits.similarity[entry] = target, best
        close_row(block, row)


def scan(side: Side, exits: Exits, asked: Array, floors: Array) -> None:
    """Find these entries' exits, or that none is above their community's floor."""
    keystones = (exits.keystones.indptr.searchsorted(asked, "right") - 1).astype(np.int32)
    by_blocks(
        lambda rows: side.overlaps(side.nodes.take_rows(rows), _measure(side, rows)),
        side.overlaps.block_size,
        take(exits.keystones.indices, asked),
        lambda block, rows: _scan(block, rows, asked, keystones, floors, exits),
    )
