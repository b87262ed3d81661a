import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastrec as fr

ONE_HOT = np.array([[1, 1, 0], [1, 1, 1], [0, 0, 0], [1, 0, 0]], bool)


@pytest.mark.parametrize(
    "baskets",
    [
        [[1, 0, 1], {0, 1, 2}, (), np.array([0])],
        pd.Series([[0, 1], [0, 1, 2], [], [0]]),
        ONE_HOT,
        pd.DataFrame(ONE_HOT.astype(int)),
        pd.DataFrame(ONE_HOT).astype(pd.SparseDtype(bool, False)),
        scipy.sparse.csr_matrix(ONE_HOT * 3),
    ],
    ids=lambda baskets: type(baskets).__name__,
)
def test_every_form_of_baskets(baskets):
    frame = fr.frequent_itemsets(baskets, min_support=0.5).to_frame()
    assert dict(zip(frame["itemset"], frame["support"], strict=True)) == {(0,): 0.75, (1,): 0.5, (0, 1): 0.5}


def test_seven_in_twenty_five_meets_a_support_of_0_28():
    assert len(fr.frequent_itemsets([["a"]] * 7 + [[]] * 18, min_support=0.28)) == 1


def test_nothing_frequent_is_empty_and_typed():
    for baskets in ([["a"], ["b"]], [[], []]):
        full, empty = fr.frequent_itemsets([["a", "b"]], min_count=1), fr.frequent_itemsets(baskets, min_count=2)
        for convert in (lambda found: found, fr.association_rules):
            assert len(convert(empty)) == 0 and convert(empty).to_frame().dtypes.equals(convert(full).to_frame().dtypes)


@pytest.mark.parametrize("length", [40, 3000])
def test_an_explosion_stops_and_names_the_settings(length):
    with pytest.raises(ValueError, match=r"min_count=.*max_len="):
        fr.frequent_itemsets([list(range(length))] * 2, min_count=2)


def test_the_budgets_are_exact():
    baskets = [list(range(20))] * 2
    assert len(fr.frequent_itemsets(baskets, min_count=2, max_itemsets=2**20 - 1)) == 2**20 - 1
    with pytest.raises(ValueError, match="more than"):
        fr.frequent_itemsets(baskets, min_count=2, max_itemsets=2**20 - 2)
    with pytest.raises(ValueError, match="min_confidence="):
        fr.association_rules(fr.frequent_itemsets(baskets, min_count=2, max_len=2), max_rules=379)


@pytest.mark.parametrize(
    ("baskets", "options", "cause"),
    [
        ([[1]], {}, "either min_support"),
        ([[1]], {"min_support": 5}, "min_support must be"),
        ([], {"min_count": 1}, "no baskets"),
        (["tea", "jam"], {"min_count": 1}, "not itself a string"),
        ([[1, "1"]], {"min_count": 1}, "all integers or all strings"),
        (pd.DataFrame({"basket": [5], "item": ["tea"]}), {"min_count": 1}, "not one-hot"),
    ],
)
def test_bad_input(baskets, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fr.frequent_itemsets(baskets, **options)


@pytest.mark.parametrize("window", [50, "50", "soon", "-5D"])
def test_a_window_needs_a_unit(window, planted_tags):
    with pytest.raises(ValueError, match="window must be"):
        fr.ATRecom(window=window).fit(planted_tags[0])
