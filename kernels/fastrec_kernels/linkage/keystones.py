"""The spanning tree of one keystone's edges, whole: Prim's algorithm on the overlaps of all its nodes.

No other link at a keystone can be in the forest. This costs the square of its degree, so it is for the small ones.
"""

import threading
from typing import NamedTuple

import numpy as np

from ..runtime.bits import double_to_bits
from ..runtime.integer_simd import LINE_BYTES, splat_word, store_words
from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_empty, aligned_zeros, padded
from ..runtime.threads import spread
from ..similarity.panels import BITS, Bits, multiply, put
from ..similarity.scatter import count_terms
from ..sparse.csr import Csr, cut_by_work, entries, offsets
from .forest import Links, Side, jaccard, room_for

# A key is a similarity's bits with a node in the lowest. What is left keeps fractions of such degrees apart.
MAX_DEGREE, _MAX_NODE_DEGREE = 1 << 13, 1 << 18
_NODE_BITS, _N_LANES = MAX_DEGREE - 1, BITS.n_lanes
_CYCLES_A_PART = 5e7


class _Room(NamedTuple):
    panel: Bits
    overlaps: Array
    degrees: Array
    keys: Array


@kernel(inline=True)
def _count_overlaps(nodes: Csr, members: Array, stride: int, room: _Room) -> None:
    panel = room.panel
    for first in range(0, len(members), _N_LANES):
        queries, size = members[first : first + _N_LANES], LINE_BYTES
        for lane in range(len(queries)):
            for entry in entries(nodes.indptr, queries[lane]):
                column = np.uint32(nodes.indices[entry])
                is_new = panel.slots[column] == 0
                panel.slots[column] = line = size if is_new else np.int64(panel.slots[column])
                size += LINE_BYTES * is_new
                put(panel, line, lane, 1.0)
        for place in range(len(members)):
            multiply(panel, nodes, members[place], room.overlaps, place * stride + first, len(queries))
        for at in range(LINE_BYTES, size, LINE_BYTES):
            store_words(panel.lines, at, splat_word(0))
        if size > 4 * len(panel.slots):
            for slot in range(len(panel.slots)):
                panel.slots[slot] = 0
        else:
            for node in queries:
                for entry in entries(nodes.indptr, node):
                    panel.slots[np.uint32(nodes.indices[entry])] = 0


@kernel
def _span(nodes: Csr, keystones: Csr, edges: Array, chosen: Array, filled: int, room: _Room, out: Links) -> None:
    for keystone in chosen:
        span = entries(keystones.indptr, keystone)
        members, stride = keystones.indices[span.start : span.stop], (len(span) + LANES - 1) // LANES * LANES
        _count_overlaps(nodes, members, stride, room)
        degrees, keys, latest = room.degrees[: len(members)], room.keys[: len(members)], 0
        for place in range(len(members)):
            degrees[place], keys[place] = room.overlaps[place * stride + place], 0
        for _ in range(len(members) - 1):
            row, degree, best = room.overlaps[latest * stride :], degrees[latest], 0
            degrees[latest], keys[latest] = -np.inf, -1  # its similarity is now -0, whose bits lose to any
            for place in range(len(keys)):
                key = max(
                    keys[place], double_to_bits(jaccard(row[place], degree, degrees[place])) & ~_NODE_BITS | latest
                )
                keys[place], best = key, max(best, key & ~_NODE_BITS | place)
            latest = best & _NODE_BITS
            source = keys[latest] & _NODE_BITS
            out.first[filled], out.second[filled] = edges[span.start + source], edges[span.start + latest]
            at = source * stride
            out.similarity[filled] = jaccard(room.overlaps[at + latest], room.overlaps[at + source], degrees[latest])
            filled += 1


def cycles_to_span(side: Side) -> Array:
    """For each keystone, with infinity for one that is too large."""
    degrees, node_degrees = side.keystones.degrees, side.nodes.degrees
    entries_read = count_terms(side.keystones, np.where(node_degrees > _MAX_NODE_DEGREE, 1 << 40, node_degrees))
    cycles = entries_read * (6 + BITS.cycles * np.ceil(degrees / _N_LANES)) + degrees * (1.2 * degrees + 100)
    return np.where((degrees > MAX_DEGREE) | (entries_read >= 1 << 40), np.inf, cycles)


def spanning_trees(side: Side, chosen: Array, cycles: Array) -> Links:
    """The links of the chosen keystones' trees."""
    degrees, work = side.keystones.degrees[chosen], offsets(cycles[chosen].astype(np.int64))
    starts, bounds, scratch = offsets(degrees - 1), cut_by_work(work, work[-1] / _CYCLES_A_PART), threading.local()
    out, largest = room_for(starts[-1]), padded(int(degrees.max(initial=0)))
    n_lines = 1 + min(side.nodes.n_columns, _N_LANES * int(side.nodes.degrees.max()))

    def span(part: int, _: int) -> None:
        if not hasattr(scratch, "room"):
            lines, counts = (aligned_zeros(size // 4).view(np.uint8) for size in (n_lines * LINE_BYTES, _N_LANES))
            panel = Bits(np.zeros(side.nodes.n_columns, np.uint32), lines, counts)
            scratch.room = _Room(panel, aligned_empty(largest**2), np.empty(largest), np.empty(largest, np.int64))
        first, last = bounds[part : part + 2]
        _span(side.nodes, side.keystones, side.edges, chosen[first:last], starts[first], scratch.room, out)

    spread(span, (len(bounds) - 1) * bool(len(chosen)))
    return out
