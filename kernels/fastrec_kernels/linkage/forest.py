"""What the stages of single linkage share: links, the graph's two sides, and a union-find over its edges."""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import Array, kernel
from ..similarity.cooccurrence import Product
from ..sparse.csr import Csr, take


class Links(NamedTuple):
    """Pairs of edges, and their similarity."""

    first: Array
    second: Array
    similarity: Array

    def take(self, order: Array) -> "Links":
        return Links(*(take(part, order) for part in self))

    def until(self, count: int) -> "Links":
        return Links(*(part[:count] for part in self))


def joined(parts: list[Links]) -> Links:
    return Links(*map(np.concatenate, zip(*parts, strict=True)))


def room_for(size: int) -> Links:
    return Links(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size))


class Side(NamedTuple):
    """Users, compared through items as keystones, or the reverse. ``edges`` numbers the entries of ``keystones``."""

    nodes: Csr
    keystones: Csr
    edges: Array
    degrees: Array
    overlaps: Product


@kernel(inline=True)
def jaccard(overlap: float, degree: float, other_degree: float) -> float:
    return overlap / (np.float64(degree) + other_degree - overlap)


@kernel(inline=True)
def find_root(parents: Array, node: int) -> int:
    """A root holds minus its tree's size. Paths are halved on the way."""
    while parents[np.uint32(node)] >= 0:
        parent = parents[np.uint32(node)]
        if parents[np.uint32(parent)] < 0:
            return parent
        parents[np.uint32(node)] = node = parents[np.uint32(parent)]
    return node


@kernel(inline=True)
def unite(parents: Array, first: int, second: int) -> bool:
    """Whether these were two communities until now."""
    a, b = find_root(parents, first), find_root(parents, second)
    if a != b:
        large, small = (a, b) if parents[a] <= parents[b] else (b, a)
        parents[large] += parents[small]
        parents[small] = large
    return a != b
