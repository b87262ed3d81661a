"""Events in time. They are stored by user, then item, then arrival, with a number (``ticks``) for each time."""

import numpy as np

from ..runtime.bits import prefetch
from ..runtime.jit import Array, kernel
from ..runtime.threads import spread
from .csr import Csr, entries, part_bounds, search

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


@kernel(inline=True)
def _is_earlier(ticks: Array, rows: Array, one: int, other: int) -> bool:
    a, b = np.uint32(one), np.uint32(other)
    return (ticks[a] < ticks[b]) if ticks[a] != ticks[b] or not len(rows) else (rows[a] < rows[b])


@kernel(inline=True)
def _merge_runs(ticks: Array, rows: Array, source: Array, target: Array, width: int) -> None:
    for start in range(0, len(source), 2 * width):
        middle, stop = min(start + width, len(source)), min(start + 2 * width, len(source))
        left, right, place = np.uint64(start), np.uint64(middle), np.uint64(start)
        while left < np.uint64(middle) and right < np.uint64(stop):
            overtakes = _is_earlier(ticks, rows, source[right], source[left])
            target[place] = source[right if overtakes else left]
            left, right, place = left + np.uint64(not overtakes), right + np.uint64(overtakes), place + np.uint64(1)
        rest = left if left < np.uint64(middle) else right
        for step in range(stop - np.int64(place)):
            target[place + np.uint64(step)] = source[rest + np.uint64(step)]


@kernel
def _sort_by_time(indptr: Array, ticks: Array, rows: Array, order: Array, scratch: Array) -> None:
    for user in range(len(indptr) - 1):
        events = order[indptr[user] : indptr[user + 1]]
        spare, width = scratch[: len(events)], 1
        while width < len(events):
            _merge_runs(ticks, rows, events, spare, width)
            _merge_runs(ticks, rows, spare, events, 2 * width)
            width *= 4


def order_by_time(indptr: Array, ticks: Array, rows: Array | None) -> Array:
    """The places of each user's events by time, then by ``rows``, and then as they are stored."""
    order, bounds = np.arange(len(ticks), dtype=np.int32), part_bounds(indptr)
    ties = np.empty(0, np.int32) if rows is None else rows

    def sort(first: int, last: int) -> None:
        part = indptr[bounds[first] : bounds[last] + 1]
        _sort_by_time(part, ticks, ties, order, np.empty(np.diff(part).max(initial=0), np.int32))

    spread(sort, len(bounds) - 1)
    return order


@kernel
def _finds_tie(indptr: Array, words: Array, slots: Array) -> bool:
    for user in range(len(indptr) - 1):
        size = np.uint64(2 * (indptr[user + 1] - indptr[user]))
        slots[: np.int64(size)] = -1
        for event in entries(indptr, user):
            slot = (words[event] * _GOLDEN >> np.uint64(32)) * size >> np.uint64(32)
            while slots[slot] >= 0:
                if words[slots[slot]] == words[event]:
                    return True
                slot = (slot + np.uint64(1)) % size
            slots[slot] = event
    return False


def has_ties(indptr: Array, times: Array) -> bool:
    """Whether any user has two events at one time. Times take eight bytes each."""
    return bool(_finds_tie(indptr, times.view(np.uint64), np.empty(2 * np.diff(indptr).max(), np.int32)))


@kernel
def _pick_latest(starts_pair: Array, ticks: Array, latest: Array) -> None:
    pair = -1
    for event in range(len(starts_pair)):
        pair += starts_pair[event]
        if starts_pair[event] or ticks[event] >= ticks[latest[pair]]:
            latest[pair] = event


def latest_of_pairs(starts_pair: Array, ticks: Array | None) -> Array:
    """The place of each pair's last event, by time if there is one, and then by arrival."""
    if ticks is None:
        return np.flatnonzero(np.append(starts_pair[1:], True)).astype(np.int32)
    latest = np.empty(np.count_nonzero(starts_pair), np.int32)
    _pick_latest(starts_pair, ticks, latest)
    return latest


@kernel
def _find_ends(old: Csr, new: Csr, places: Array) -> None:
    for user in range(len(new.indptr) - 1):
        for event in entries(new.indptr, user):
            places[event] = search(old.indices, old.indptr[user], old.indptr[user + 1], new.indices[event] + 1)


@kernel
def _interleave(old: Array, places: Array, new: Array, out: Array) -> None:
    start = 0
    for index in range(len(places) + 1):
        stop = places[index] if index < len(places) else len(old)
        source, target = old[start:stop], out[start + index :]
        for at in range(len(source)):
            target[at] = source[at]
        if index < len(places):
            target[len(source)], start = new[index], stop


def insert(old: Array, places: Array, new: Array) -> Array:
    """``np.insert`` for rising places and elements of four bytes, without its mask."""
    out = np.empty(len(old) + len(new), old.dtype)
    _interleave(old.view(np.int32), places, new.view(np.int32), out.view(np.int32))
    return out


def inserted(old: Csr, new: Csr) -> tuple[Csr, Array]:
    """Both in one, each new entry after the old ones of its pair; and the old places that the new ones precede."""
    places = np.empty(len(new.indices), np.int64)
    _find_ends(old, new, places)
    indices, values = insert(old.indices, places, new.indices), insert(old.values, places, new.values)
    return Csr(old.indptr + new.indptr, indices, values, old.n_columns), places


@kernel
def _list_near(log: Csr, users: Array, places: Csr, gaps: Array, out: Csr) -> None:
    filled = 0
    for item in range(len(places.indptr) - 1):
        for entry in entries(places.indptr, item):
            ahead = places.indices[min(entry + 8, len(places.indices) - 1)]
            prefetch(log.indices, ahead)
            prefetch(users, ahead)
            event = places.indices[entry]
            start, stop = log.indptr[users[event]], log.indptr[users[event] + 1]
            for gap in gaps:
                if start <= event + gap < stop and log.indices[event + gap] != log.indices[event]:
                    out.indices[filled], out.values[filled] = log.indices[event + gap], 1 / abs(gap)
                    filled += 1
        out.indptr[item + 1] = filled


def near_events(log: Csr, users: Array, places: Csr, gaps: Array) -> Csr:
    """For each row of ``places`` in a log in time order, the other items at these gaps, at 1 / gap and not added up."""
    size = len(places.indices) * len(gaps)
    room = Csr(np.zeros_like(places.indptr), np.empty(size, np.int32), np.empty(size, np.float32), log.n_columns)
    _list_near(log, users, places, gaps, room)
    return room.slice_rows(0, room.n_rows)
