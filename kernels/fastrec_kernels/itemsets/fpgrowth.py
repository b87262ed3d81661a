"""FP-growth over an array tree, finishing each small conditional base on bit sets.

A result is a prefix tree in preorder: each itemset is its last item, its count and its length, and it extends
the latest itemset that is one shorter. A base that is too large for bit sets, or whose itemsets overflow one
call's buffer, becomes a conditional FP-tree of its own, so that no call runs long or takes much memory.
"""

import threading
from typing import NamedTuple

import numpy as np

from ..runtime.bits import BLOCK_WORDS, intersect_block
from ..runtime.jit import Array, kernel
from ..runtime.simd import aligned_empty
from ..runtime.threads import spread
from ..sparse.csr import Csr, entries, offsets, stretches

# A frequent set this long has more subsets than any budget allows.
_MAX_DEPTH = 40
_BUFFER = 1 << 19
_ARENA_WORDS = 1 << 21
_WORTH_A_TREE = 300_000  # block operations; below this, Python's overhead would eat the gain
_WORK_PER_CALL = 50_000_000
_N_CHUNKS = 16
_NEEDS_TREE, _OVERFLOW = -1, -2


class TooMany(Exception):
    """There are more results than the budget allows."""


class Itemsets(NamedTuple):
    items: Array
    counts: Array
    lengths: Array


class _Tree(NamedTuple):
    """An FP-tree over items by falling count. ``links`` bounds each item's nodes.

    A node is (start, stop, count): its path from the root is that stretch of ``paths``, within a basket
    that passes through it. Reading a path in order is several times faster than following parents.
    """

    links: Array
    nodes: Array
    paths: Array
    names: Array
    counts: Array


class _Room(NamedTuple):
    tallies: Array
    arena: Array
    candidates: Array  # rows of (item, count), each with its bit set at the same place in the arena
    perfect: Array  # items that every basket of the present set holds
    frames: Array  # by length: (first candidate, end, next to try, first perfect item, the set's place)
    work: Array


@kernel
def _grow(by_item: Csr, weights: Array, cursors: Array, position: Array, children: Array, tree: _Tree) -> None:
    """Move every basket down the tree, one item at a time. This needs neither sorting nor hashing."""
    n_nodes = 0
    for rank in range(len(tree.names)):
        first = n_nodes
        for entry in entries(by_item.indptr, tree.names[rank]):
            basket = np.uint32(by_item.indices[entry])
            parent = np.uint32(position[basket])
            is_new = children[parent] <= first
            node = np.uint32(n_nodes if is_new else children[parent] - 1)
            tree.nodes[n_nodes, 2] = 0
            tree.nodes[node, 0], tree.nodes[node, 1] = cursors[basket, 0], cursors[basket, 1]
            tree.nodes[node, 2] += weights[basket]
            children[parent] = position[basket] = node + 1
            n_nodes += is_new
            tree.paths[np.uint32(cursors[basket, 1])] = rank
            cursors[basket, 1] += 1
        tree.links[rank + 1] = n_nodes


def _build(by_item: Csr, counts: Array, weights: Array, min_count: int) -> _Tree:
    names = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= min_count)].astype(np.int32)
    starts, size = offsets(by_item.column_degrees).astype(np.int32), int(by_item.degrees[names].sum()) + 1
    links, paths = np.zeros(len(names) + 1, np.int64), np.empty(len(by_item.indices), np.int32)
    tree = _Tree(links, np.empty((size, 3), np.int32), paths, names, counts[names].astype(np.int32))
    cursors = np.stack([starts, starts], axis=1)
    _grow(by_item, weights, cursors, np.zeros(len(weights), np.int32), np.zeros(size + 1, np.int32), tree)
    return tree


@kernel(inline=True)
def _emit(out: Itemsets, at: int, item: int, count: int, length: int) -> int:
    """Past the buffer's end, this only moves on, and the caller sees the overflow."""
    if at < len(out.items):
        out.items[at], out.counts[at], out.lengths[at] = item, count, length
    return at + 1


@kernel(inline=True)
def _fold_in(out: Itemsets, root: int, filled: int, item: int, max_len: int) -> int:
    """An item that is in all of a set's baskets extends the set, and all below it, at the same counts."""
    for at in range(root, filled):
        if out.lengths[at] < max_len:
            filled = _emit(out, filled, item if at == root else out.items[at], out.counts[at], out.lengths[at] + 1)
    return filled


@kernel(inline=True)
def _set_bits(tree: _Tree, rank: int, slots: Array, arena: Array, width: int) -> None:
    """Give each basket of the base a bit, in the bit set of each item on its path. Slot -1 is a dump."""
    bit = 0
    for node in entries(tree.links, rank):
        stop = bit + tree.nodes[node, 2]
        while bit < stop:
            n_bits = min(stop - bit, 64 - (bit & 63))
            mask = np.int64(np.uint64(2**64 - 1) >> np.uint64(64 - n_bits)) << (bit & 63)
            for at in range(np.uint32(tree.nodes[node, 0]), np.uint32(tree.nodes[node, 1])):
                arena[np.uint64((slots[np.uint32(tree.paths[at])] + 1) * width + (bit >> 6))] |= mask
            bit += n_bits


@kernel(inline=True)
def _descend(room: _Room, length: int, n_perfect: int, width: int, limits: Array, out: Itemsets, filled: int) -> int:
    """Depth-first search over the bit sets, from the frame at ``length``. Returns the new fill, or why it failed."""
    frames, candidates, top = room.frames, room.candidates, length
    min_count, max_len = limits[0], limits[1]
    while length >= top:
        first, end, index = frames[length, 0], frames[length, 1], frames[length, 2]
        if filled > len(out.items) or length >= _MAX_DEPTH:
            return _OVERFLOW
        if room.work[0] > 2 * _WORK_PER_CALL:
            return _NEEDS_TREE
        if index == end:
            if n_perfect == frames[length, 3]:
                length -= 1
            else:
                n_perfect -= 1
                filled = _fold_in(out, frames[length, 4], filled, room.perfect[n_perfect], max_len)
            continue
        frames[length, 2] += 1
        count = candidates[index, 1]
        filled = _emit(out, filled, candidates[index, 0], count, length + 1)
        if length + 1 == max_len or index == first:
            continue
        length += 1
        frames[length, 0], frames[length, 2], frames[length, 3], frames[length, 4] = end, end, n_perfect, filled - 1
        for other in range(first, index):
            shared = 0
            for word in range(0, width, BLOCK_WORDS):
                shared += intersect_block(
                    room.arena, (index + 1) * width + word, (other + 1) * width + word, (end + 1) * width + word
                )
            item = candidates[np.uint64(other), 0]
            candidates[np.uint64(end), 0], candidates[np.uint64(end), 1] = item, shared
            room.perfect[np.uint64(n_perfect)] = item
            end += (shared >= min_count) & (shared < count)
            n_perfect += shared == count
        frames[length, 1] = end
        room.work[0] += (index - first) * width // BLOCK_WORDS
    return filled


@kernel(inline=True)
def _mine_item(tree: _Tree, rank: int, length: int, limits: Array, room: _Room, out: Itemsets, filled: int) -> int:
    """Emit an item and every extension of it by more frequent ones. Returns the new fill, or why it failed."""
    count, tallies, root, path_pairs = tree.counts[rank], room.tallies, filled, 0
    filled = _emit(out, filled, tree.names[rank], count, length)
    if length == limits[1]:
        return filled if filled <= len(out.items) else _OVERFLOW
    for other in range(rank):
        tallies[other] = 0
    for node in entries(tree.links, rank):
        start, stop, weight = np.uint32(tree.nodes[node, 0]), np.uint32(tree.nodes[node, 1]), tree.nodes[node, 2]
        room.work[0] += stop - start
        path_pairs += int(stop - start) ** 2
        for at in range(start, stop):
            tallies[np.uint32(tree.paths[at])] += weight
    n_frequent = n_perfect = 0
    for other in range(rank):
        shared, tallies[other] = tallies[other], -1
        if shared == count:
            room.perfect[n_perfect] = tree.names[other]
            n_perfect += 1
        elif shared >= limits[0]:
            room.candidates[n_frequent, 0], room.candidates[n_frequent, 1] = tree.names[other], shared
            tallies[other] = n_frequent
            n_frequent += 1
    width = (count + 64 * BLOCK_WORDS - 1) // (64 * BLOCK_WORDS) * BLOCK_WORDS
    if n_frequent > 1 and length + 1 < limits[1]:
        n_levels = min(n_frequent, limits[1] - length, _MAX_DEPTH)
        pair_work = n_frequent**2 * width // BLOCK_WORDS
        if (n_frequent * n_levels + 2) * width > len(room.arena) or pair_work > path_pairs + limits[2]:
            return _NEEDS_TREE
        for word in range((n_frequent + 1) * width):
            room.arena[word] = 0
        _set_bits(tree, rank, tallies, room.arena, width)
    frame = room.frames[length]
    frame[0], frame[1], frame[2], frame[3], frame[4] = 0, n_frequent, 0, 0, root
    return _descend(room, length, n_perfect, width, limits, out, filled)


@kernel
def _mine_items(tree: _Tree, rank: int, step: int, length: int, limits: Array, room: _Room, out: Itemsets) -> tuple:
    """Mine ranks downwards by ``step`` for a while. Returns the fill, the next rank, and why that one failed, or 0."""
    filled = room.work[0] = 0
    while rank >= 0 and 4 * filled < len(out.items) and room.work[0] < _WORK_PER_CALL:
        after = _mine_item(tree, rank, length, limits, room, out, filled)
        if after < 0:
            return filled, rank, after
        filled, rank = after, rank - step
        room.work[0] += rank
    return filled, rank, 0


def _conditional(tree: _Tree, rank: int, min_count: int) -> _Tree:
    starts, stops, weights = tree.nodes[tree.links[rank] : tree.links[rank + 1]].T.copy()
    indptr, places = stretches(starts, stops)
    ranks = tree.paths[places]
    by_item = Csr(indptr, ranks, np.empty(len(ranks), np.float32), rank).transposed()
    inner = _build(by_item, np.bincount(ranks, np.repeat(weights, stops - starts), rank), weights, min_count)
    return inner._replace(names=tree.names[inner.names])


class _Miner:
    def __init__(self, min_count: int, max_len: int, budget: int) -> None:
        self.limits, self.budget = np.array([min_count, max_len, _WORTH_A_TREE]), budget
        self.parts: list[Itemsets] = []
        self.n_known, self.lock = 0, threading.Lock()

    def count(self, n_itemsets: int) -> None:
        """Overflows count too, until they are mined, so that an explosion is stopped long before it is listed."""
        with self.lock:
            self.n_known += n_itemsets
        if self.n_known > self.budget:
            raise TooMany

    def mine(self, tree: _Tree, length: int) -> None:
        n_items, scratch = len(tree.names), threading.local()
        if length >= _MAX_DEPTH:
            raise TooMany
        n_chunks = min(n_items, _N_CHUNKS if tree.links[-1] > 2000 or n_items > 16 else 1)

        def mine_chunk(chunk: int, _: int) -> tuple[list[Itemsets], list[tuple[int, int]]]:
            if not hasattr(scratch, "room"):
                scratch.room, scratch.out = _room(n_items), _itemsets(_BUFFER)
            rank, parts, postponed = n_items - 1 - chunk, [], []  # the rarest items have the most below them
            while rank >= 0:
                filled, rank, failed = _mine_items(tree, rank, n_chunks, length, self.limits, scratch.room, scratch.out)
                proven = _BUFFER - filled if failed == _OVERFLOW else 0
                self.count(filled + proven)
                parts.append(Itemsets(*(column[:filled].copy() for column in scratch.out)))
                if failed:
                    postponed.append((rank, proven))
                    rank -= n_chunks
            return parts, postponed

        results = spread(mine_chunk, n_chunks)
        scratch = threading.local()  # frees the buffers before going deeper
        self.parts += [part for parts, _ in results for part in parts]
        for rank, proven in [each for _, postponed in results for each in postponed]:
            head = _itemsets(1)
            head.items[0], head.counts[0], head.lengths[0] = tree.names[rank], tree.counts[rank], length
            self.count(1 - proven)
            self.parts.append(head)
            self.mine(_conditional(tree, rank, self.limits[0]), length + 1)


def _itemsets(size: int) -> Itemsets:
    return Itemsets(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int8))


def _room(n_items: int) -> _Room:
    arena = aligned_empty(2 * _ARENA_WORDS).view(np.int64)
    candidates, frames = np.empty((n_items * _MAX_DEPTH + 1, 2), np.int32), np.empty((_MAX_DEPTH + 1, 5), np.int64)
    return _Room(
        np.empty(n_items, np.int32), arena, candidates, np.empty(n_items + 1, np.int32), frames, np.zeros(1, np.int64)
    )


def mine(by_item: Csr, min_count: int, max_len: int | None, budget: int) -> Itemsets:
    """The itemsets in at least ``min_count`` baskets, given each item's baskets. Raises TooMany past the budget."""
    miner = _Miner(min_count, min(max_len or _MAX_DEPTH + 1, _MAX_DEPTH + 1), budget)
    miner.mine(_build(by_item, by_item.degrees, np.ones(by_item.n_columns, np.int32), min_count), 1)
    return Itemsets(*map(np.concatenate, zip(_itemsets(0), *miner.parts, strict=True)))
