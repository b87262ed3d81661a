import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastrec as fr
from fastrec_kernels.itemsets import closed, fpgrowth, rules
from tests.reference import sets

baskets = st.lists(st.lists(st.integers(0, 9), max_size=9), min_size=1, max_size=30)


def counts_of(found):
    frame = found.to_frame()
    assert frame["itemset"].is_unique and len(frame) == len(found)
    return dict(zip(frame["itemset"], frame["count"], strict=True))


@pytest.mark.parametrize("limit", [{}, {"_BUFFER": 8}, {"_WORTH_A_TREE": -(10**6)}], ids=["bits", "overflow", "trees"])
@given(baskets, st.integers(1, 5), st.none() | st.integers(1, 4))
def test_itemsets_match_brute_force(limit, lists, min_count, max_len):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in limit.items():
            patch.setattr(fpgrowth, name, value)
        found = fr.frequent_itemsets(lists, min_count=min_count, max_len=max_len)
    assert counts_of(found) == sets.itemsets(lists, min_count, max_len)


def test_bit_sets_of_many_words():
    rng = np.random.default_rng(0)
    lists = [np.flatnonzero(row).tolist() for row in rng.random((3000, 20)) < np.linspace(0.05, 0.5, 20)]
    assert counts_of(fr.frequent_itemsets(lists, min_count=15)) == (counts := sets.itemsets(lists, 15))
    for kind in ("closed", "maximal"):
        assert counts_of(fr.frequent_itemsets(lists, min_count=15, kind=kind)) == sets.condensed(counts, kind)


@pytest.mark.parametrize("kind", ["closed", "maximal"])
@pytest.mark.parametrize("limit", [{}, {"_BUFFER": 2}, {"_WORTH_A_BASE": -(10**6)}], ids=["bits", "pauses", "bases"])
@given(baskets, st.integers(1, 5), st.none() | st.integers(1, 4))
def test_closed_and_maximal_sets_match_brute_force(kind, limit, lists, min_count, max_len):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in limit.items():
            patch.setattr(closed, name, value)
        found = fr.frequent_itemsets(lists, min_count=min_count, max_len=max_len, kind=kind)
    expected = sets.condensed(sets.itemsets(lists, min_count), kind)
    assert counts_of(found) == {key: count for key, count in expected.items() if len(key) <= (max_len or 99)}


def test_long_closed_sets_need_no_subsets(monkeypatch):
    assert counts_of(fr.frequent_itemsets([range(40)] * 2, min_count=2, kind="closed")) == {tuple(range(40)): 2}
    nested = fr.frequent_itemsets([range(length) for length in range(1, 301)], min_count=2, kind="closed")
    assert counts_of(nested) == {tuple(range(length)): 301 - length for length in range(1, 300)}
    all_but_one = [[item for item in range(14) if item != lacking] for lacking in range(14)]
    monkeypatch.setattr(closed, "_ARENA_WORDS", 400)
    assert len(fr.frequent_itemsets(all_but_one, min_count=1, kind="closed")) == 2**14 - 2
    with pytest.raises(ValueError, match="more than 100 itemsets"):
        fr.frequent_itemsets(all_but_one, min_count=1, kind="closed", max_itemsets=100)
    with pytest.raises(ValueError, match="kind='all'"):
        fr.association_rules(nested)


@given(baskets, st.sampled_from([0, 1, 1.25, 2]), st.lists(st.integers(0, 11), max_size=4))
def test_lift_and_carts_match_brute_force(lists, lift, cart):
    counts = sets.itemsets(lists, 1, 4)
    found = fr.association_rules(
        fr.frequent_itemsets(lists, min_count=1, max_len=4), min_confidence=0.3, min_lift=lift, max_consequent=2
    )
    kept, best = 0, {}
    for (given_, added), confidence in sets.rules(counts, 0.3, 2).items():
        count = counts[tuple(sorted(given_ + added))]
        if count * len(lists) >= lift * counts[given_] * counts[added]:
            kept += 1
            if len(added) == 1 and set(given_) <= set(cart) and added[0] not in cart:
                best[added[0]] = max(best.get(added[0], ()), (confidence, count, -added[0]))
    listed = found.recommend(cart, 3)
    assert len(found) == kept and listed["item"].tolist() == sorted(best, key=best.get, reverse=True)[:3]
    assert listed["score"].tolist() == pytest.approx([best[item][0] for item in listed["item"]], abs=1e-5)


@given(baskets, st.sampled_from([0, 0.28, 0.6, 0.8, 1]), st.sampled_from([1, 2, None]), st.sampled_from([2, 1000]))
def test_rules_match_brute_force(lists, confidence, max_consequent, buffer):
    counts = sets.itemsets(lists, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rules, "_BUFFER", buffer)
        mined = fr.frequent_itemsets(lists, min_count=2)
        frame = fr.association_rules(mined, min_confidence=confidence, max_consequent=max_consequent).to_frame()
    expected = sets.rules(counts, confidence, max_consequent)
    assert len(frame) == len(expected)
    for rule in frame.itertuples():
        assert rule.confidence == expected[rule.antecedent, rule.consequent]
        assert rule.lift == pytest.approx(rule.confidence * len(lists) / counts[rule.consequent])


@given(
    st.dictionaries(
        st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 5)),
        st.integers(-40, 40) | st.just(10**9),
        min_size=1,
    ),
    st.sampled_from([(10, 5), (10, 3), (7, 7), (1, 1)]),
)
def test_windows_match_brute_force(events, sizes):
    frame = pd.DataFrame([(*key, time) for key, time in events.items()], columns=["user", "item", "tag", "time"])
    expected = sets.windows([(user, tag, time) for (user, _, tag), time in events.items()], *sizes)
    assert list(fr.Tags(frame).baskets(*(f"{size}s" for size in sizes))) == [tags for _, tags in expected]
