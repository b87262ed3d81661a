"""A list under caps and diversity, from all eligible items in order."""

from collections import Counter


def arranged(ranked, n, values_of, caps, diversity, likeness):
    """``ranked`` has (item, score). ``values_of(item)`` gives (attribute, value) pairs."""
    pool, listed = ranked[: max(30, 3 * n)] if diversity else [], []

    def fits(item):
        used = Counter(value for other in listed for value in values_of(other))
        return item not in listed and all(used[value] < caps.get(value[0], n) for value in values_of(item))

    def relevance(entry):
        low, high = pool[-1][1], pool[0][1]
        alike = max([0, *(likeness(entry[0], other) for other in listed)])
        return (1 - diversity) * (entry[1] - low) / (high - low or 1) - diversity * alike

    while len(listed) < n and (left := [entry for entry in pool if fits(entry[0])]):
        listed.append(max(left, key=relevance)[0])
    for item, _ in ranked:
        if len(listed) < n and fits(item):
            listed.append(item)
    return listed
