"""The tree of merges over a bipartite graph's edges: its partition density at each step, and its cuts."""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.threads import spread

_NEVER = 2**31 - 1
_CHUNK = 1 << 21  # serial passes return to Python this often, for Ctrl-C


class Dendrogram(NamedTuple):
    """A union-find by size with no path compression, which therefore remembers every past state."""

    parents: Array
    merged_at: Array


@kernel(inline=True)
def _root_before(tree: Dendrogram, edge: int, step: int) -> int:
    while tree.merged_at[np.uint32(edge)] < step:
        edge = tree.parents[np.uint32(edge)]
    return edge


@kernel
def _merge(links: tuple, start: int, stop: int, tree: Dendrogram, sizes: Array, chain: Array, absorbed: Array) -> None:
    """``chain`` threads each community's edges into a list from its root: (next, last)."""
    for step in range(start, stop):
        a, b = _root_before(tree, links[0][step], _NEVER), _root_before(tree, links[1][step], _NEVER)
        large, small = (a, b) if sizes[a] >= sizes[b] else (b, a)
        tree.parents[small], tree.merged_at[small], absorbed[step] = large, step, small
        sizes[large] += sizes[small]
        chain[chain[large, 1], 0], chain[large, 1] = small, chain[small, 1]


@kernel
def _walk_chains(tree: Dendrogram, chain: Array, order: Array) -> None:
    count = 0
    for root in range(len(order)):
        edge = root if tree.merged_at[root] == _NEVER else -1
        while edge >= 0:
            order[count], edge = edge, chain[edge, 0]
            count += 1


@kernel
def _count_shared(tree: Dendrogram, order: Array, ends: Array, latest: Array, shared: Array) -> None:
    """How many nodes both communities of each merge have.

    In the leaves' order, a node's edges meet at exactly the merges of each with the one before it.
    """
    for edge in order:
        a, b = edge, latest[ends[edge]]
        latest[ends[edge]] = edge
        if b >= 0:
            step = 0
            while a != b:
                a, b = (a, b) if tree.merged_at[a] < tree.merged_at[b] else (b, a)
                step, a = tree.merged_at[a], tree.parents[a]
            shared[step] += 1


@kernel(inline=True)
def _weighted_density(counts: Array, root: int) -> float:
    edges, users, items = np.float64(counts[root, 0]), np.float64(counts[root, 1]), np.float64(counts[root, 2])
    return edges * (edges - users - items + 1) / ((users - 1) * (items - 1)) if min(users, items) > 1 else 0.0


@kernel
def _replay(tree: Dendrogram, absorbed: Array, shared: Array, counts: Array, changes: Array) -> None:
    for step in range(len(absorbed)):
        small = absorbed[step]
        large = tree.parents[small]
        before = _weighted_density(counts, large) + _weighted_density(counts, small)
        counts[large, 0] += counts[small, 0]
        counts[large, 1] += counts[small, 1] - shared[0, step]
        counts[large, 2] += counts[small, 2] - shared[1, step]
        changes[step] = _weighted_density(counts, large) - before


def build(first: Array, second: Array, users: Array, items: Array) -> tuple[Dendrogram, Array]:
    """The tree of a forest's links, taken in order, and the partition density after each of them."""
    n_edges, n_steps = len(users), len(first)
    tree = Dendrogram(np.arange(n_edges, dtype=np.int32), np.full(n_edges, _NEVER, np.int32))
    chain = np.stack([np.full_like(tree.parents, -1), tree.parents], axis=1)
    sizes, absorbed, order = np.ones_like(tree.parents), np.empty(n_steps, np.int32), np.empty_like(tree.parents)
    for start in range(0, n_steps, _CHUNK):
        _merge((first, second), start, min(n_steps, start + _CHUNK), tree, sizes, chain, absorbed)
    _walk_chains(tree, chain, order)

    shared, ends = np.zeros((2, n_steps), np.int32), (users, items)
    latest = [np.full(side.max() + 1, -1, np.int32) for side in ends]
    for part in np.array_split(order, 1 + n_edges // _CHUNK):
        spread(lambda side, _, part=part: _count_shared(tree, part, ends[side], latest[side], shared[side]), 2)  # type: ignore[misc]
    changes = np.empty(n_steps)
    _replay(tree, absorbed, shared, np.ones((n_edges, 3), np.int32), changes)
    return tree, np.maximum(changes.cumsum() / n_edges, 0)


@kernel
def _number_communities(tree: Dendrogram, n_steps: int, numbers: Array, labels: Array) -> int:
    count = 0
    for edge in range(len(labels)):
        root = _root_before(tree, edge, n_steps)
        if numbers[root] < 0:
            numbers[root] = count
            count += 1
        labels[edge] = numbers[root]
    return count


def cut(tree: Dendrogram, n_steps: int) -> Array:
    """Each edge's community after some merges. They are numbered by falling size, then by first edge."""
    labels = np.empty_like(tree.parents)
    count = _number_communities(tree, n_steps, np.full_like(labels, -1), labels)
    ranks = np.empty(count, np.int32)
    ranks[np.argsort(-np.bincount(labels), kind="stable")] = np.arange(count)
    return ranks[labels]
