"""References over Python sets."""

import itertools
from collections import Counter, defaultdict
from fractions import Fraction


def link_levels(edges):
    """For each similarity at which something merges, falling: the partition of the edges, and its density."""
    neighbours = defaultdict(set)
    for user, item in edges:
        neighbours[0, user].add(item)
        neighbours[1, item].add(user)
    links = defaultdict(list)
    for a, b in itertools.combinations(edges, 2):
        for side in (0, 1):
            if a[1 - side] == b[1 - side]:
                x, y = neighbours[side, a[side]], neighbours[side, b[side]]
                links[Fraction(len(x & y), len(x | y))].append((a, b))
    community, levels = {edge: frozenset([edge]) for edge in edges}, {}
    for level in sorted(links, reverse=True):
        before = len(set(community.values()))
        for a, b in links[level]:
            if community[a] is not community[b]:
                merged = community[a] | community[b]
                community.update(dict.fromkeys(merged, merged))
        if len(parts := set(community.values())) < before:
            levels[level] = parts, sum(map(_weighted_density, parts)) / len(edges)
    return levels


def _weighted_density(part):
    m, a, b = len(part), len({user for user, _ in part}), len({item for _, item in part})
    return Fraction(m * (m - (a + b - 1)), (a - 1) * (b - 1)) if min(a, b) > 1 else 0


def _subsets(items, longest):
    items = sorted(set(items))
    sizes = range(1, min(len(items), longest or len(items)) + 1)
    return (subset for size in sizes for subset in itertools.combinations(items, size))


def itemsets(baskets, min_count, max_len=None):
    counts = Counter(subset for basket in baskets for subset in _subsets(basket, max_len))
    return {subset: count for subset, count in counts.items() if count >= min_count}


def rules(counts, min_confidence, max_consequent=None):
    """(antecedent, consequent) to confidence."""
    found = {}
    for whole, count in counts.items():
        for consequent in _subsets(whole, max_consequent):
            antecedent = tuple(item for item in whole if item not in consequent)
            if antecedent and Fraction(count, counts[antecedent]) >= Fraction(str(min_confidence)):
                found[antecedent, consequent] = count / counts[antecedent]
    return found


def windows(events, window, step):
    """The baskets of (user, tag, time) events, with their users."""
    baskets = defaultdict(set)
    for user, tag, time in events:
        for number in range((time - window) // step, time // step + 1):
            if number * step <= time < number * step + window:
                baskets[user, number].add(tag)
    return [(user, sorted(tags)) for (user, _), tags in sorted(baskets.items())]


def condensed(counts, kind):
    """The closed, or the maximal, among all frequent sets."""
    beaten = {
        subset
        for whole, count in counts.items()
        for subset in itertools.combinations(whole, len(whole) - 1)
        if kind == "maximal" or counts.get(subset) == count
    }
    return {whole: count for whole, count in counts.items() if whole not in beaten}
