"""Association rules from a prefix tree of itemsets, and their matching against users' tags."""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.threads import spread
from ..sparse.csr import Csr, entries, find, offsets
from .fpgrowth import Itemsets, TooMany

_CHUNK = 1 << 13
_BUFFER = 1 << 18
_LONGEST = 64


class _Index(NamedTuple):
    """Finds a set by the sum of its items' random keys. No two sets have the same sum, which is checked."""

    parents: Array
    sums: Array
    item_keys: Array
    table: Array


@kernel
def _link(lengths: Array, latest: Array, parents: Array) -> None:
    for index in range(len(lengths)):
        parents[index], latest[lengths[index]] = latest[lengths[index] - 1], index


def parents_of(lengths: Array) -> Array:
    """The itemset that each one extends by its last item, or -1."""
    parents = np.empty(len(lengths), np.int32)
    _link(lengths, np.full(_LONGEST, -1, np.int32), parents)
    return parents


@kernel
def _spell(items: Array, parents: Array, chosen: Array, indptr: Array, out: Array) -> None:
    for row in range(len(chosen)):
        node = chosen[row]
        for filled in entries(indptr, row):  # an insertion sort, as the path is climbed
            place = filled
            while place > indptr[row] and out[place - 1] > items[node]:
                out[place] = out[place - 1]
                place -= 1
            out[place], node = items[node], parents[node]


def members(sets: Itemsets, parents: Array, chosen: Array, n_items: int) -> Csr:
    """The chosen itemsets as sorted rows."""
    indptr = offsets(sets.lengths[chosen])
    out = np.empty(indptr[-1], np.int32)
    spread(lambda a, b: _spell(sets.items, parents, chosen[a:b], indptr[a : b + 1], out), len(chosen), 1 << 16)
    return Csr(indptr, out, np.ones(len(out), np.float32), n_items)


@kernel(inline=True)
def _slot(index: _Index, key: int) -> int:
    """Where a sum is in the table, or the free slot where it would go."""
    slot = key & len(index.table) - 1
    while index.table[slot] >= 0 and index.sums[np.uint32(index.table[slot])] != key:
        slot = slot + 1 & len(index.table) - 1
    return slot


@kernel
def _insert(items: Array, start: int, stop: int, index: _Index) -> bool:
    for node in range(start, stop):
        parent = index.parents[node]
        index.sums[node] = key = index.item_keys[items[node]] + (index.sums[parent] if parent >= 0 else 0)
        slot = _slot(index, key)
        if index.table[slot] >= 0:
            return False
        index.table[slot] = node
    return True


def _index(sets: Itemsets, parents: Array) -> _Index:
    n_sets, rng, step = len(parents), np.random.default_rng(0), 1 << 21
    while True:
        keys, table = (
            rng.integers(2**63, size=sets.items.max() + 1),
            np.full(4 << n_sets.bit_length() >> 1, -1, np.int32),
        )
        index = _Index(parents, np.empty(n_sets, np.int64), keys, table)
        if all(_insert(sets.items, start, min(n_sets, start + step), index) for start in range(0, n_sets, step)):
            return index


@kernel
def _split(sets: Itemsets, index: _Index, span: Array, bars: tuple, most: int, room: Array, out: Array) -> int:
    """Write rows of (set, antecedent, consequent), and advance ``span`` past the sets whose rules all fit.

    Moving an item to the consequent never raises the confidence, so a failed consequent is not extended.
    """
    keys, picks, sums, filled = room[0], room[1], room[2], 0
    for node in range(span[0], span[1]):
        length, at, size, before = sets.lengths[node], node, 0, filled
        for place in range(length):
            keys[place], at = index.item_keys[sets.items[at]], index.parents[at]
        picks[0], sums[0] = 0, 0
        while size >= 0 and length > 1:
            pick = picks[size]
            if pick == length:
                size -= 1
                continue
            picks[size] += 1
            moved = sums[size] + keys[pick]
            antecedent = index.table[_slot(index, index.sums[node] - moved)]
            if sets.counts[node] >= bars[0] * sets.counts[antecedent]:
                if filled == len(out):
                    return before
                consequent = index.table[_slot(index, moved)]
                out[filled, 0], out[filled, 1], out[filled, 2] = node, antecedent, consequent
                filled += sets.counts[node] >= bars[1] * sets.counts[antecedent] * sets.counts[consequent]
                if size + 1 < min(most, length - 1):
                    size += 1
                    picks[size], sums[size] = pick + 1, moved
        span[0] = node + 1
    return filled


def derive(sets: Itemsets, parents: Array, bars: tuple[float, float], max_consequent: int | None, budget: int) -> Array:
    """The rules, as rows of the numbers of (the whole set, the antecedent, the consequent).

    ``bars`` are the least confidence, and the least lift over the number of baskets.
    """
    parts, sizes = [np.empty((0, 3), np.int32)], [0]
    if not len(parents):
        return parts[0]
    index, most = _index(sets, parents), min(max_consequent or _LONGEST, _LONGEST)
    bar = bars[0] * (1 - 1e-12), bars[1] * (1 - 1e-12)  # 4 in 5 meets 0.8, though 0.8 × 5 may round up

    def split_chunk(start: int, stop: int) -> list[Array]:
        span, size, found = np.array([start, stop]), _BUFFER, []
        while (first := span[0]) < stop:
            out = np.empty((size, 3), np.int32)
            found.append(out[: _split(sets, index, span, bar, most, np.empty((3, _LONGEST), np.int64), out)].copy())
            sizes.append(len(found[-1]))
            if sum(sizes) > budget or (span[0] == first and size > budget):
                raise TooMany
            size *= 4 if span[0] == first else 1
        return found

    return np.concatenate(parts + [part for found in spread(split_chunk, len(parents), _CHUNK) for part in found])


@kernel
def _count_owners(sets: Csr, by_item: Csr, baskets: Csr, owners: Array, needed: int, out: Array) -> None:
    for row in range(len(out)):
        rarest, fewest = 0, 2**62
        for member in entries(sets.indptr, row):
            item = sets.indices[member]
            if by_item.indptr[item + 1] - by_item.indptr[item] < fewest:
                rarest, fewest = item, by_item.indptr[item + 1] - by_item.indptr[item]
        count, owner = 0, -1
        for entry in entries(by_item.indptr, rarest):
            basket = by_item.indices[entry]
            holds_all = owners[basket] != owner
            for member in entries(sets.indptr, row):
                item = sets.indices[member]
                if holds_all and item != rarest:
                    holds_all = find(baskets, basket, item) >= 0
            if holds_all:
                count, owner = count + 1, owners[basket]
                if count == needed:
                    break
        out[row] = count == needed


def have_owners(sets: Csr, by_item: Csr, owners: Array, needed: int) -> Array:
    """Whether each set is in baskets of at least so many owners. An owner's baskets are consecutive."""
    baskets, out = by_item.transposed(), np.empty(sets.n_rows, np.bool_)
    spread(
        lambda a, b: _count_owners(sets.slice_rows(a, b), by_item, baskets, owners, needed, out[a:b]), len(out), 2048
    )
    return out


class Matcher(NamedTuple):
    """Rules with one consequent. Each antecedent is filed under one of its tags, so most are never looked at."""

    by_tag: Csr
    antecedents: Csr
    consequents: Csr


@kernel
def fire(matcher: Matcher, queries: Csr, keep_best: bool, weights: Array, out: Array) -> None:
    """Add up, or keep the best of, the scores of the rules whose antecedent lies within each query's tags.

    In a sum, a rule counts as much as the least weighty tag of its antecedent.
    """
    for row in range(len(out)):
        scores = out[row]
        for entry in entries(queries.indptr, row):
            weights[queries.indices[entry]] = queries.values[entry]
        for entry in entries(queries.indptr, row):
            for filed in entries(matcher.by_tag.indptr, queries.indices[entry]):
                antecedent, weight = matcher.by_tag.indices[filed], np.float32(np.inf)
                for member in entries(matcher.antecedents.indptr, antecedent):
                    weight = min(weight, weights[np.uint32(matcher.antecedents.indices[member])])
                if weight > 0:
                    for rule in entries(matcher.consequents.indptr, antecedent):
                        tag, score = np.uint32(matcher.consequents.indices[rule]), matcher.consequents.values[rule]
                        scores[tag] = max(scores[tag], score) if keep_best else scores[tag] + weight * score
        for entry in entries(queries.indptr, row):
            weights[queries.indices[entry]] = 0
