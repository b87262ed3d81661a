"""What both stages of single linkage share: links, the graph's two sides, and a union-find over its edges."""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import Array, kernel
from ..similarity.cooccurrence import Product
from ..sparse.csr import Csr, take

_CHUNK = 1 << 22  # serial passes return to Python this often, for Ctrl-C


class Links(NamedTuple):
    """Pairs of edges, and their similarity."""

    first: Array
    second: Array
    similarity: Array

    def take(self, order: Array) -> "Links":
        return Links(*(take(part, order) for part in self))

    def keep(self, chosen: Array) -> "Links":
        return Links(*(part[chosen] for part in self))


def joined(parts: list[Links]) -> Links:
    return Links(*map(np.concatenate, zip(*parts, strict=True)))


class Side(NamedTuple):
    """Users, compared through items as keystones, or the reverse. ``keystone_edges`` numbers its entries."""

    nodes: Csr
    keystones: Csr
    keystone_edges: Array
    degrees: Array
    overlaps: Product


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
def unite(parents: Array, a: int, b: int) -> int:
    large, small = (a, b) if parents[a] <= parents[b] else (b, a)
    parents[large] += parents[small]
    parents[small] = large
    return large


@kernel(inline=True)
def screen_of(similarity: float) -> float:
    """What overlap / (a + b) must reach, in float32, for overlap / (a + b - overlap) to reach a similarity."""
    return similarity / (1 + similarity) * (1 - 1e-5)


def room_for(size: int) -> Links:
    return Links(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size))


@kernel
def _join(parents: Array, first: Array, second: Array, is_new: Array) -> None:
    for link in range(len(first)):
        a, b = find_root(parents, first[link]), find_root(parents, second[link])
        is_new[link] = a != b
        if a != b:
            unite(parents, a, b)


def keep_joining(parents: Array, links: Links) -> Links:
    """Apply links in order, and return those that joined two communities."""
    is_new = np.empty(len(links.first), np.bool_)
    for start in range(0, len(is_new), _CHUNK):
        span = slice(start, start + _CHUNK)
        _join(parents, links.first[span], links.second[span], is_new[span])
    return links.keep(is_new)


@kernel
def label_roots(parents: Array, labels: Array) -> None:
    for edge in range(len(labels)):
        labels[edge] = find_root(parents, edge)
