"""Closed and maximal itemsets, by depth-first search over bit sets (after LCM: Uno, Kiyomi and Arimura, 2004).

Items are numbered by falling count, and a set grows only by commoner items. An item that all of a set's baskets hold
joins it at once. If that item is a rarer one, the set and all below it belong to another branch. So each closed set is
reached once, and no other set is kept. A base that is too sparse for bit sets is searched as baskets of its own.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..runtime.bits import BLOCK_WORDS, intersect_block
from ..runtime.jit import Array, kernel
from ..runtime.simd import aligned_empty
from ..runtime.threads import spread
from ..sparse.csr import Csr, entries, offsets

_ARENA_WORDS, _BUFFER = 1 << 21, 1 << 18
_WORK_PER_CALL, _WORTH_A_BASE = 50_000_000, 300_000  # block operations
_N_CHUNKS = 16
_DONE, _PAUSED, _NEEDS_BASE, _NEEDS_ARENA = range(4)
_FIRST, _RARER, _NEXT, _END, _LENGTH = range(5)  # a frame: where its items start and turn rare, ..., its set's length
_RANK, _DEPTH, _WIDTH, _N_SETS, _N_ITEMS, _WORK = range(6)  # a search's progress


class Listed(NamedTuple):
    """Itemsets laid end to end, each in any order."""

    items: Array
    counts: Array
    lengths: Array


class _Base(NamedTuple):
    """Baskets that all hold ``prefix``, both ways round."""

    baskets: Csr
    by_item: Csr
    prefix: Array


class _Goal(NamedTuple):
    min_count: int
    max_len: int
    is_maximal: bool
    arena_words: int
    worth_a_base: int


class _Room(NamedTuple):
    progress: Array
    tallies: Array
    chosen: Array  # the present set
    frames: Array
    others: Array  # rows of (item, count), each with its bit set at the same place in the arena
    arena: Array


@kernel(inline=True)
def _emit(room: _Room, length: int, count: int, out: Listed) -> None:
    n_sets, n_items = room.progress[_N_SETS], room.progress[_N_ITEMS]
    for place in range(length):
        out.items[np.uint64(n_items + place)] = room.chosen[place]
    out.counts[n_sets], out.lengths[n_sets] = count, length
    room.progress[_N_SETS], room.progress[_N_ITEMS] = n_sets + 1, n_items + length


@kernel(inline=True)
def _intersect(arena: Array, left: int, right: int, out: int, width: int) -> int:
    """Row 0 of the arena is a dump, so each of the others is one further on than its item."""
    shared = 0
    for word in range(0, width, BLOCK_WORDS):
        shared += intersect_block(
            arena, (left + 1) * width + word, (right + 1) * width + word, (out + 1) * width + word
        )
    return shared


@kernel(inline=True)
def _enter(room: _Room, goal: _Goal, span: tuple, length: int, count: int, out: Listed) -> None:
    """Take in a closed set, whose other frequent items are a ``span`` of the commoner and then the rarer."""
    (first, rarer, end), width, others = span, room.progress[_WIDTH], room.others
    if not goal.is_maximal or first == end:
        _emit(room, length, count, out)
    if first == rarer or length == goal.max_len:
        return
    if goal.is_maximal:  # if the set bears all its commoner items at once, nothing smaller below it is maximal
        shared, source, place = others[first, 1], first, first + 1
        while place < rarer and shared >= goal.min_count:
            shared, source, place = _intersect(room.arena, source, place, end, width), end, place + 1
        if shared >= goal.min_count:
            for place in range(rarer, end):
                if _intersect(room.arena, source, place, -1, width) >= goal.min_count:
                    return
            for place in range(first, rarer):
                room.chosen[length + place - first] = others[place, 0]
            if length + rarer - first <= goal.max_len:
                _emit(room, length + rarer - first, shared, out)
            return
    room.progress[_DEPTH] += 1
    frame = room.frames[room.progress[_DEPTH]]
    frame[_FIRST], frame[_RARER], frame[_NEXT], frame[_END], frame[_LENGTH] = first, rarer, first, end, length


@kernel(inline=True)
def _extend(room: _Room, goal: _Goal, frame: Array, out: Listed) -> None:
    """Add a frame's next item to its set. The new frame's rarer items leave room before them for the commoner."""
    others, width, index, length = room.others, room.progress[_WIDTH], frame[_NEXT], frame[_LENGTH]
    count, first = others[index, 1], frame[_END] + index - frame[_FIRST]
    rarer = end = first
    frame[_NEXT] += 1
    room.progress[_WORK] += (frame[_END] - frame[_FIRST]) * width // BLOCK_WORDS
    for other in range(index + 1, frame[_END]):
        shared = _intersect(room.arena, index, other, end, width)
        if shared == count:
            return
        end += shared >= goal.min_count
    room.chosen[length], length = others[index, 0], length + 1
    for other in range(index - 1, frame[_FIRST] - 1, -1):
        shared, item = _intersect(room.arena, index, other, first - 1, width), others[np.uint64(other), 0]
        others[np.uint64(first - 1), 0], others[np.uint64(first - 1), 1] = item, shared
        room.chosen[np.uint64(length)] = item
        first -= (shared >= goal.min_count) & (shared < count)
        length += shared == count
    if length <= goal.max_len:
        _enter(room, goal, (first, rarer, end), length, count, out)


@kernel(inline=True)
def _start(base: _Base, rank: int, goal: _Goal, room: _Room, out: Listed) -> int:
    """Close the prefix and one more item, and give its other frequent items their bit sets."""
    baskets, tallies, holders = base.baskets, room.tallies, entries(base.by_item.indptr, rank)
    count, length, rarer, end, item_pairs = len(holders), len(base.prefix), 0, 0, 0
    if count < goal.min_count:
        return _DONE
    for item in range(len(tallies)):
        tallies[item] = 0
    for holder in holders:
        span = entries(baskets.indptr, base.by_item.indices[holder])
        item_pairs += len(span) ** 2
        room.progress[_WORK] += len(span)
        for entry in span:
            tallies[np.uint32(baskets.indices[entry])] += 1
    for place in range(length):
        room.chosen[place] = base.prefix[place]
    room.progress[_WORK] += len(tallies)
    for item in range(len(tallies)):
        shared, tallies[item] = tallies[item], 0
        if shared == count:
            if item > rank:
                return _DONE
            room.chosen[length], length = item, length + 1
        elif shared >= goal.min_count:
            room.others[end, 0], room.others[end, 1] = item, shared
            tallies[item] = end = end + 1
            rarer += item < rank
    if length > goal.max_len:
        return _DONE
    room.progress[_WIDTH] = width = (count + 64 * BLOCK_WORDS - 1) // (64 * BLOCK_WORDS) * BLOCK_WORDS
    if rarer and length < goal.max_len:
        if (
            3 * (end + 1) * width > goal.arena_words
            or rarer * end * width // BLOCK_WORDS > item_pairs + goal.worth_a_base
        ):
            if not goal.is_maximal:
                _emit(room, length, count, out)
            return _NEEDS_BASE
        for word in range((end + 1) * width):
            room.arena[word] = 0
        for holder in holders:
            bit = holder - holders.start
            for entry in entries(baskets.indptr, base.by_item.indices[holder]):
                room.arena[np.uint64(tallies[np.uint32(baskets.indices[entry])] * width + (bit >> 6))] |= 1 << (
                    bit & 63
                )
    _enter(room, goal, (0, rarer, end), length, count, out)
    return _DONE


@kernel
def _search(base: _Base, step: int, goal: _Goal, room: _Room, out: Listed) -> int:
    """Go on from ``room.progress`` through ranks that fall by ``step``, until done or something is needed."""
    progress = room.progress
    progress[_N_SETS] = progress[_N_ITEMS] = progress[_WORK] = 0
    while progress[_N_ITEMS] + len(room.chosen) < len(out.items) and progress[_WORK] < _WORK_PER_CALL:
        frame = room.frames[progress[_DEPTH]]
        if not progress[_DEPTH]:
            progress[_RANK] -= step
            if progress[_RANK] < 0:
                return _DONE
            if _start(base, progress[_RANK], goal, room, out) == _NEEDS_BASE:
                return _NEEDS_BASE
        elif frame[_NEXT] == frame[_RARER]:
            progress[_DEPTH] -= 1
        elif (2 * frame[_END] - frame[_FIRST] + 3) * progress[_WIDTH] > len(room.arena):
            return _NEEDS_ARENA
        else:
            _extend(room, goal, frame, out)
    return _PAUSED


def _with_arena(room: _Room, n_words: int) -> _Room:
    arena, others = (
        aligned_empty(2 * n_words).view(np.int64),
        np.empty((len(room.tallies) + n_words // BLOCK_WORDS, 2), np.int32),
    )
    arena[: len(room.arena)], others[: len(room.others)] = room.arena, room.others
    return room._replace(arena=arena, others=others)


def _room(n_items: int) -> _Room:
    numbers = np.zeros(6, np.int64), np.empty(n_items, np.int32), np.empty(n_items + 1, np.int32)
    empty = _Room(*numbers, np.empty((n_items + 1, 5), np.int64), np.empty((0, 2), np.int32), np.empty(0, np.int64))
    return _with_arena(empty, _ARENA_WORDS)


def _listed(size: int) -> Listed:
    return Listed(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int32))


def _within(base: _Base, rank: int, min_count: int) -> _Base:
    baskets = base.baskets.take_rows(base.by_item.row(rank)[0])
    counts = baskets.column_degrees
    prefix = np.append(base.prefix, np.flatnonzero(counts == baskets.n_rows)).astype(np.int32)
    baskets = baskets.keep(((counts >= min_count) & (counts < baskets.n_rows))[baskets.indices])
    return _Base(baskets, baskets.transposed(), prefix)


def mine(
    by_item: Csr, min_count: int, max_len: int | None, is_maximal: bool, on_growth: Callable[[int, int], object]
) -> Listed:
    """Given each item's baskets. ``on_growth`` hears the sets and the items in them so far, and may raise."""
    names = np.argsort(-by_item.degrees, kind="stable")[: np.count_nonzero(by_item.degrees >= min_count)].astype(
        np.int32
    )
    by_item, goal = (
        by_item.take_rows(names),
        _Goal(min_count, min(max_len or len(names), len(names)), is_maximal, _ARENA_WORDS, _WORTH_A_BASE),
    )
    sizes, lock, scratch = np.zeros(2, int), threading.Lock(), threading.local()

    def search(base: _Base, first: int, step: int) -> list[Listed]:
        """Bases that a thread meets on the way stay with it."""
        if not hasattr(scratch, "room"):
            scratch.room, scratch.out = _room(len(names)), _listed(_BUFFER + len(names) + 1)
        parts, out, pending = [], scratch.out, [(base, first, step)]
        while pending:
            base, rank, step = pending.pop()
            scratch.room.progress[[_RANK, _DEPTH]], status = (rank + step, 0), _PAUSED
            while status in (_PAUSED, _NEEDS_ARENA):
                status = _search(base, step, goal, scratch.room, out)
                rank, _, _, n_sets, n_items, _ = scratch.room.progress.tolist()
                parts.append(
                    Listed(names[out.items[:n_items]], out.counts[:n_sets].copy(), out.lengths[:n_sets].copy())
                )
                with lock:
                    sizes[:] += n_sets, n_items
                on_growth(*sizes.tolist())
                if status == _NEEDS_ARENA:
                    scratch.room = _with_arena(scratch.room, 2 * len(scratch.room.arena))
            if status == _NEEDS_BASE:
                pending += [(base, rank - step, step), (_within(base, rank, min_count), rank - 1, 1)]
        return parts

    whole = _Base(by_item.transposed(), by_item, np.empty(0, np.int32))
    n_chunks = min(len(names), _N_CHUNKS if len(by_item.indices) > 2000 or len(names) > 16 else 1)
    found = spread(lambda chunk, _: search(whole, len(names) - 1 - chunk, n_chunks), n_chunks)
    return Listed(*map(np.concatenate, zip(_listed(0), *(part for parts in found for part in parts), strict=True)))


def members(sets: Listed, chosen: Array, n_items: int) -> Csr:
    """The chosen itemsets as sorted rows."""
    rows = Csr(offsets(sets.lengths), sets.items, sets.items.view(np.float32), n_items).take_rows(chosen)
    return rows.transposed().transposed()
